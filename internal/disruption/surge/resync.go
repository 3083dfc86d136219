package surge

import (
	"context"
	"fmt"
	"slices"
	"time"

	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	// annotationResync, on a pod, is when Sheaf last made its PodDisruptionBudget sync again.
	annotationResync = "sheaf.dev/resync"
	resyncInterval   = 3 * time.Second
)

// resyncFailedPDB annotates a pod whose PodDisruptionBudget has failed to sync. After such a failure, Kubernetes
// allows no eviction, and syncs again only when a pod changes. A sync fails if it cannot read the PodMove's scale
// subresource, as in the first half minute after the PodMove CRD is installed.
func (c *controller) resyncFailedPDB(ctx context.Context, f facts) error {
	last, _ := time.Parse(time.RFC3339Nano, f.pod.Annotations[annotationResync]) // Unreadable is as good as absent.
	if f.now.Sub(last).Abs() < resyncInterval {
		return nil
	}
	var all policyv1.PodDisruptionBudgetList
	err := c.Server.List(ctx, &all, client.InNamespace(f.pod.Namespace))
	if meta.IsNoMatchError(err) {
		return nil // Before Kubernetes 1.21, a PodDisruptionBudget has no conditions.
	}
	if err != nil || !slices.ContainsFunc(pdbsSelecting(all.Items, f.pod.Labels), failedToSync) {
		return err
	}
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`, annotationResync, f.now.UTC().Format(time.RFC3339Nano))
	return client.IgnoreNotFound(c.Server.Patch(ctx, f.pod.DeepCopy(), client.RawPatch(types.MergePatchType, patch)))
}

func failedToSync(b policyv1.PodDisruptionBudget) bool {
	allowed := meta.FindStatusCondition(b.Status.Conditions, policyv1.DisruptionAllowedCondition)
	return allowed != nil && allowed.Reason == policyv1.SyncFailedReason
}
