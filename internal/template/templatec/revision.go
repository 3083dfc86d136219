package templatec

import (
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"sheaf.dev/sheaf/internal/bundle/compact"
	"sheaf.dev/sheaf/internal/bundle/execute"
	"sheaf.dev/sheaf/internal/bundle/limit"
	"sheaf.dev/sheaf/internal/kube/apierror"
	"sheaf.dev/sheaf/internal/status/verdict"
	"sheaf.dev/sheaf/internal/template/crd"
	"sheaf.dev/sheaf/internal/template/expand"
	"sheaf.dev/sheaf/internal/template/rollout"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

func revisionName(template string, number int64) string {
	return fmt.Sprintf("%s-%d", template, number)
}

// accept makes the spec's content the newest revision, unless it returns why that cannot be.
func (p *templatePass) accept(ctx context.Context, highest int64) (verdict.Verdict, error) {
	t, m := p.template, p.memory
	digest, current := rollout.Digest(t.Spec.TemplateContent), p.revisions[t.Status.Revision]
	if current != nil && current.Digest == digest || t.DeletionTimestamp != nil {
		m.candidate, m.rejections = nil, nil
		return verdict.Verdict{}, nil
	}
	if current == nil && t.Status.Revision != 0 {
		// The cache may not show the revision yet, and then its event follows.
		if err := p.server.Get(ctx, client.ObjectKey{Name: revisionName(t.Name, t.Status.Revision)}, &v1.BundleTemplateRevision{}); !apierrors.IsNotFound(err) {
			return unknown, err
		}
	}
	if m.candidate == nil || m.candidate.Digest != digest {
		m.candidate = &rollout.Revision{Template: expand.Compile(t.Spec.TemplateContent), Digest: digest}
	}
	// A lost revision is stored again under its number, so that its rollout goes on where it was.
	if current == nil && digest == t.Status.Digest && highest <= t.Status.Revision {
		return verdict.Verdict{}, p.create(ctx, t.Status.Revision, false)
	}
	problem, err := p.rehearse(ctx, m.candidate, p.restored(highest) == nil)
	if !problem.IsZero() && current != nil {
		problem.Message = fmt.Sprintf("%s. Instances keep running revision %d", problem.Brief(), current.Number)
	}
	if err != nil || !problem.IsZero() {
		return problem, err
	}
	return verdict.Verdict{}, p.storeRevision(ctx, highest)
}

// rehearse tries a revision on every instance, and its CRD on the server. It writes nothing.
func (p *templatePass) rehearse(ctx context.Context, candidate *rollout.Revision, isNew bool) (verdict.Verdict, error) {
	if errs := candidate.Errors; len(errs) > 0 {
		return verdict.Error(limit.Reason(errs[0]), "%v%s", errs[0], verdict.AndMore(len(errs)-1)), nil
	}
	if refusals := candidate.Refusals(crd.Kind(p.template.Spec.API).GroupKind()); isNew && len(refusals) > 0 {
		return verdict.Error(v1.ReasonRejected, "%v%s", refusals[0], verdict.AndMore(len(refusals)-1)), nil
	}
	start := p.clock.Now()
	earlier, causes := p.memory.rejections, []string{}
	p.memory.rejections = map[types.NamespacedName]outcome{}
	for _, in := range p.instances {
		o := earlier[in.Key()]
		if inputs := p.inputsOf(in, candidate); o.inputs != inputs {
			e := p.revisions.Rehearse(ctx, in, candidate, p.expand(ctx), p.inventories(ctx))
			o = outcome{inputs: inputs, change: e.Change()}
			if e.Rejects() && !errors.Is(e.Invalid, errDeleted) {
				o.rejection = fmt.Sprintf("instance %s: %v", in.Key(), e.Invalid)
			}
		}
		p.memory.rejections[in.Key()] = o
		if o.rejection != "" && !in.Deleting {
			causes = append(causes, o.rejection)
		}
	}
	rehearsals.Observe(p.clock.Since(start).Seconds())
	if ctx.Err() != nil {
		return verdict.Verdict{}, ctx.Err()
	} else if len(causes) > 0 {
		return verdict.Error(v1.ReasonRejected, "%s%s", causes[0], verdict.AndMore(len(causes)-1)), nil
	}
	_, err := p.writeCRD(ctx, candidate, metav1.DryRunAll)
	if refusal, refused := errors.AsType[execute.Refusal](err); refused {
		return refusal.Verdict, nil
	} else if apierrors.IsInvalid(err) {
		return apierror.Verdict(err), nil
	}
	return verdict.Verdict{}, err
}

func (p *templatePass) inventories(ctx context.Context) rollout.Inventories {
	return func(name types.NamespacedName) *v1.Bundle {
		var b v1.Bundle
		// The rehearsal then goes by the spec alone.
		if p.cached.Get(ctx, name, &b) != nil || compact.Expand(&b) != nil {
			return &v1.Bundle{}
		}
		return &b
	}
}

// restored returns the stored revision that the candidate is, or nil if the candidate is new. A crash, or a
// restore from a backup, can leave the revision stored and the status without it.
func (p *templatePass) restored(highest int64) *rollout.Revision {
	if newest := p.revisions[highest]; newest != nil && newest.Digest == p.memory.candidate.Digest && highest > p.template.Status.Revision {
		return newest
	}
	return nil
}

// storeRevision stores the candidate, and makes it the one that rolls out.
func (p *templatePass) storeRevision(ctx context.Context, highest int64) error {
	s, number := &p.template.Status, highest
	if p.restored(highest) == nil {
		number = max(highest, s.Revision) + 1
		// Only a template's very first revision has reached every instance when it is stored.
		if err := p.create(ctx, number, len(p.revisions) == 0 && s.Revision == 0); err != nil {
			return err
		}
	}
	s.Revision, s.Digest, s.Rollout = number, p.revisions[number].Digest, rollout.Restart(s.Rollout)
	p.memory.changes, p.memory.rejections = p.memory.rejections, nil
	return nil
}

// create stores the candidate under a number.
func (p *templatePass) create(ctx context.Context, number int64, rolledOut bool) error {
	t, r := p.template, *p.memory.candidate
	r.Number, r.RolledOut = number, rolledOut
	err := p.cached.Create(ctx, &v1.BundleTemplateRevision{
		ObjectMeta: metav1.ObjectMeta{Name: revisionName(t.Name, number)},
		Template:   t.Name, Revision: number, RolledOut: rolledOut, API: t.Spec.API, TemplateContent: t.Spec.TemplateContent,
	})
	if err == nil {
		p.revisions[number] = &r
	}
	return err
}

func (p *templatePass) markRolledOut(ctx context.Context, number int64, rolledOut bool) error {
	stored, r := &v1.BundleTemplateRevision{ObjectMeta: metav1.ObjectMeta{Name: revisionName(p.template.Name, number)}}, *p.revisions[number]
	r.RolledOut, p.revisions[number] = rolledOut, &r
	return p.cached.Patch(ctx, stored, client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"rolledOut":%t}`, rolledOut)))
}

func (p *templatePass) deleteRevisions(ctx context.Context, numbers []int64) error {
	for _, number := range numbers {
		stored := &v1.BundleTemplateRevision{ObjectMeta: metav1.ObjectMeta{Name: revisionName(p.template.Name, number)}}
		if err := p.cached.Delete(ctx, stored); client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return nil
}
