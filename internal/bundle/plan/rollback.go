package plan

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"sheaf.dev/sheaf/internal/bundle/data"
	"sheaf.dev/sheaf/internal/bundle/drift"
	"sheaf.dev/sheaf/internal/bundle/inventory"
	"sheaf.dev/sheaf/internal/status/verdict"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// IsRollback reports whether a Bundle's spec is an earlier one that is being restored.
func IsRollback(b *v1.Bundle) bool {
	return inventory.ReleaseOf(b).Direction == v1.DirectionBack
}

// keptInRollback reports whether a rollback leaves the resource's object, if it exists, as it stands.
func (r *Resource) keptInRollback() bool {
	// A Secret is rolled back although it is data, since its generated keys keep their values anyway.
	byDefault := r.DeletionPolicy == v1.DeletionRetain || r.markedToKeep || r.class == data.Data && !r.isSecret()
	return IsRollback(r.plan.Bundle) && (r.RollbackPolicy == v1.RollbackKeep || r.RollbackPolicy != v1.RollbackRevert && byDefault)
}

// keptOutcome is the outcome of an object that a rollback does not change. Its dependents are rolled back whatever its state is.
func (r *Resource) keptOutcome(f Facts, o Outcome) Outcome {
	o = r.judge(f, Step{Outcome: o})
	o.Open = true
	return o
}

// restoreRun decides on a Job whose pod template a rollback restores, or has restored. It is Ready only if that run
// has succeeded, and it runs only if a person asks for that. If decided is false, the Job is planned like any other.
func (r *Resource) restoreRun(f Facts, s *Step, want rendered) (decided bool) {
	job, b := s.Record.Job, r.plan.Bundle
	if !r.isJob() || !IsRollback(b) && job.Restored != want.run {
		return false
	}
	// The rerun of a failed Job sets Missing.Accepted with no Retry, since no loss was reported. It permits only that same run.
	present := job.Run == want.run
	if !present && accepted(s.Record) && s.Record.Missing.Retry == "" {
		s.Record.Missing = nil
	}
	switch {
	case accepted(s.Record), present && (r.reruns(s.Live) || s.Live == nil && job.Outcome != ""):
		return false
	case present && s.Live != nil && s.Live.GetDeletionTimestamp() == nil:
		s.Outcome = r.judge(f, *s)
	case job.Restored == want.run, r.hasSucceeded(f.Record, want.run):
		s.Record.Job.Restored, s.Record.UnreadySince, s.Record.Missing = want.run, nil, nil
		s.Live, s.Open, s.Current = cmp.Or(s.Live, want.object), true, true
		s.Outcome = s.With(verdict.Verdict{State: v1.StateReady, Message: "not run again, because a rollback restored it"})
	default:
		return r.holdFor(verdict.Error(v1.ReasonRollbackBlocked, "going back runs no Job, and no success of this run of Job %s is on record; go forward again", r.ObjectName), &s.Outcome)
	}
	return true
}

// hasSucceeded reports whether a run that has no live Job is known to have succeeded the last time that it ran.
func (r *Resource) hasSucceeded(record v1.ResourceStatus, run string) bool {
	b := r.plan.Bundle
	if record.Job.Run == run && (record.Reason == v1.ReasonFailed || record.Reason == v1.ReasonRollbackBlocked) {
		return false
	}
	return inventory.ReleaseOf(b).WasReady || record.Job.Run == run && record.Tracking.WasReady || slices.Contains(r.plan.succeededRuns, inventory.RunID(record, run))
}

// limitRollback changes a wanted StatefulSet so that going back to it loses no data.
func (r *Resource) limitRollback(wanted, live *unstructured.Unstructured) {
	if !IsRollback(r.plan.Bundle) || live == nil || r.Kind.GroupKind() != statefulSetKind {
		return
	}
	keepTemplateSizes(wanted, live)
	if replicas := drift.Field("spec", "replicas"); ScalingDeletesClaims(live, wanted) {
		replicas.Set(wanted.Object, replicas.Get(live.Object))
	}
}

// tracksChanges reports whether a record needs its ChangedIn.
func (r *Resource) tracksChanges(record v1.ResourceStatus) bool {
	return r.plan.Bundle.Spec.History != nil || inventory.Blocks(record)
}

// changes reports whether a write that has succeeded is a change of this generation, rather than a repair or a repeated run.
func (r *Resource) changes(f Facts, s Step) bool {
	if r.isJob() {
		return f.Live == nil && (f.Record.Job.Run != s.run || f.Record.ChangedIn == 0 && f.Record.UID == "")
	}
	return s.Write.Action != Repair && s.Record.Tracking.Revision != f.Record.Tracking.Revision
}

// lostInRollback says why a rollback must not delete an object of this class and rollback policy, or returns "" if it may.
func lostInRollback(class data.Class, policy v1.RollbackPolicy) string {
	switch {
	case class == data.Data, class == data.Child:
		return "data could be lost with it"
	case class == data.Unknown && policy != v1.RollbackRevert:
		return "it may hold data, and its rollbackPolicy is not Revert"
	}
	return ""
}

// sparedByRollback says why a rollback does not prune an entry, or returns "". live may be nil.
func sparedByRollback(r v1.ResourceStatus, class data.Class, live *unstructured.Unstructured) string {
	if live != nil && DeletesClaims(live) {
		class = data.Data
	}
	switch cause := lostInRollback(class, r.RollbackPolicy); {
	case cause != "":
		return cause
	case r.DeletionPolicy == v1.DeletionRetain:
		return "it is retained"
	case r.RollbackPolicy == v1.RollbackKeep:
		return "its rollbackPolicy is Keep"
	case r.RollbackPolicy == v1.RollbackRevert:
	case inventory.IsJob(r):
		return "it would run again if it were declared again"
	case r.Adopted:
		return "it was adopted"
	}
	return ""
}

// spare returns a Wait for an entry that a rollback must not prune.
func (f RemovalFacts) spare(live *unstructured.Unstructured) (r Removal, spared bool) {
	cause := sparedByRollback(f.Record, f.Class, live)
	if cause == "" || !IsRollback(f.Bundle) {
		return r, false
	}
	why := verdict.Deleting("a rollback does not delete it, because %s; it leaves the Bundle if the next spec does not declare it", cause)
	why.Reason, f.Record.DueSince = v1.ReasonRolledBack, nil
	return f.wait(why), true
}
