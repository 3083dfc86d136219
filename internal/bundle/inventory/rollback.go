package inventory

import (
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"sheaf.dev/sheaf/internal/bundle/drift"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// JobKind is the group and kind of a Job.
var JobKind = batchv1.SchemeGroupVersion.WithKind("Job").GroupKind()

// IsJob reports whether a record is that of a Job which the Bundle writes.
func IsJob(r v1.ResourceStatus) bool { return !r.External && KindOf(r).GroupKind() == JobKind }

// Blocks reports whether a change of a record's object blocks a rollback.
func Blocks(r v1.ResourceStatus) bool {
	return r.RollbackPolicy == v1.RollbackBlock || r.RollbackPolicy == "" && IsJob(r)
}

// ChangedUnrecorded reports that the live object is the Bundle's and is newer than its record, as after a crash.
func ChangedUnrecorded(b *v1.Bundle, r v1.ResourceStatus, live *unstructured.Unstructured) bool {
	return live != nil && Owns(b, r, live) &&
		(live.GetUID() != r.UID || !IsJob(r) && drift.AnnotationsOf(live, r.Tracking).Revision != r.Tracking.Revision)
}

// nextBarrier returns the barrier, raised to the latest change that blocks a rollback and whose entry or object this pass drops or replaces.
func (inv *Inventory) nextBarrier(barrier v1.Barrier) v1.Barrier {
	for _, e := range slices.Concat(inv.Resources, inv.Pruning) {
		// ChangedIn is cleared for a Job that never started.
		if e.changedIn > barrier.Generation && e.ChangedIn != 0 && (e.Forgotten || e.UID != e.uid) && Blocks(e.ResourceStatus) {
			barrier = v1.Barrier{Resource: e.Name, Generation: e.changedIn}
		}
	}
	return barrier
}

// ReleaseOf returns how a Bundle's spec is applied. For a Bundle that is being deleted, it returns the zero value.
func ReleaseOf(b *v1.Bundle) v1.Release {
	switch {
	case b.DeletionTimestamp != nil:
		return v1.Release{}
	// Format revision 2 stored the direction in an annotation, and treated every Job of a restored spec as succeeded.
	case b.Spec.Release.Direction == "" && b.Annotations[v1.AnnotationIsRollback] == "true":
		return v1.Release{Direction: v1.DirectionBack, WasReady: true}
	}
	return b.Spec.Release
}

// mostRuns bounds status.succeededRuns.
const mostRuns = 200

// RunID identifies a run of a record's Job in status.succeededRuns.
func RunID(r v1.ResourceStatus, run string) string {
	return drift.Digest([]string{r.Namespace, r.ObjectName, run})
}

// succeededRun returns the RunID of a record's present run, if that has succeeded.
func succeededRun(r v1.ResourceStatus) string {
	if r.Job.Run == "" || !r.Tracking.WasReady && r.Job.Outcome != v1.StateReady {
		return ""
	}
	return RunID(r, r.Job.Run)
}

// nextRuns returns the new status.succeededRuns. It adds each successful run that its entry no longer records,
// and removes each run that was repeated and has failed.
func (inv *Inventory) nextRuns(runs []string) []string {
	without := func(id string) []string {
		return slices.DeleteFunc(slices.Clone(runs), func(other string) bool { return other == id })
	}
	for _, e := range slices.Concat(inv.Resources, inv.Pruning) {
		if e.succeeded != "" && (e.Forgotten || succeededRun(e.ResourceStatus) != e.succeeded) {
			runs = append(without(e.succeeded), e.succeeded)
		}
		if e.Job.Run != "" && e.Reason == v1.ReasonFailed {
			runs = without(RunID(e.ResourceStatus, e.Job.Run))
		}
	}
	return runs[max(len(runs)-mostRuns, 0):]
}
