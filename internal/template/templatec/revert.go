package templatec

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"sheaf.dev/sheaf/internal/bundle/history"
	"sheaf.dev/sheaf/internal/status/verdict"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// revertOnRequest halts and reverts the rollout if the template's annotation asks for that. It returns why it refuses to.
func (p *templatePass) revertOnRequest(ctx context.Context) (verdict.Verdict, error) {
	t, s := p.template, &p.template.Status
	text := t.Annotations[v1.AnnotationRollback]
	request, err := history.Requested(t, s.Rollback)
	if err == nil && request == (history.Request{}) {
		return verdict.Verdict{}, nil
	}
	if err = cmp.Or(err, p.revisions.CheckRevert(s.Revision, request.Revision)); err != nil {
		s.Rollback = v1.RollbackAnswer{Refused: text, Refusal: "the rollback is refused: " + err.Error()}
		return verdict.Error(v1.ReasonRollbackBlocked, "%s; to withdraw it, remove the annotation %s", s.Rollback.Refusal, v1.AnnotationRollback), nil
	}
	// Instances go back to the newest revision that is marked as rolled out, and new ones start there. The marks
	// are removed from oldest to newest, so that no instance stops at a revision in between.
	for _, number := range slices.Sorted(maps.Keys(p.revisions)) {
		if number > request.Revision && p.revisions[number].RolledOut {
			if err := p.markRolledOut(ctx, number, false); err != nil {
				return verdict.Verdict{}, err
			}
		}
	}
	s.Rollback.Accepted, s.Rollout.Halted = text, cmp.Or(s.Rollout.Halted, "a rollback was requested")
	s.Rollout.Reverted, s.Rollout.Requested, s.Rollout.Retry = true, true, t.Annotations[v1.AnnotationRetry]
	return verdict.Verdict{}, nil
}
