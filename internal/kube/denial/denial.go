// Package denial distinguishes a missing permission from an API server that is starting.
//
// Such a server forbids every request until it has loaded its RBAC roles. Sheaf must not
// conclude from that answer that nothing it may read uses an object.
package denial

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Reader answers Forbidden only if the controller really lacks the permission.
type Reader struct {
	Server client.Reader
	// Kind and Key name an object that the controller may certainly read. It need not exist.
	Kind schema.GroupVersionKind
	Key  client.ObjectKey
}

// Get implements client.Reader.
func (r Reader) Get(ctx context.Context, key client.ObjectKey, obj client.Object, options ...client.GetOption) error {
	return r.Confirm(ctx, func() error { return r.Server.Get(ctx, key, obj, options...) })
}

// List implements client.Reader.
func (r Reader) List(ctx context.Context, list client.ObjectList, options ...client.ListOption) error {
	return r.Confirm(ctx, func() error { return r.Server.List(ctx, list, options...) })
}

// Confirm sends a read, and repeats a forbidden one once the server has shown that it knows the controller's roles.
func (r Reader) Confirm(ctx context.Context, send func() error) error {
	if err := send(); !apierrors.IsForbidden(err) {
		return err
	}
	var readable metav1.PartialObjectMetadata
	readable.SetGroupVersionKind(r.Kind)
	if err := r.Server.Get(ctx, r.Key, &readable); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("the server does not know the controller's permissions now: %v", err) //nolint:errorlint // It must not look like a denial.
	}
	return send()
}
