package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"sheaf.dev/sheaf/internal/bundle/inventory"
	"sheaf.dev/sheaf/internal/kube"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// managedBy returns the Bundle that manages the subject or one of its controllers. A Bundle, a template or an instance is its own subject.
func (s subject) managedBy(ctx context.Context) (subject, error) {
	if !s.isInstance() {
		return s, nil
	}
	obj := s.object()
	if err := s.cluster.Get(ctx, s.key, obj); err != nil || slices.Contains(obj.GetFinalizers(), v1.Finalizer) {
		return s, err
	}
	isInstance, known := s.isOfTemplate(ctx)
	for depth := 0; depth < inventory.MaxDepth && !isInstance; depth++ {
		name, owner := kube.NamedBundle(obj), metav1.GetControllerOf(obj)
		if owner != nil && owner.APIVersion == v1.GroupVersion.String() && owner.Kind == v1.BundleKind.Kind {
			name = client.ObjectKey{Namespace: obj.GetNamespace(), Name: owner.Name}
		}
		if name.Name != "" {
			return subject{s.cluster, v1.BundleKind, name}, nil
		} else if owner == nil {
			break
		}
		next := subject{s.cluster, schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind), client.ObjectKey{Namespace: cmp.Or(obj.GetNamespace(), s.key.Namespace), Name: owner.Name}}
		if obj = next.object(); s.cluster.Get(ctx, next.key, obj) != nil {
			return s, fmt.Errorf("%s %s belongs to %s %s, which you cannot read", s.kind.Kind, s.key.Name, owner.Kind, owner.Name)
		}
	}
	if known && !isInstance {
		return s, fmt.Errorf("no Bundle manages %s %s", s.kind.Kind, s.key.Name)
	}
	return s, nil
}

// isOfTemplate reports whether a template has generated the CRD of the subject's kind. known is false if the user may not read the CRD.
func (s subject) isOfTemplate(ctx context.Context) (is, known bool) {
	mapping, err := s.cluster.RESTMapper().RESTMapping(s.kind.GroupKind())
	if err != nil || kube.BuiltinGroup(s.kind.Group) {
		return false, true
	}
	crd := annotated(mapping.Resource.GroupResource().String(), nil)
	err = s.cluster.Get(ctx, client.ObjectKeyFromObject(crd), crd)
	return crd.Annotations[v1.AnnotationTemplate] != "", !apierrors.IsForbidden(err)
}
