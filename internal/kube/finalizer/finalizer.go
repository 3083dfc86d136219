// Package finalizer writes Sheaf's finalizer.
package finalizer

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// Change is controllerutil.AddFinalizer or controllerutil.RemoveFinalizer.
type Change func(obj client.Object, finalizer string) bool

// Set patches an object if change alters its finalizers, and leaves the server's response in obj.
// The patch replaces the whole list, so it conflicts if the object has changed since it was read.
func Set(ctx context.Context, c client.Writer, obj client.Object, change Change) error {
	before := obj.DeepCopyObject().(client.Object)
	changed := change(obj, v1.Finalizer)
	if !changed {
		return nil
	}
	return c.Patch(ctx, obj, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
}
