package templatec

import (
	"cmp"
	"context"
	"slices"
	"strconv"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"sheaf.dev/sheaf/internal/bundle/execute"
	"sheaf.dev/sheaf/internal/bundle/history"
	"sheaf.dev/sheaf/internal/kube/denial"
	"sheaf.dev/sheaf/internal/status/verdict"
	"sheaf.dev/sheaf/internal/template/expand"
	"sheaf.dev/sheaf/internal/template/rollout"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// keptLeft is how many previous revisions an instance records in status.left.
const keptLeft = 10

// move takes the instance to the revision that the rollout or its pin gives it. It returns why the instance stays, if that is a problem.
func (p *instancePass) move(ctx context.Context, t *v1.BundleTemplate, rs rollout.Revisions) (verdict.Verdict, error) {
	s := &p.Status
	// After a restore from a backup, only the Bundle knows the revision.
	if s.TemplateRevision == 0 && p.bundle != nil {
		s.TemplateRevision, _ = strconv.ParseInt(p.bundle.Annotations[v1.AnnotationTemplateRevision], 10, 64) // 0 is no revision.
	}
	to, err := rollout.Assign(t, p.settings, rs, p.Instance, s.TemplateRevision)
	switch {
	case err != nil:
		return verdict.Error(v1.ReasonInvalid, "%v", err), nil
	case to.Revision == s.TemplateRevision, rs[to.Revision] == nil:
		return verdict.Verdict{}, nil
	case s.TemplateRevision == 0:
		s.TemplateRevision = to.Revision
		return verdict.Verdict{}, nil
	}
	e := rollout.Compare(p.Instance, rs[s.TemplateRevision], rs[to.Revision], p.expander(ctx, p.key.kind, p.Namespace))
	if rs[s.TemplateRevision] == nil && p.bundle != nil && e.Invalid == nil {
		e.Changed = expand.Digest(e.After) != expand.Digest(p.bundle.Spec)
	}
	e.Invalid = cmp.Or(e.Invalid, rs.CheckInputs(p.Instance, rs[to.Revision]))
	switch {
	case e.Invalid != nil && (to.Back || p.Pin != ""):
		return p.invalid(to.Revision, e.Invalid), nil
	case e.Invalid != nil, e.Changed && to.IfUnchanged:
		p.awaitsTurn = e.Invalid == nil
		return verdict.Verdict{}, nil
	// The instance may have got its data after the rehearsal. While it stays, the revision does not become the stable one.
	case e.Changed && !to.Back && to.Revision > rs.Stable():
		if err := rs.CheckData(p.Instance, e, p.expander(ctx, p.key.kind, p.Namespace), p.inventories(ctx)); err != nil {
			return p.invalid(to.Revision, err), nil
		}
	case e.Changed && to.Back && p.bundle != nil:
		if blocked, err := p.checkGoingBack(ctx, to.Revision, e.After); err != nil || !blocked.IsZero() {
			return blocked, err
		}
		s.Restored = expand.Digest(e.After)
	}
	if p.bundle != nil {
		left := v1.LeftRevision{Revision: s.TemplateRevision, Generation: p.bundle.Generation, Inputs: p.Generation, Proven: p.Works() || p.inputsAreProven()}
		s.Left = append(s.Left[max(len(s.Left)+1-keptLeft, 0):], left)
	}
	s.TemplateRevision = to.Revision
	if !e.Changed {
		return verdict.Verdict{}, nil
	}
	// What the Bundle said of the old revision must not count for the new one.
	s.RolledBackTo, s.Rollback, s.BundleReady = 0, v1.RollbackStatus{}, false
	return verdict.Verdict{}, p.report(ctx, verdict.Progressing("applying revision %d of the template", to.Revision))
}

// forgetLostBundle drops what the status knows of a Bundle that is gone. The next one starts anew, and runs its Jobs.
func (p *instancePass) forgetLostBundle(ctx context.Context) error {
	if p.bundle != nil || p.Status.Restored == "" && len(p.Status.Left) == 0 {
		return nil
	}
	p.Status.Restored, p.Status.Left = "", nil
	return p.report(ctx, verdict.Progressing("its Bundle is gone, and is created again"))
}

// checkGoingBack returns a verdict if a resource that the move would change blocks a rollback.
func (p *instancePass) checkGoingBack(ctx context.Context, revision int64, spec v1.BundleSpec) (verdict.Verdict, error) {
	// The cached Bundle may not list the Job of a spec that has only just been written.
	b := &v1.Bundle{}
	if err := p.server.Get(ctx, p.BundleKey(), b); err != nil {
		return verdict.Verdict{}, err
	}
	by, err := Blocker(ctx, denial.Reader{Server: p.server, Kind: v1.BundleKind, Key: p.BundleKey()}, b, p.Status, revision, spec)
	if by.Resource == "" {
		return verdict.Verdict{}, err
	}
	return verdict.Error(v1.ReasonRollbackBlocked, "it stays on revision %d of the template, and does not go back to %d: %s. Remove its pin if it has one, or else publish a new revision",
		p.Status.TemplateRevision, revision, history.DescribeBlocker(by)), nil
}

// Blocker returns the change that keeps an instance's Bundle from going back to a revision with that spec, or the zero value.
func Blocker(ctx context.Context, reader client.Reader, b *v1.Bundle, s v1.InstanceStatus, revision int64, spec v1.BundleSpec) (v1.Barrier, error) {
	var since int64
	for _, left := range s.Left {
		if left.Revision <= revision {
			since = left.Generation
		}
	}
	byName := func(spec v1.BundleSpec, name string) string {
		at := slices.IndexFunc(spec.Resources, func(r v1.Resource) bool { return r.Name == name })
		if at < 0 {
			return ""
		}
		return expand.Digest(v1.BundleSpec{Resources: []v1.Resource{{Spec: spec.Resources[at].Spec, References: spec.Resources[at].References}}})
	}
	return execute.Blocker(ctx, reader, b, since, func(r v1.ResourceStatus) bool {
		return byName(spec, r.Name) == "" || byName(spec, r.Name) != byName(b.Spec, r.Name)
	})
}
