package bundlec

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"sheaf.dev/sheaf/internal/bundle/diff"
	"sheaf.dev/sheaf/internal/bundle/execute"
	"sheaf.dev/sheaf/internal/bundle/history"
	"sheaf.dev/sheaf/internal/bundle/plan"
	"sheaf.dev/sheaf/internal/status/summary"
	"sheaf.dev/sheaf/internal/status/verdict"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// refusalGrace is how long a refusal must last to cause a rollback.
const refusalGrace = 10 * time.Second

// reasonSameSpec says that a rollback would change nothing. No status shows it.
const reasonSameSpec v1.Reason = "SameSpec"

func refuse(format string, args ...any) execute.Refusal {
	return execute.Refusal{Verdict: verdict.Error(v1.ReasonRollbackBlocked, format, args...)}
}

// running returns the Bundle as the planner must see it. If the revision that is to
// run cannot be read, it returns the Bundle itself and why nothing may be written.
func (a archive) running(ctx context.Context, s v1.BundleStatus) (*v1.Bundle, verdict.Verdict) {
	b := a.bundle
	if s.RolledBackTo == 0 || b.DeletionTimestamp != nil {
		return b, verdict.Verdict{}
	}
	why := a.do(ctx, s.RolledBackTo, "read", func(ctx context.Context) error {
		r, err := history.Find(s, s.RolledBackTo)
		if err != nil {
			return refuse("%v", err)
		}
		spec, err := a.read(ctx, r)
		if err == nil {
			b = history.Restore(b, r.Revision, spec)
		}
		return err
	})
	if !why.IsZero() {
		why.Message += "; the objects are left as they are"
	}
	return b, why
}

// rollBackOnRequest starts the rollback that the annotation asks for. If it refuses, the pass goes on and reports why.
func (p *pass) rollBackOnRequest(ctx context.Context) (endsPass bool, err error) {
	b, next := p.status.bundle, p.currentStatus()
	text := b.Annotations[v1.AnnotationRollback]
	request, err := history.Requested(b, next.Rollback.RollbackAnswer)
	switch {
	case err != nil:
		p.refusal = refuse("%v", err).Verdict
	case request == history.Request{}:
		return false, nil
	default:
		p.refusal = p.checkRollback(ctx, next, request)
	}
	const advice = "; to withdraw it, remove the annotation " + v1.AnnotationRollback
	switch {
	case p.refusal.Stalls():
		answer := v1.RollbackAnswer{Refused: text, Refusal: "the rollback is refused: " + p.refusal.Brief()}
		p.refusal, p.status.prior.Rollback.RollbackAnswer = refuse("%s%s", answer.Refusal, advice).Verdict, answer
		return false, nil
	case !p.refusal.IsZero():
		// Until the answer is known, the spec that the user wants to leave is applied no further.
		p.refusal.Message = "the rollback cannot begin yet: " + p.refusal.Brief() + advice
		return true, p.conclude(ctx, next, p.refusal)
	}
	next.Rollback.Accepted = text
	return true, p.beginRollback(ctx, next, request.Revision, v1.TriggerRequest, fmt.Sprintf("generation %d was rolled back on request", b.Generation))
}

// rollBackOnFailure starts a rollback if the causes call for one. If it cannot, it leaves the reason in p.refusal.
func (p *pass) rollBackOnFailure(ctx context.Context, next v1.BundleStatus, causes []verdict.Verdict) (started bool, err error) {
	b, m := p.status.bundle, p.archive.memory
	failure := history.Failure(b, next, causes)
	if !history.IsRefusal(failure) || m.generation != b.Generation {
		m.refusedSince, m.generation = time.Time{}, b.Generation
	}
	if failure.IsZero() || p.executor.Unknown || !p.refusal.IsZero() {
		return false, nil
	}
	if p.obstacle = history.Obstacle(b, next); p.obstacle != "" {
		return false, nil
	}
	if history.IsRefusal(failure) {
		m.refusedSince = cmp.Or(m.refusedSince, p.clock.Now())
		if due := m.refusedSince.Add(refusalGrace); p.clock.Now().Before(due) {
			p.executor.Requests.WakeAt(due)
			return false, nil
		}
	}
	target := history.Previous(b, next).Revision
	cause := fmt.Sprintf("generation %d failed (%s): %s", b.Generation, failure.Reason, failure.Message)
	switch why := p.checkRollback(ctx, next, history.Request{Generation: b.Generation, Revision: target}); {
	case why.IsZero():
		m.refusedSince = time.Time{}
		return true, p.beginRollback(ctx, next, target, v1.TriggerFailure, cause)
	case why.Stalls() && why.Reason != reasonSameSpec:
		p.refusal = refuse("%s. It is not rolled back: %s", verdict.Shorten(cause, verdict.MaxMessage/2), why.Message).Verdict
	}
	return false, nil
}

