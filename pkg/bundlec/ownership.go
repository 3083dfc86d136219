package bundlec

import (
	"context"
	"encoding/json"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"sheaf.dev/sheaf/internal/bundle/drift"
	"sheaf.dev/sheaf/internal/bundle/inventory"
	"sheaf.dev/sheaf/internal/bundle/plan"
	"sheaf.dev/sheaf/internal/status/verdict"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// checkHolder refuses an object with no owner reference that another Bundle
// still holds. It asks the server, since that Bundle may be in another shard.
func (p *pass) checkHolder(ctx context.Context, t target, live *unstructured.Unstructured) error {
	name := inventory.NamedBundle(live)
	if name.Name == "" || inventory.BundleUID(live) == string(p.bundle.UID) {
		return nil
	}
	var holder v1.Bundle
	if err := p.server.Get(ctx, name, &holder); err != nil {
		return client.IgnoreNotFound(err)
	}
	id := inventory.Identity{Namespace: holder.Namespace, ClusterScoped: p.identity.ClusterScoped}
	if slices.ContainsFunc(inventory.Records(holder.Status), func(r v1.ResourceStatus) bool {
		return !r.External && id.Key(r) == t.key && inventory.Owns(&holder, r, live)
	}) {
		return refused{plan.NotOwned(live, "belongs to Bundle "+name.String(), "drop it from that Bundle")}
	}
	return nil
}

// evictInstallers takes the fields of an adopted object from the tool that made it.
func evictInstallers(ctx context.Context, objects dynamic.ResourceInterface, live *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	managers, changed := drift.RemoveManagers(live)
	if !changed {
		return live, nil
	}
	return patchMetadata(ctx, objects, live, metadataPatch{ManagedFields: managers})
}

// release leaves an object only these owners, which needs no rendered object.
// It returns errStale once it has.
func (p *pass) release(ctx context.Context, t target, live *unstructured.Unstructured, owners []metav1.OwnerReference) (verdict.Verdict, error) {
	patch := metadataPatch{OwnerReferences: &owners}
	if inventory.HasOwnerReference(p.bundle, live) {
		patch.Annotations = map[string]string{v1.AnnotationOwner: client.ObjectKeyFromObject(p.bundle).String()}
	}
	return p.request(ctx, t, "release", func(ctx context.Context, objects dynamic.ResourceInterface) error {
		answer, err := patchMetadata(ctx, objects, live, patch)
		if err != nil {
			return err
		}
		p.assumeWritten(t, answer)
		return errStale
	})
}

type metadataPatch struct {
	ResourceVersion string                      `json:"resourceVersion"`
	Annotations     map[string]string           `json:"annotations,omitempty"`
	OwnerReferences *[]metav1.OwnerReference    `json:"ownerReferences,omitempty"`
	ManagedFields   []metav1.ManagedFieldsEntry `json:"managedFields,omitempty"`
}

// patchMetadata conflicts unless the object still is live.
func patchMetadata(ctx context.Context, objects dynamic.ResourceInterface, live *unstructured.Unstructured, patch metadataPatch) (*unstructured.Unstructured, error) {
	patch.ResourceVersion = live.GetResourceVersion()
	body, err := json.Marshal(map[string]metadataPatch{"metadata": patch})
	if err != nil {
		return nil, err
	}
	return objects.Patch(ctx, live.GetName(), types.MergePatchType, body, metav1.PatchOptions{FieldManager: v1.FieldManager})
}
