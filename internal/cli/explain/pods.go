package explain

import (
	"cmp"
	"context"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"sheaf.dev/sheaf/internal/bundle/inventory"
	"sheaf.dev/sheaf/internal/bundle/readiness"
	"sheaf.dev/sheaf/internal/status/pods"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// findPodProblem returns nil also if the user may not read the pods. The Bundle's own message is then shown alone.
func findPodProblem(ctx context.Context, cluster client.Reader, bundleNamespace string, r v1.ResourceStatus) *pods.Problem {
	workload := &unstructured.Unstructured{}
	workload.SetGroupVersionKind(inventory.KindOf(r))
	if _, isWorkload := readiness.RolloutOf(workload); !isWorkload || r.UID == "" ||
		cluster.Get(ctx, client.ObjectKey{Namespace: cmp.Or(r.Namespace, bundleNamespace), Name: r.ObjectName}, workload) != nil {
		return nil
	}
	problem, _ := pods.Find(ctx, cluster, workload)
	return problem
}