// checkRollback returns why a rollback must not start, or the zero verdict. It writes nothing, so nothing is half rolled back.
func (p *pass) checkRollback(ctx context.Context, s v1.BundleStatus, request history.Request) verdict.Verdict {
	b := &v1.Bundle{ObjectMeta: p.status.bundle.ObjectMeta, Spec: p.status.bundle.Spec, Status: s}
	r, err := history.Find(s, request.Revision)
	if err != nil || b.Spec.History == nil {
		return refuse("%v", cmp.Or(err, errors.New("the spec keeps no history"))).Verdict
	}
	blocked := func(by v1.Barrier) execute.Refusal {
		return refuse("%s. To go back anyway, run: sheaf rollback %s -n %s --to %d --force", history.DescribeBlocker(by), b.Name, b.Namespace, r.Revision)
	}
	var why verdict.Verdict
	if by := history.KnownBlocker(s, r.Generation, history.Any); by.Resource != "" && !request.Force {
		why = blocked(by).Verdict
	} else {
		why = p.archive.do(ctx, r.Revision, "roll back "+request.String(), func(ctx context.Context) error {
			if err := p.rehearse(ctx, b, r); err != nil || request.Force {
				return err
			}
			// This comes last, so that a Job has the least time to start before the rollback deletes it.
			by, err := execute.Blocker(ctx, p.executor.Reader, b, r.Generation, history.Any)
			if by.Resource != "" {
				return blocked(by)
			}
			return err
		})
	}
	if !why.IsZero() {
		why.Message = fmt.Sprintf("revision %d: %s", r.Revision, why.Message)
	}
	return why
}

// rehearse makes the rollback to a revision as a dry run, with the rights of the Bundle.
func (p *pass) rehearse(ctx context.Context, b *v1.Bundle, r v1.Revision) error {
	spec, err := p.archive.read(ctx, r)
	if err != nil {
		return err
	}
	if plan.SpecDigest(spec) == plan.SpecDigest(b.Spec) {
		return execute.Refusal{Verdict: verdict.Error(reasonSameSpec, "it is the same as the spec")}
	}
	restored, as := history.Restore(b, r.Revision, spec), p.watched.identities[0]
	restored.Spec.Suspend = false
	result, err := diff.As(p.objectsAs(as), as.Account == nil, p.direct, p.discovery, p.serverVersion).Change(ctx, b, restored)
	switch failure, _ := errors.AsType[execute.Refusal](err); {
	case failure.Stalls():
		return refuse("it would now be refused: %v", err)
	case err != nil:
		return err
	case result.Refusal() != "":
		return refuse("it would now be refused: %s", result.Refusal())
	}
	return nil
}

// beginRollback stores the rollback before any object goes back, so that a crash cannot bring the failed spec back.
func (p *pass) beginRollback(ctx context.Context, s v1.BundleStatus, revision int64, trigger v1.RollbackTrigger, cause string) error {
	b := p.status.bundle
	s = history.Begin(b, s, revision, trigger, cause)
	for i, r := range s.Resources {
		s.Resources[i] = verdict.Verdict{State: v1.StateInProgress}.Into(r)
	}
	s = summary.Conclude(b, s, []verdict.Verdict{history.Describe(s, verdict.Progressing("the rollback has just begun"))}, p.clock.Now())
	if err := p.status.write(ctx, summary.Fit(b, s)); err != nil {
		return err
	}
	rollbacks.WithLabelValues(strings.ToLower(string(trigger))).Inc()
	p.executor.Requests.WakeAt(p.clock.Now())
	return nil
}

// withRollback returns the causes as the conditions must give them, where a rollback runs or is refused.
func (p *pass) withRollback(s v1.BundleStatus, causes []verdict.Verdict) []verdict.Verdict {
	switch {
	case !p.refusal.IsZero():
		return append([]verdict.Verdict{p.refusal}, causes...)
	case p.obstacle != "":
		worst := summary.Worst(causes)
		worst.Message = strings.TrimSuffix(worst.Message, ".") + ". It is not rolled back: " + p.obstacle
		return []verdict.Verdict{worst}
	case s.RolledBackTo == 0 || p.status.bundle.DeletionTimestamp != nil:
		return causes
	}
	return []verdict.Verdict{history.Describe(s, summary.Worst(causes))}
}
