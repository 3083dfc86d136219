package bundlec

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// denialChecker is a reader that answers Forbidden only if the controller really lacks the permission. A server that
// is starting forbids everything until it has read its roles, and that must not pass for "no pod that Sheaf can see uses it".
type denialChecker struct {
	server client.Reader
	// bundle is an object that the controller may certainly read.
	bundle client.ObjectKey
}

func (d denialChecker) Get(ctx context.Context, key client.ObjectKey, obj client.Object, options ...client.GetOption) error {
	return d.read(ctx, func() error { return d.server.Get(ctx, key, obj, options...) })
}

func (d denialChecker) List(ctx context.Context, list client.ObjectList, options ...client.ListOption) error {
	return d.read(ctx, func() error { return d.server.List(ctx, list, options...) })
}

// read repeats a forbidden request once the server has shown that it knows the controller's roles.
func (d denialChecker) read(ctx context.Context, send func() error) error {
	if err := send(); !apierrors.IsForbidden(err) {
		return err
	}
	var b metav1.PartialObjectMetadata
	b.SetGroupVersionKind(v1.BundleKind)
	if err := d.server.Get(ctx, d.bundle, &b); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("the server does not know the controller's permissions now: %v", err) //nolint:errorlint // It must not look like a denial.
	}
	return send()
}
