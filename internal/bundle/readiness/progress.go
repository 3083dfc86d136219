package readiness

import (
	"math"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Rollout is how far a built-in workload is from running its spec.
type Rollout struct {
	// Remaining falls as pods are replaced and turn ready. It is comparable only while Wanted stays the same.
	Wanted, Remaining int64
	// Observed says that the workload's controller has reported on this spec, so that the counts hold.
	Observed bool
	// Deadline is the workload's own limit on a time without progress, if it has one. Advanced is when it last reported progress.
	Deadline time.Duration
	Advanced time.Time
	// Untimed says that a lack of progress means nothing now: the workload is paused, or is a Job that is running.
	Untimed bool
}

// RolloutOf returns false for an object that is no built-in workload.
func RolloutOf(workload *unstructured.Unstructured) (r Rollout, ok bool) {
	obj := workload.Object
	r.Wanted, _, _ = unstructured.NestedInt64(obj, "spec", "replicas")
	r.Observed = count(obj, "observedGeneration") >= workload.GetGeneration()
	counts := []string{"replicas", "updatedReplicas", "readyReplicas"}
	switch workload.GroupVersionKind().GroupKind().String() {
	case "Deployment.apps":
		if seconds, _, _ := unstructured.NestedInt64(obj, "spec", "progressDeadlineSeconds"); seconds < math.MaxInt32 {
			r.Deadline = time.Duration(seconds) * time.Second
		}
		if c, _ := findCondition(obj, "Progressing"); c.isTrue() {
			r.Advanced = c.updated
		}
		r.Untimed, _, _ = unstructured.NestedBool(obj, "spec", "paused")
	case "StatefulSet.apps", "ReplicaSet.apps", "ReplicationController", "Pod":
	case "DaemonSet.apps":
		r.Wanted, counts = count(obj, "desiredNumberScheduled"), []string{"updatedNumberScheduled", "numberReady"}
	case "Job.batch":
		// Servers before 1.24 do not count a Job's ready pods.
		ready, counted, _ := unstructured.NestedInt64(obj, "status", "ready")
		return Rollout{Remaining: -count(obj, "succeeded") - count(obj, "failed"), Observed: true, Untimed: ready > 0 || !counted && count(obj, "active") > 0}, true
	default:
		return r, false
	}
	for _, field := range counts {
		r.Remaining += max(r.Wanted-count(obj, field), count(obj, field)-r.Wanted)
	}
	return r, true
}
