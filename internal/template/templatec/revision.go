package templatec

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"sheaf.dev/sheaf/internal/status/verdict"
	"sheaf.dev/sheaf/internal/template/crd"
	"sheaf.dev/sheaf/internal/template/expand"
	"sheaf.dev/sheaf/internal/template/rollout"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

func revisionName(template string, number int64) string {
	return fmt.Sprintf("%s-%d", template, number)
}

// accept stores the content of the template's spec as the newest revision, or returns a verdict that says why it cannot.
func (p *templatePass) accept(ctx context.Context, highest int64) (verdict.Verdict, error) {
	t, m := p.template, p.memory
	digest, current := rollout.Digest(t.Spec.TemplateContent), p.revisions[t.Status.Revision]
	if t.DeletionTimestamp != nil {
		return verdict.Verdict{}, nil
	} else if current != nil && current.Digest == digest {
		m.candidate, m.rejections = nil, nil
		return p.acceptAPI(ctx, current)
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

// acceptAPI accepts a change of spec.api alone, or returns a verdict that says why it cannot.
func (p *templatePass) acceptAPI(ctx context.Context, current *rollout.Revision) (verdict.Verdict, error) {
	t := p.template
	if equality.Semantic.DeepEqual(crd.AcceptedAPI(t), t.Spec.API) || len(current.Errors) > 0 {
		return verdict.Verdict{}, nil
	}
	if problem, err := p.tryCRD(ctx, current); err != nil || !problem.IsZero() {
		return problem, err
	}
	// It is stored before the CRD changes, so that a repair cannot put the earlier API back.
	t.Status.API = &t.Spec.API
	return verdict.Verdict{}, p.storeStatus(ctx)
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
	s.API = &p.template.Spec.API
	p.memory.changes, p.memory.rejections, p.memory.refusal = p.memory.rejections, nil, refusal{}
	return nil
}

// create stores the candidate under a number.
func (p *templatePass) create(ctx context.Context, number int64, rolledOut bool) error {
	t, r := p.template, *p.memory.candidate
	r.Number, r.RolledOut = number, rolledOut
	err := p.cached.Create(ctx, &v1.BundleTemplateRevision{
		ObjectMeta: metav1.ObjectMeta{Name: revisionName(t.Name, number)},
		Template:   t.Name, Revision: number, RolledOut: rolledOut, Format: rollout.Format, API: t.Spec.API, TemplateContent: t.Spec.TemplateContent,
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
