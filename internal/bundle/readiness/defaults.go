package readiness

import (
	kstatus "github.com/fluxcd/cli-utils/pkg/kstatus/status"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"sheaf.dev/sheaf/internal/status/verdict"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// annotationSelectedNode is set on a claim once its first consumer is scheduled.
const annotationSelectedNode = "volume.kubernetes.io/selected-node"

func byDefault(s Subject) Judgement {
	switch {
	case s.Kind.CRD == "":
		return Judgement{Verdict: builtin(s)}
	case !s.Kind.HasConditions:
		return Judgement{Verdict: verdict.Ready}
	}
	if v, stale := unobserved(s.Object); stale {
		return Judgement{Verdict: v}
	}

	self := current(s.Object)
	if stalled, _ := findCondition(self, v1.ConditionStalled); stalled.isTrue() {
		return Judgement{Verdict: verdict.Error(v1.ReasonFailed, "%s", stalled)}
	}
	ready, found := findCondition(self, v1.ConditionReady)
	switch {
	case !found:
		return Judgement{Verdict: verdict.Progressing(
			"waiting for a Ready condition on generation %d; if this kind never reports one, annotate CustomResourceDefinition %s with %s",
			s.Object.GetGeneration(), s.Kind.CRD, v1.AnnotationReadyWhen)}
	case !ready.isTrue():
		return Judgement{Verdict: verdict.Progressing("%s", ready)}
	}
	_, dated := observedGeneration(self["status"])
	return Judgement{Verdict: verdict.Ready, Undated: !dated && !ready.dated}
}

// builtin follows kstatus, except where that calls current what is of no use to a dependent yet.
func builtin(s Subject) verdict.Verdict {
	obj := s.Object.Object
	phase, _, _ := unstructured.NestedString(obj, "status", "phase")
	switch s.Kind.GroupKind().String() {
	case "Job.batch":
		return Job(s.Object)
	case "Deployment.apps":
		if paused, _, _ := unstructured.NestedBool(obj, "spec", "paused"); paused {
			return pausedDeployment(s.Object)
		}
	case "Pod":
		if phase == "Failed" {
			why, _, _ := unstructured.NestedString(obj, "status", "message")
			return verdict.Error(v1.ReasonFailed, "%s", condition{kind: "its phase", status: phase, message: why})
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

// pausedDeployment goes by the pods alone. With a deadline, kstatus waits for a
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

// RetryHint is the cure for a failed Job.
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
