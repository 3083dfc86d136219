package watch

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apiextensions "k8s.io/apiextensions-apiserver/pkg/client/clientset/clientset/typed/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/version"
	apiwatch "k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"

	"sheaf.dev/sheaf/internal/kube"
	"sheaf.dev/sheaf/internal/kube/paged"
)

type crd = apiextv1.CustomResourceDefinition

const (
	byKind = "kind"
	// crdPageSize bounds how many schemas are in memory at once.
	crdPageSize = 20
)

// newCRDInformer sends on connected, unless that would block, each time that its watch starts.
func newCRDInformer(client apiextensions.CustomResourceDefinitionInterface, connected chan<- struct{}) cache.TypedSharedIndexInformer[*crd] {
	source := &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, o metav1.ListOptions) (runtime.Object, error) {
			return client.List(ctx, o)
		},
		WatchFuncWithContext: func(ctx context.Context, o metav1.ListOptions) (apiwatch.Interface, error) {
			w, err := client.Watch(ctx, o)
			if err == nil {
				select {
				case connected <- struct{}{}:
				default:
				}
			}
			return w, err
		},
	}
	lw := plainListWatch{paged.Lister(source, crdPageSize, func(item runtime.Object) { trimCRD(item.(*crd)) })}
	informer := cache.NewSharedIndexInformer(lw, &crd{}, 0, cache.Indexers{
		byKind: func(obj any) ([]string, error) { return []string{groupKind(obj.(*crd)).String()}, nil },
	})
	// This fails only on an informer that has started.
	_ = informer.SetTransform(func(obj any) (any, error) {
		if c, ok := obj.(*crd); ok {
			trimCRD(c)
		}
		return obj, nil
	})
	return cache.NewTypedSharedIndexInformer[*crd](informer)
}

// trimCRD drops what is large. Of each schema it keeps only the fields of the status that Kind needs.
func trimCRD(c *crd) {
	c.ManagedFields, c.Spec.Conversion = nil, nil
	delete(c.Annotations, corev1.LastAppliedConfigAnnotation)
	for i := range c.Spec.Versions {
		v := &c.Spec.Versions[i]
		root := ptr.Deref(ptr.Deref(v.Schema, apiextv1.CustomResourceValidation{}).OpenAPIV3Schema, apiextv1.JSONSchemaProps{})
		fields, kept := root.Properties["status"].Properties, map[string]apiextv1.JSONSchemaProps{}
		hasSubresource := v.Subresources != nil && v.Subresources.Status != nil
		if fields["conditions"].Type == "array" || hasSubresource && (c.Spec.PreserveUnknownFields || allows(&root, "status", "conditions")) {
			kept["conditions"] = apiextv1.JSONSchemaProps{Type: "array"}
		}
		if fields["ready"].Type == "boolean" || slices.ContainsFunc(kube.StateFields, func(name string) bool { return fields[name].Type == "string" }) {
			kept["state"] = apiextv1.JSONSchemaProps{Type: "string"}
		}
		v.Schema, v.AdditionalPrinterColumns = nil, nil
		if len(kept) > 0 {
			v.Schema = &apiextv1.CustomResourceValidation{OpenAPIV3Schema: &apiextv1.JSONSchemaProps{Properties: map[string]apiextv1.JSONSchemaProps{"status": {Properties: kept}}}}
		}
	}
}

// allows reports whether a schema lets an object hold the field at path.
func allows(s *apiextv1.JSONSchemaProps, path ...string) bool {
	if s == nil || len(path) == 0 {
		return s != nil
	}
	if field, ok := s.Properties[path[0]]; ok {
		return allows(&field, path[1:]...)
	}
	return ptr.Deref(s.XPreserveUnknownFields, false)
}

func groupKind(c *crd) schema.GroupKind {
	return schema.GroupKind{Group: c.Spec.Group, Kind: c.Spec.Names.Kind}
}

