package execute

import (
	"context"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"sheaf.dev/sheaf/internal/bundle/plan"
	"sheaf.dev/sheaf/internal/kube"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// kindGone reports that the server confirms that no object of a record's kind can exist.
func (s *survey) kindGone(ctx context.Context, t Target, r v1.ResourceStatus) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return t.Kind.CRD == "" && (r.UID == "" || !kube.Permanent(t.Key.Kind)) && s.kindAbsent(ctx, t.Key.Kind)
}

// kindAbsent reports that the server has no CRD for a kind.
func (s *survey) kindAbsent(ctx context.Context, kind schema.GroupKind) bool {
	if len(s.crds) == 0 {
		// Only the names are listed, because the schemas are large.
		var all metav1.PartialObjectMetadataList
		all.SetGroupVersionKind(crdKind)
		if s.Reader.List(ctx, &all) != nil {
			return false
		}
		for _, crd := range all.Items {
			_, group, _ := strings.Cut(crd.Name, ".")
			s.crds[group] = sets.New(crd.Name).Union(s.crds[group])
		}
	}
	for name := range s.crds[kind.Group] {
		if _, known := s.kinds[name]; !known {
			var crd unstructured.Unstructured
			crd.SetGroupVersionKind(crdKind)
			if client.IgnoreNotFound(s.Reader.Get(ctx, client.ObjectKey{Name: name}, &crd)) != nil {
				return false
			}
			s.kinds[name] = definedKind(&crd)
		}
		if s.kinds[name] == kind {
			return false
		}
	}
	return true
}

// definedKind returns the kind that a CRD defines.
func definedKind(crd *unstructured.Unstructured) (kind schema.GroupKind) {
	kind.Group, _, _ = unstructured.NestedString(crd.Object, "spec", "group")
	kind.Kind, _, _ = unstructured.NestedString(crd.Object, "spec", "names", "kind")
	return kind
}

// labelled reports whether the target may exist with the Bundle's label. Sheaf may have created it, and lost its
// permissions before it stored the UID. If the controller may not list the kind, Sheaf cannot have created the object.
func (s *survey) labelled(ctx context.Context, t Target) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	all := kube.Key{Kind: t.Key.Kind, Namespace: t.Key.Namespace}
	if s.created[all] == nil {
		names := sets.New[string]()
		err := s.each(ctx, t.Kind.GroupVersionKind, func(obj *unstructured.Unstructured) { names.Insert(obj.GetName()) },
			client.InNamespace(all.Namespace), client.MatchingLabels{v1.LabelBundleUID: string(s.Plan.Bundle.UID)})
		if err != nil && !apierrors.IsForbidden(err) && !meta.IsNoMatchError(err) && !apierrors.IsMethodNotSupported(err) {
			s.Requests.WakeAt(s.Requests.Now().Add(plan.UnwatchedRecheck))
			return true
		}
		s.created[all] = names
	}
	return s.created[all].Has(t.Key.Name)
}
