package readiness

import (
	_ "embed"
	"slices"
	"strings"
	"sync"

	kstatus "github.com/fluxcd/cli-utils/pkg/kstatus/status"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"sigs.k8s.io/yaml"

	"sheaf.dev/sheaf/internal/status/verdict"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// annotationSelectedNode is set on a claim once its first consumer is scheduled.
const annotationSelectedNode = "volume.kubernetes.io/selected-node"

// byConditions is the default for a custom kind that has conditions. self is the result of current.
func byConditions(s Subject, self map[string]any) verdict.Verdict {
	if stalled, _ := findCondition(self, v1.ConditionStalled); stalled.isTrue() {
		return verdict.Error(v1.ReasonFailed, "%s", stalled)
	}
	// Crossplane's objects, in any API group, stay Ready while a change cannot be applied.
	synced, syncedIsCurrent := findCondition(self, "Synced")
	if synced.status == "False" {
		return verdict.Progressing("%s", synced)
	}
	ready, found := findCondition(self, v1.ConditionReady)
	switch {
	case !found:
		return verdict.Progressing(
			"waiting for a Ready condition on generation %d; if this kind never reports one, annotate CustomResourceDefinition %s with %s",
			s.Object.GetGeneration(), s.Kind.CRD, v1.AnnotationReadyWhen)
	case !ready.isTrue():
		return verdict.Progressing("%s", ready)
	}
	// Only Synced says which generation such an object has been applied at.
	if _, hasSynced := findCondition(s.Object.Object, "Synced"); hasSynced && !syncedIsCurrent {
		return verdict.Progressing("its Synced condition is not about generation %d yet", s.Object.GetGeneration())
	}
	return verdict.Ready
}

// byKind is the default for other kinds. A custom object is ready once it exists. A built-in one
// follows kstatus, except where kstatus reports Current for an object that dependents cannot use yet.
func byKind(s Subject) verdict.Verdict {
	if s.Kind.CRD != "" {
		return verdict.Ready
	}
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
		if onDelete(obj) {
			return byReadyPods(s.Object, "readyReplicas", "spec", "replicas")
		}
	case "DaemonSet.apps":
		if onDelete(obj) {
			return byReadyPods(s.Object, "numberReady", "status", "desiredNumberScheduled")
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

// onDelete reports that a workload replaces a pod only when someone deletes it.
func onDelete(obj map[string]any) bool {
	strategy, _, _ := unstructured.NestedString(obj, "spec", "updateStrategy", "type")
	return strategy == "OnDelete"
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

//go:embed shipped.yaml
var shippedTable []byte

// shippedRules are a row of the table.
type shippedRules struct {
	Groups []string `json:"groups"`
	// Kinds is absent in a row for every kind of the groups.
	Kinds []string `json:"kinds"`
	// Until describes the Ready rule in words.
	Until string `json:"until"`
	Rules
}

// shipped holds the rules for well-known kinds that the default misjudges.
var shipped = sync.OnceValue(func() (table []shippedRules) {
	utilruntime.Must(yaml.UnmarshalStrict(shippedTable, &table))
	return table
})

// shippedFor tries the kind's group, then "*." before each domain above it.
func shippedFor(kind schema.GroupKind) shippedRules {
	for group, domain := kind.Group, kind.Group; domain != ""; group = "*." + domain {
		for _, row := range shipped() {
			if slices.Contains(row.Groups, group) && (row.Kinds == nil || slices.Contains(row.Kinds, kind.Kind)) {
				return row
			}
		}
		_, domain, _ = strings.Cut(domain, ".")
	}
	return shippedRules{}
}
