package templatec

import (
	"sheaf.dev/sheaf/internal/bundle/history"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// held reports whether the instance must stay out of rollouts because it is rolled back: a rollout would end the rollback. The
// exception is an automatic rollback that a template revision has caused, since the next revision may fix the problem.
func (p *instancePass) held() bool {
	b := p.bundle
	if b == nil || p.parentGoesBack() {
		return p.parentGoesBack()
	}
	s := history.Refresh(b, b.Status)
	if request, _ := history.Requested(b, s.Rollback.RollbackAnswer); request.Revision != 0 && b.Status.Rollback.Refused != request.String() {
		return true
	}
	return s.RolledBackTo != 0 && !p.hasNewRetry(b) && (s.Rollback.Trigger == v1.TriggerRequest || !p.inputsAreProven())
}

// inputsAreProven reports whether the instance had been Ready with its present inputs before its last move.
// Format revision 1 did not store that, and let every rollout end an automatic rollback.
func (p *instancePass) inputsAreProven() bool {
	last := p.lastMove()
	return last.Proven && last.Inputs == p.Generation || last.Revision != 0 && last.Inputs == 0
}

// hasNewRetry reports whether the instance's retry annotation has a value that its Bundle has not been given.
func (p *instancePass) hasNewRetry(b *v1.Bundle) bool {
	retry := p.object.GetAnnotations()[v1.AnnotationRetry]
	return retry != "" && retry != passedTo(b).Retry
}

// holdsMove reports whether a rollback began after the instance's status recorded a new revision, but before the Bundle was updated to it.
func (p *instancePass) holdsMove() bool {
	last := p.lastMove()
	return p.Status.Held && !p.parentGoesBack() && last.Inputs == p.Generation && last.Generation == p.bundle.Generation
}

func (p *instancePass) parentGoesBack() bool {
	return p.object.GetAnnotations()[v1.AnnotationIsRollback] == "true"
}

// lastMove returns the zero value if the instance has never moved.
func (p *instancePass) lastMove() (last v1.LeftRevision) {
	if left := p.Status.Left; len(left) > 0 {
		last = left[len(left)-1]
	}
	return last
}
