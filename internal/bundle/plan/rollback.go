package plan

import (
	"cmp"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"sheaf.dev/sheaf/internal/bundle/data"
	"sheaf.dev/sheaf/internal/bundle/drift"
	"sheaf.dev/sheaf/internal/bundle/inventory"
	"sheaf.dev/sheaf/internal/bundle/readiness"
	"sheaf.dev/sheaf/internal/status/verdict"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// IsRollback reports whether a Bundle's spec is an earlier one that is being restored.
func IsRollback(b *v1.Bundle) bool {
	return b.Annotations[v1.AnnotationIsRollback] == "true" && b.DeletionTimestamp == nil
}

// keptInRollback reports whether a rollback leaves the resource's object, if it exists, as it stands.
func (r *Resource) keptInRollback() bool {
	// The keys of a Secret go back, since those that are generated keep their values anyway.
	byDefault := r.DeletionPolicy == v1.DeletionRetain || r.markedToKeep || r.class == data.Data && !r.isSecret()
	return IsRollback(r.plan.Bundle) && (r.RollbackPolicy == v1.RollbackKeep || r.RollbackPolicy != v1.RollbackRevert && byDefault)
}

// keptOutcome is the outcome of an object that a rollback leaves. Its dependents go back whatever its state.
func (r *Resource) keptOutcome(f Facts, o Outcome) Outcome {
	o = r.judge(f, Step{Outcome: o})
	o.Open = true
	return o
}

// restoreRun is the outcome of a Job whose pod template a rollback restores, or has restored. It has run before, and does not run again.
func (r *Resource) restoreRun(f Facts, o Outcome, want rendered) (Outcome, bool) {
	if !r.isJob() || !IsRollback(r.plan.Bundle) && o.Record.Job.Restored != want.run {
		return o, false
	}
	if o.Live != nil && o.Record.Job.Run == want.run && o.Record.UID == f.Record.UID && readiness.Job(o.Live).State != v1.StateError {
		return r.judge(f, Step{Outcome: o, run: want.run}), true
	}
	o.Record.Job.Restored, o.Record.UnreadySince = want.run, nil
	o.Live, o.Open, o.Current = cmp.Or(o.Live, want.object), true, true
	return o.With(verdict.Verdict{State: v1.StateReady, Message: "not run again, because a rollback restored it"}), true
}

// limitRollback changes a wanted object so that going back to it loses no data and runs no Job.
func (r *Resource) limitRollback(wanted, live *unstructured.Unstructured) {
	switch kind := r.Kind.GroupKind(); {
	case !IsRollback(r.plan.Bundle) || live == nil:
	case kind == v1.BundleKind.GroupKind():
		annotate(wanted, v1.AnnotationIsRollback, "true")
	case kind == statefulSetKind:
		keepTemplateSizes(wanted, live)
		replicas := drift.Field("spec", "replicas")
		declared, _ := replicas.Get(wanted.Object).(int64)
		count, _ := replicas.Get(live.Object).(int64)
		if declared < count && replicas.Get(wanted.Object) != nil && deletesClaims(wanted, "whenScaled") {
			replicas.Set(wanted.Object, count)
		}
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

// lostInRollback says why going back deletes no object of a class under a policy, or returns "".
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

// spare is the Wait of an entry that a rollback does not prune.
func (f RemovalFacts) spare(live *unstructured.Unstructured) (r Removal, spared bool) {
	cause := sparedByRollback(f.Record, f.Class, live)
	if cause == "" || !IsRollback(f.Bundle) {
		return r, false
	}
	why := verdict.Deleting("a rollback does not delete it, because %s; it leaves the Bundle if the next spec does not declare it", cause)
	why.Reason, f.Record.DueSince = v1.ReasonRolledBack, nil
	return f.wait(why), true
}
