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

// nextBarrier returns the barrier with the blocking changes that the entries no longer show.
func (inv *Inventory) nextBarrier(barrier v1.Barrier) v1.Barrier {
	for _, e := range slices.Concat(inv.Resources, inv.Pruning) {
		// ChangedIn is cleared for a Job that never started.
		if e.changedIn > barrier.Generation && e.ChangedIn != 0 && (e.Forgotten || e.UID != e.uid) && Blocks(e.ResourceStatus) {
			barrier = v1.Barrier{Resource: e.Name, Generation: e.changedIn}
		}
	}
	return barrier
}
