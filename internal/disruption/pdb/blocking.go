package pdb

import (
	"fmt"
	"strings"

	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// blockingPrefix starts the message of a PDB that can never allow an eviction.
const blockingPrefix = "this PodDisruptionBudget can never allow an eviction: "

// Job is the pod template of a Job or CronJob in the workload's namespace.
type Job struct {
	Name      string
	PodLabels map[string]string
}

// WhyBlocking says why a PDB can never allow an eviction, or is empty. live may be nil.
func WhyBlocking(w Workload, settings v1.DisruptionBudget, jobs []Job, live *unstructured.Unstructured) string {
	spec := policyv1.PodDisruptionBudgetSpec{MinAvailable: settings.MinAvailable, MaxUnavailable: settings.MaxUnavailable}
	switch minimum := spec.MinAvailable; {
	case w.replicas == 0:
		return ""
	case AllowsDisruption(spec, w.replicas):
		if minimum != nil && minimum.Type == intstr.Int {
			return "" // Only an integer minAvailable works without a replica count, which a Job does not have.
		}
	case minimum == nil:
		return fmt.Sprintf(blockingPrefix+"maxUnavailable is %s; raise it", spec.MaxUnavailable)
	case w.Kind == "Deployment" && AllowsDisruption(spec, w.replicas+1):
		return fmt.Sprintf("without surge, "+blockingPrefix+"minAvailable %s takes every replica. Even with surge, node autoscalers never begin to drain these pods' nodes; "+
			"lower it, since surge keeps a ready pod anyway, or add a replica", minimum)
	default:
		return fmt.Sprintf(blockingPrefix+"minAvailable %s takes every replica; lower it, or add a replica", minimum)
	}

	const fix = "; give those pods other labels, or use a number for minAvailable"
	for _, job := range jobs {
		if w.selects(job.PodLabels) {
			return blockingPrefix + "its selector also matches the pods of Job " + job.Name + fix
		}
	}
	var pdb policyv1.PodDisruptionBudget
	if live != nil && runtime.DefaultUnstructuredConverter.FromUnstructured(live.Object, &pdb) == nil {
		for _, c := range pdb.Status.Conditions {
			// Other failures to sync are temporary, as when a ReplicaSet is not cached yet.
			if c.Reason == policyv1.SyncFailedReason && strings.Contains(c.Message, "scale subresource") {
				return blockingPrefix + "its selector also matches other pods (" + c.Message + ")" + fix
			}
		}
	}
	return ""
}

// AllowsDisruption reports whether a PDB would allow an eviction if it selected this number of pods, all healthy.
func AllowsDisruption(spec policyv1.PodDisruptionBudgetSpec, pods int) bool {
	if spec.MaxUnavailable != nil {
		return scaled(spec.MaxUnavailable, pods) > 0
	}
	return spec.MinAvailable == nil || scaled(spec.MinAvailable, pods) < pods
}

// scaled rounds up, as the disruption controller does.
func scaled(value *intstr.IntOrString, replicas int) int {
	n, _ := intstr.GetScaledValueFromIntOrPercent(value, replicas, true) // The schema has checked it.
	return n
}