func crdHandler(changed func(schema.GroupKind)) cache.TypedResourceEventHandler[*crd] {
	handle := func(c *crd) {
		if c != nil {
			changed(groupKind(c))
		}
	}
	return cache.TypedResourceEventHandlerFuncs[*crd]{
		AddFunc:    handle,
		DeleteFunc: func(deleted cache.DeletedObject[*crd]) { handle(deleted.OptionalObj) },
		UpdateFunc: func(a, b *crd) {
			if groupKind(a) != groupKind(b) {
				handle(a)
			}
			// A relist delivers every CRD again.
			if a.UID != b.UID || a.Generation != b.Generation || usable(a) != usable(b) || !maps.Equal(a.Annotations, b.Annotations) {
				handle(b)
			}
		},
	}
}

func usable(c *crd) bool {
	return c.DeletionTimestamp == nil &&
		apihelpers.IsCRDConditionTrue(c, apiextv1.Established) && apihelpers.IsCRDConditionTrue(c, apiextv1.NamesAccepted)
}

// crdFor returns the CRD of a kind, or nil. Several may claim one kind; the server accepts one.
func (m *Manager) crdFor(gk schema.GroupKind) *crd {
	claims, _ := m.catalog.crds.GetTypedIndexer().ByTypedIndex(byKind, gk.String()) // The index exists.
	var best *crd
	for _, c := range claims {
		if best == nil || usable(c) || !usable(best) && c.Name < best.Name {
			best = c
		}
	}
	return best
}

// KindOf describes a CRD's kind as Resolve does, whether or not it is opted in.
// An empty version is the preferred one.
func KindOf(c *apiextv1.CustomResourceDefinition, version string) (Kind, error) {
	c = c.DeepCopy()
	trimCRD(c)
	return customKind(c, groupKind(c).WithVersion(version))
}

func customKind(c *crd, gvk schema.GroupVersionKind) (Kind, error) {
	kind := Kind{
		GroupVersionKind: gvk,
		Resource:         c.Spec.Names.Plural,
		Namespaced:       c.Spec.Scope == apiextv1.NamespaceScoped,
		CRD:              c.Name,
		Generation:       c.Generation,
		Annotations:      c.Annotations,
		UID:              c.UID,
	}
	switch {
	case c.DeletionTimestamp != nil:
		return kind, kindErrorf(ErrKindNotFound, "CustomResourceDefinition %s is being deleted", c.Name)
	case !usable(c):
		return kind, kindErrorf(ErrKindNotServed, "CustomResourceDefinition %s is not Established and NamesAccepted", c.Name)
	}

	served := slices.DeleteFunc(slices.Clone(c.Spec.Versions), func(v apiextv1.CustomResourceDefinitionVersion) bool { return !v.Served })
	// The storage version is preferred, since reading it needs no conversion.
	slices.SortFunc(served, func(a, b apiextv1.CustomResourceDefinitionVersion) int {
		switch {
		case a.Storage:
			return -1
		case b.Storage:
			return 1
		}
		return version.CompareKubeAwareVersionStrings(b.Name, a.Name)
	})
	var names []string
	for _, v := range served {
		if gvk.Version == "" || gvk.Version == v.Name {
			kind.Version = v.Name
			if v.Schema != nil {
				kind.HasConditions, kind.HasState = allows(v.Schema.OpenAPIV3Schema, "status", "conditions"), allows(v.Schema.OpenAPIV3Schema, "status", "state")
			}
			if v.Deprecated {
				kind.Deprecation = cmp.Or(ptr.Deref(v.DeprecationWarning, ""), fmt.Sprintf("%s %s is deprecated", kind.GroupVersion(), kind.Kind))
			}
			if v.Subresources != nil && v.Subresources.Scale != nil {
				kind.Replicas = strings.Split(v.Subresources.Scale.SpecReplicasPath, ".")[1:]
			}
			return kind, nil
		}
		names = append(names, v.Name)
	}
	return kind, kindErrorf(ErrKindNotServed, "CustomResourceDefinition %s does not serve version %q; it serves [%s]", c.Name, gvk.Version, strings.Join(names, ", "))
}
