// Package apply makes the writes of "sheaf apply". Each can be repeated.
package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"sheaf.dev/sheaf/internal/bundle/plan"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// AnnotationCreated is "true" on a Bundle's service account that did not exist before, and that "sheaf eject" may therefore delete.
const AnnotationCreated = "sheaf.dev/created-by-apply"

// Manager is the field manager of every command. Flux removes what a manager named kubectl has set.
const Manager = "sheaf-cli"

// kindTimeout is how long a new kind may take to be served.
const kindTimeout = time.Minute

// Outcome is what a write has done, in the words of kubectl.
type Outcome string

// Outcomes.
const (
	Created    Outcome = "created"
	Configured Outcome = "configured"
	Unchanged  Outcome = "unchanged"
)

func poll(ctx context.Context, done wait.ConditionWithContextFunc) error {
	return wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, kindTimeout, true, done)
}

// Object applies a plain object, and takes over its fields from any other field manager. It first waits until the
// object's kind is served. After it has written a CRD, it waits until that is Established.
func Object(ctx context.Context, cluster client.Client, obj *unstructured.Unstructured) (Outcome, error) {
	live := obj.DeepCopy()
	var err error
	_ = poll(ctx, func(ctx context.Context) (bool, error) { // The last error says more than the timeout.
		err = cluster.Get(ctx, client.ObjectKeyFromObject(obj), live)
		return !meta.IsNoMatchError(err), nil
	})
	outcome := Configured
	switch {
	case apierrors.IsNotFound(err) && obj.GetKind() == rbacv1.ServiceAccountKind && obj.GetAnnotations()[v1.AnnotationAllowBundles] != "":
		live.SetAnnotations(labels.Merge(obj.GetAnnotations(), labels.Set{AnnotationCreated: "true"}))
		return Created, cluster.Create(ctx, live)
	case apierrors.IsNotFound(err):
		outcome = Created
	case err != nil:
		return "", err
	}
	after := obj.DeepCopy()
	if err := cluster.Apply(ctx, client.ApplyConfigurationFromUnstructured(after), client.ForceOwnership); err != nil {
		return "", err
	} else if after.GetResourceVersion() == live.GetResourceVersion() {
		return Unchanged, nil
	} else if obj.GetKind() != "CustomResourceDefinition" {
		return outcome, nil
	}
	err = poll(ctx, func(ctx context.Context) (bool, error) {
		var crd apiextv1.CustomResourceDefinition
		err := cluster.Get(ctx, client.ObjectKeyFromObject(obj), &crd)
		return apihelpers.IsCRDConditionTrue(&crd, apiextv1.Established), err
	})
	if err != nil {
		return "", fmt.Errorf("waiting until it is established: %w", err)
	}
	return outcome, nil
}

// Bundle replaces the whole spec, since a server-side apply would keep the resources that another tool has applied. A suspended Bundle stays so.
func Bundle(ctx context.Context, cluster client.Client, b *v1.Bundle) (outcome Outcome, err error) {
	err = retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		written, done, err := replaceSpec(ctx, cluster, b)
		if err != nil {
			return err
		}
		outcome = cmp.Or(outcome, done)
		if written.ResourceVersion == "" {
			return nil // A dry run has created nothing.
		}
		return disown(ctx, cluster, written)
	})
	return outcome, err
}

func replaceSpec(ctx context.Context, cluster client.Client, b *v1.Bundle) (*v1.Bundle, Outcome, error) {
	stored := &v1.Bundle{}
	if err := cluster.Get(ctx, client.ObjectKeyFromObject(b), stored); apierrors.IsNotFound(err) {
		stored.Name, stored.Namespace = b.Name, b.Namespace
		next := merge(stored, b)
		return next, Created, cluster.Create(ctx, next)
	} else if err != nil {
		return nil, "", err
	} else if stored.DeletionTimestamp != nil {
		return nil, "", errors.New("it is being deleted; wait until it is gone")
	}
	next := merge(stored, b)
	if sameSpec(stored.Spec, next.Spec) && maps.Equal(stored.Labels, next.Labels) && maps.Equal(stored.Annotations, next.Annotations) {
		return stored, Unchanged, nil
	}
	return next, Configured, cluster.Update(ctx, next)
}

// disown gives up the fields that the command line manages in a Bundle. Otherwise a GitOps tool that takes over could remove none of them.
// The entry itself stays, because the server gives all fields to a new manager if an object has no entry.
func disown(ctx context.Context, cluster client.Client, b *v1.Bundle) error {
	const onlySpec = `{"f:spec":{}}`
	next := b.DeepCopy()
	for i, entry := range next.ManagedFields {
		if entry.Manager == Manager && entry.Operation == metav1.ManagedFieldsOperationUpdate && entry.FieldsV1.GetRawString() != onlySpec {
			next.ManagedFields[i].FieldsV1 = metav1.NewFieldsV1(onlySpec)
			return cluster.Patch(ctx, next, client.MergeFromWithOptions(b, client.MergeFromWithOptimisticLock{}))
		}
	}
	return nil
}

func merge(stored, b *v1.Bundle) *v1.Bundle {
	next := stored.DeepCopy()
	next.Spec = b.Spec
	next.Spec.Suspend = b.Spec.Suspend || stored.Spec.Suspend
	if plan.SpecDigest(b.Spec) != plan.SpecDigest(stored.Spec) {
		// These annotations describe the previous spec.
		delete(next.Annotations, v1.AnnotationSucceededJobs)
		delete(next.Annotations, v1.AnnotationChangeCause)
	}
	next.Labels, next.Annotations = labels.Merge(next.Labels, b.Labels), labels.Merge(next.Annotations, b.Annotations)
	return next
}

func sameSpec(a, b v1.BundleSpec) bool {
	same := plan.SpecDigest(a) == plan.SpecDigest(b)
	a.Resources, b.Resources, a.Outputs, b.Outputs, a.StatusFields, b.StatusFields = nil, nil, nil, nil, nil, nil
	return same && equality.Semantic.DeepEqual(a, b)
}
