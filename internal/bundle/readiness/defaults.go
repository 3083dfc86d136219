package readiness

import (
	"fmt"

	kstatus "github.com/fluxcd/cli-utils/pkg/kstatus/status"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"sheaf.dev/sheaf/internal/status/verdict"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// annotationSelectedNode is set on a claim once its first consumer is scheduled.
const annotationSelectedNode = "volume.kubernetes.io/selected-node"

// byKind is the default for a built-in kind. It follows kstatus, except where kstatus reports Current for an object that dependents cannot use yet.
func byKind(s Subject) verdict.Verdict {
	obj := s.Object.Object
	phase, _, _ := unstructured.NestedString(obj, "status", "phase")
	switch s.Kind.GroupKind().String() {
	case "Job.batch":
		v := Job(s.Object)
		if suspended, _, _ := unstructured.NestedBool(obj, "spec", "suspend"); suspended && v.State == v1.StateInProgress {
			return verdict.Blocked(v1.ReasonSuspended, `the Job is suspended; unset its spec.suspend to run it, or give the resource readyWhen: "true" if it is meant to stay so`)
		}
		return v
	case "StatefulSet.apps":
		if OnDelete(obj) {
			return withOldPods(byReadyPods(s.Object, "readyReplicas", "spec", "replicas"), obj, "updatedReplicas", "replicas")
		}
	case "DaemonSet.apps":
		if OnDelete(obj) {
			return withOldPods(byReadyPods(s.Object, "numberReady", "status", "desiredNumberScheduled"), obj, "updatedNumberScheduled", "currentNumberScheduled")
		}
	case "ReplicationController":
		return byReadyPods(s.Object, "readyReplicas", "spec", "replicas")
	case "APIService.apiregistration.k8s.io":
		if available, found := findCondition(obj, "Available"); !found {
			return verdict.Progressing("waiting for an Available condition")
		} else if !available.isTrue() {
			return verdict.Progressing("%s", available)
		}
	case "Deployment.apps":
		if paused, _, _ := unstructured.NestedBool(obj, "spec", "paused"); paused {
			return pausedDeployment(s.Object)
		}
		return runningDeployment(s.Object)
	case "Ingress.networking.k8s.io":
		// Some ingress controllers never give an address.
		if addresses, _, _ := unstructured.NestedSlice(obj, "status", "loadBalancer", "ingress"); len(addresses) == 0 {
			return verdict.Verdict{State: v1.StateReady, Message: `it has no address; to wait for one, set readyWhen: "size(self.status.loadBalancer.ingress) > 0"`}
		}
	case "Pod":
		if phase == "Failed" {
			why, _, _ := unstructured.NestedString(obj, "status", "message")
			return verdict.Error(v1.ReasonFailed, "%s", condition{kind: "its phase", status: phase, message: why})
		}
		// A node may be on its way, as from an autoscaler.
		if scheduled, _ := findCondition(obj, "PodScheduled"); scheduled.status == "False" {
			return verdict.Progressing("%s", scheduled)
		}
	case "Service":
		kind, _, _ := unstructured.NestedString(obj, "spec", "type")
		addresses, _, _ := unstructured.NestedSlice(obj, "status", "loadBalancer", "ingress")
		if kind == "LoadBalancer" && len(addresses) == 0 {
			return verdict.Progressing("waiting for the load balancer's address")
		}
	case "PersistentVolumeClaim":
		if phase == "Pending" && s.BindsLate && s.Object.GetAnnotations()[annotationSelectedNode] == "" {
			return verdict.Ready
		}
	}
	return byKstatus(s.Object)
}

// OnDelete reports that a workload replaces a pod only when someone deletes it.
func OnDelete(obj map[string]any) bool {
	strategy, _, _ := unstructured.NestedString(obj, "spec", "updateStrategy", "type")
	return strategy == "OnDelete"
}

// withOldPods adds to a verdict how many pods of an OnDelete workload have an earlier template.
func withOldPods(v verdict.Verdict, workload map[string]any, updatedField, allField string) verdict.Verdict {
	if all := count(workload, allField); v.State == v1.StateReady && count(workload, updatedField) < all {
		v.Message = fmt.Sprintf("%d of %d pods have an earlier template until you delete them, because the strategy is OnDelete", all-count(workload, updatedField), all)
	}
	return v
}

// runningDeployment rewords kstatus, which calls the old pods of a rollout "pending termination".
func runningDeployment(d *unstructured.Unstructured) verdict.Verdict {
	v, updated := byKstatus(d), count(d.Object, "updatedReplicas")
	wanted, _, _ := unstructured.NestedInt64(d.Object, "spec", "replicas")
	if old := count(d.Object, "replicas") - updated; v.State == v1.StateInProgress && old > 0 && count(d.Object, "observedGeneration") == d.GetGeneration() {
		v.Message = fmt.Sprintf("%d of %d pods are updated, and %d with an earlier template remain%s", updated, wanted, old, replicaFailure(d.Object))
	}
	return v
}

// byReadyPods judges a workload that never rolls its pods by how many are ready, whatever their template.
func byReadyPods(workload *unstructured.Unstructured, readyField string, wantedPath ...string) verdict.Verdict {
	obj := workload.Object
	ready, _, _ := unstructured.NestedInt64(obj, "status", readyField)
	wanted, _, _ := unstructured.NestedInt64(obj, wantedPath...)
	switch {
	case observedGeneration(obj["status"]) < workload.GetGeneration():
		return verdict.Progressing("its controller has not yet reported on generation %d", workload.GetGeneration())
	case ready < wanted:
		return verdict.Progressing("%d of %d pods are ready%s", ready, wanted, replicaFailure(obj))
	}
	return verdict.Ready
}

// pausedDeployment looks only at the pods. With a deadline, kstatus waits for a
// report of progress, which a paused Deployment never gives.
func pausedDeployment(d *unstructured.Unstructured) verdict.Verdict {
	d = d.DeepCopy()
	unstructured.RemoveNestedField(d.Object, "spec", "progressDeadlineSeconds")
	v := byKstatus(d)
	if v.State != v1.StateReady {
		v.Message += "; it is paused, so nothing rolls out until it is resumed"
	}
	return v
}

func byKstatus(obj *unstructured.Unstructured) verdict.Verdict {
	result, err := kstatus.Compute(obj)
	switch {
	case err != nil:
		return verdict.Progressing("its status cannot be read: %v", err)
	case result.Status == kstatus.CurrentStatus:
		return verdict.Ready
	case result.Status == kstatus.FailedStatus:
		return verdict.Error(v1.ReasonFailed, "%s%s", result.Message, replicaFailure(obj.Object))
	}
	return verdict.Progressing("%s%s", result.Message, replicaFailure(obj.Object))
}

// replicaFailure says why pods cannot be created, as under a quota.
func replicaFailure(obj map[string]any) string {
	if c, _ := findCondition(obj, "ReplicaFailure"); c.isTrue() {
		return " (" + c.message + ")"
	}
	return ""
}

// RetryHint is the fix for a failed Job.
const RetryHint = "change it, or set the Bundle's " + v1.AnnotationRetry + " annotation to a new value to run it again"

// Job is the default verdict on a Job.
func Job(job *unstructured.Unstructured) verdict.Verdict {
	obj := job.Object
	if failed, _ := findCondition(obj, "Failed"); failed.isTrue() {
		return verdict.Error(v1.ReasonFailed, "the Job failed: %s: %s; %s", failed.reason, failed.message, RetryHint)
	}
	if complete, _ := findCondition(obj, "Complete"); complete.isTrue() {
		return verdict.Ready
	}
	return verdict.Progressing("waiting for the Job to complete")
}
