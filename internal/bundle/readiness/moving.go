package readiness

import (
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// WithMovingPods returns a Deployment with the status that it would have if it counted the pods that are being moved, in place of their
// replacements. It returns live unchanged during a rollout, before its controller has reported, or if too few pods would be available.
func WithMovingPods(live *unstructured.Unstructured, moving int64) *unstructured.Unstructured {
	count := func(path ...string) int64 {
		n, _, _ := unstructured.NestedInt64(live.Object, path...)
		return n
	}
	wanted := count("spec", "replicas")
	if count("status", "observedGeneration") != live.GetGeneration() || count("status", "replicas") != count("status", "updatedReplicas") ||
		count("status", "availableReplicas")+moving < wanted {
		return live
	}
	adjusted := live.DeepCopy()
	// limit.Meter caches results by resource version, and must not use a result on this copy for the real object.
	adjusted.SetResourceVersion("")
	status, _ := adjusted.Object["status"].(map[string]any) // It has a generation.
	for _, field := range []string{"replicas", "updatedReplicas", "readyReplicas", "availableReplicas"} {
		status[field] = wanted
	}
	delete(status, "unavailableReplicas")
	conditions, _ := status["conditions"].([]any)
	for _, item := range conditions {
		if c, _ := item.(map[string]any); c["type"] == string(appsv1.DeploymentAvailable) {
			c["status"] = string(metav1.ConditionTrue)
		}
	}
	return adjusted
}
