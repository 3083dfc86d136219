package diff

import (
	"context"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"sheaf.dev/sheaf/internal/kube"
	"sheaf.dev/sheaf/pkg/watch"
)

// resolve answers as watch.Manager.Resolve does, but by discovery, since the user
// may not be allowed to read CRDs. For such a user, a kind counts as opted in.
func (d *dryRun) resolve(ctx context.Context, gvk schema.GroupVersionKind) (watch.Kind, error) {
	if crd := d.definition(gvk.GroupKind()); crd != nil && kube.OptedIn(crd.Name, crd.Annotations) && gvk.Version != "" {
		return watch.KindOf(crd, gvk.Version)
	}
	mapping, err := d.reader.RESTMapper().RESTMapping(gvk.GroupKind(), gvk.Version)
	if meta.IsNoMatchError(err) && gvk.Version != "" {
		if kind, _ := d.resolve(ctx, gvk.GroupKind().WithVersion("")); kind.Resource != "" {
			return kind, fmt.Errorf("%w: the server serves %s in %s, not in %s", watch.ErrKindNotServed, gvk.Kind, kind.GroupVersion(), gvk.GroupVersion())
		}
	}
	if meta.IsNoMatchError(err) || err != nil && d.FromExtensionServer(gvk) {
		return watch.Kind{}, fmt.Errorf("%w: the server does not serve %s in %s", watch.ErrKindNotFound, gvk.Kind, gvk.GroupVersion())
	} else if err != nil {
		d.fail(err)
		return watch.Kind{}, err
	}

	kind := watch.Kind{GroupVersionKind: mapping.GroupVersionKind, Resource: mapping.Resource.Resource, Namespaced: mapping.Scope.Name() == meta.RESTScopeNameNamespace}
	if gvk.Group == appsv1.GroupName || gvk.GroupKind().String() == "ReplicationController" {
		kind.Replicas = []string{"spec", "replicas"}
	}
	if kube.BuiltinGroup(gvk.Group) {
		return kind, nil
	}
	var crd apiextv1.CustomResourceDefinition
	kind.CRD = mapping.Resource.GroupResource().String()
	if err := d.reader.Get(ctx, client.ObjectKey{Name: kind.CRD}, &crd); apierrors.IsNotFound(err) {
		return watch.Kind{}, fmt.Errorf("%w: no CustomResourceDefinition defines %s", watch.ErrKindNotFound, gvk.GroupKind())
	} else if err != nil {
		if !apierrors.IsForbidden(err) {
			d.fail(err)
		}
		return kind, nil
	}
	kind, err = watch.KindOf(&crd, kind.Version)
	if err == nil && !kube.OptedIn(crd.Name, crd.Annotations) {
		err = fmt.Errorf("%w: CustomResourceDefinition %s is not opted in", watch.ErrKindNotEnabled, crd.Name)
	}
	return kind, err
}
