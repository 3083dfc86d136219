package diff

import (
	"context"

	appsv1 "k8s.io/api/apps/v1"
	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"sheaf.dev/sheaf/internal/kube"
	"sheaf.dev/sheaf/internal/status/verdict"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	"sheaf.dev/sheaf/pkg/watch"
)

type resolved struct {
	// kind is at the preferred version if the one asked for is not served, and has no Resource if none is.
	kind   kube.Kind
	barred verdict.Verdict
}

// resolve looks a kind up by discovery. A user who may not read CRDs gets a
// preview that takes the kind as opted in.
func (p *preview) resolve(ctx context.Context, gvk schema.GroupVersionKind) error {
	if _, done := p.kinds[gvk]; done {
		return nil
	}
	var found resolved
	mapping, err := p.cluster.RESTMapper().RESTMapping(gvk.GroupKind(), gvk.Version)
	if meta.IsNoMatchError(err) {
		found.barred = verdict.Blocked(v1.ReasonKindNotFound, "the server does not serve %s in %s yet", gvk.Kind, gvk.GroupVersion())
		mapping, err = p.cluster.RESTMapper().RESTMapping(gvk.GroupKind())
	}
	if p.kinds[gvk] = found; err != nil {
		if meta.IsNoMatchError(err) {
			return nil
		}
		return err
	}

	found.kind = kube.Kind{GroupVersionKind: mapping.GroupVersionKind, Resource: mapping.Resource.Resource, Namespaced: mapping.Scope.Name() == meta.RESTScopeNameNamespace}
	if gvk.Group == appsv1.GroupName || gvk.GroupKind().String() == "ReplicationController" {
		found.kind.Replicas = []string{"spec", "replicas"}
	}
	if !kube.BuiltinGroup(gvk.Group) {
		var crd apiextv1.CustomResourceDefinition
		found.kind.CRD = mapping.Resource.GroupResource().String()
		if err := p.cluster.Get(ctx, client.ObjectKey{Name: found.kind.CRD}, &crd); err == nil {
			kind, _ := watch.KindOf(&crd, mapping.GroupVersionKind.Version)
			if found.kind = kube.Kind(kind); !kube.OptedIn(crd.Name, crd.Annotations) {
				found.barred = verdict.Blocked(v1.ReasonKindNotEnabled, "its kind is not opted in; run: sheaf enable %s", crd.Name)
			}
		} else if !apierrors.IsForbidden(err) && !apierrors.IsNotFound(err) {
			return err
		}
	}
	p.kinds[gvk] = found
	p.identity.Learn(found.kind)
	return nil
}
