package plan

import (
	"cmp"
	"time"

	"k8s.io/utils/ptr"

	"sheaf.dev/sheaf/internal/bundle/readiness"
	"sheaf.dev/sheaf/internal/kube"
	"sheaf.dev/sheaf/internal/status/verdict"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// defaultDeadline is how long a workload may make no progress, if a failure is to be rolled back and nothing else bounds the wait.
const defaultDeadline = 10 * time.Minute

// isPast reports whether limit has passed, both since start and since the release began. If not, it sets o.Recheck to that time at the latest.
func (r *Resource) isPast(f Facts, o *Outcome, start time.Time, limit time.Duration) bool {
	due := latest(start, r.plan.releasedAt).Add(limit)
	if f.Now.Before(due) && (o.Recheck.IsZero() || due.Before(o.Recheck)) {
		o.Recheck = due
	}
	return !f.Now.Before(due)
}

func latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// withTimeout notes since when a resource waits, and turns a wait that has exceeded its timeout into an error.
func (r *Resource) withTimeout(f Facts, o Outcome, v verdict.Verdict) Outcome {
	if v.State == v1.StateReady || v.State == v1.StateError {
		o.Record.UnreadySince, o.Record.Progress = nil, nil
		return o.With(v)
	}
	o.Record.UnreadySince = cmp.Or(o.Record.UnreadySince, kube.Timestamp(f.Now))
	if r.timeout > 0 && r.isPast(f, &o, o.Record.UnreadySince.Time, r.timeout) {
		v = verdict.Error(v1.ReasonTimeout, "not ready within %s: %s", cmp.Or(r.Timeout, r.plan.Bundle.Spec.Timeout), v.Message)
	}
	return o.With(v)
}

// withDeadline is withTimeout, and also fails a workload that has stopped making progress towards its spec.
// Sheaf keeps a Deployment's deadline itself, because the Deployment's controller can lose track of a rollout.
func (r *Resource) withDeadline(f Facts, o Outcome, v verdict.Verdict) Outcome {
	rollout, isWorkload := readiness.RolloutOf(o.Live)
	// releasedAt is zero if an earlier version of Sheaf began the release. An upgrade must not give that release a new deadline.
	if !isWorkload || v.State == v1.StateReady || r.plan.releasedAt.IsZero() {
		return r.withTimeout(f, o, v)
	}
	if v.Reason == v1.ReasonFailed && r.FailedWhen == "" && rollout.Deadline > 0 && !r.isPast(f, &o, time.Time{}, rollout.Deadline) {
		v = verdict.Progressing("its rollout has stopped making progress, and this release has %s to change that", rollout.Deadline)
	}
	o = r.withTimeout(f, o, v)

	deadline, reason := rollout.Deadline, v1.ReasonFailed
	if r.ReadyWhen != "" {
		deadline = 0
	}
	if deadline == 0 && r.timeout == 0 && ptr.Deref(r.plan.Bundle.Spec.History, v1.History{}).OnFailure == v1.FailureRollback {
		deadline, reason = cmp.Or(rollout.Deadline, defaultDeadline), v1.ReasonTimeout
	}
	if deadline == 0 || o.Record.State != v1.StateInProgress || o.Record.Tracking.WasReady {
		return o
	}
	if rollout.Untimed {
		o.Record.Progress = &v1.Progress{Wanted: untimed, At: *o.Record.UnreadySince}
		return o
	}
	o.Record.Progress = advance(o.Record, rollout, f.Now)
	if r.isPast(f, &o, latest(o.Record.Progress.At.Time, rollout.Advanced), deadline) {
		return o.With(verdict.Error(reason, "its progress deadline is exceeded: it has made no progress for %s: %s", deadline, v.Message))
	}
	return o
}

// Values of Progress.Wanted that no workload has.
const unobserved, untimed = -1, -2

// advance returns the best progress that a workload has made so far. A pod that becomes ready repeatedly counts as progress only once.
func advance(record v1.ResourceStatus, rollout readiness.Rollout, now time.Time) *v1.Progress {
	p := ptr.Deref(record.Progress, v1.Progress{Wanted: unobserved, At: *record.UnreadySince})
	if p.Wanted == untimed || rollout.Observed && p.Wanted == rollout.Wanted && rollout.Remaining < p.Remaining {
		p.Wanted, p.At = unobserved, *kube.Timestamp(now)
	}
	if rollout.Observed && p.Wanted != rollout.Wanted {
		p.Wanted, p.Remaining = rollout.Wanted, rollout.Remaining
	}
	return &p
}
