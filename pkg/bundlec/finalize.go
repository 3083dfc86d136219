package bundlec

import (
	"context"
	"fmt"
	"slices"

	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// finalize deletes a deleted Bundle's objects, and then removes its finalizer. From
// the spec it reads only a late Retain, so no error in the spec can block it.
func (p *pass) finalize(ctx context.Context) error {
	if !controllerutil.ContainsFinalizer(p.executor.Plan.Bundle, v1.Finalizer) {
		return nil
	}
	if !controllerutil.ContainsFinalizer(p.executor.Plan.Bundle, metav1.FinalizerOrphanDependents) {
		status, err := p.unlessKindIsDeleted(ctx, p.status.prior)
		if err != nil {
			return err
		}
		p.executor.Inventory = p.executor.Plan.StoredInventory(status, p.executor.Kinds.Identity)
		p.watched.subscribe(p.currentStatus())
		if !p.executor.Finalize(ctx) {
			return p.report(ctx)
		}
	}
	return p.status.setFinalizer(ctx, controllerutil.RemoveFinalizer)
}

// unlessKindIsDeleted returns the status with every object retained if the Bundle CRD is being deleted, since
// nobody has then asked to delete this Bundle. It asks the server: the watch of CRDs may lag behind that of Bundles.
func (p *pass) unlessKindIsDeleted(ctx context.Context, s v1.BundleStatus) (v1.BundleStatus, error) {
	var crd metav1.PartialObjectMetadata
	crd.SetGroupVersionKind(apiextv1.SchemeGroupVersion.WithKind("CustomResourceDefinition"))
	if err := p.server.Get(ctx, client.ObjectKey{Name: "bundles." + v1.GroupVersion.Group}, &crd); err != nil {
		return s, fmt.Errorf("reading the Bundle CRD: %v", err) //nolint:errorlint // NotFound must not pass for the Bundle's.
	}
	if crd.DeletionTimestamp == nil {
		return s, nil
	}
	s.Resources, s.Pruning, s.DisruptionBudgets = slices.Clone(s.Resources), slices.Clone(s.Pruning), slices.Clone(s.DisruptionBudgets)
	for _, records := range [][]v1.ResourceStatus{s.Resources, s.Pruning} {
		for i := range records {
			records[i].DeletionPolicy = v1.DeletionRetain
		}
	}
	for i := range s.DisruptionBudgets {
		s.DisruptionBudgets[i].DeletionPolicy = v1.DeletionRetain
	}
	return s, nil
}
