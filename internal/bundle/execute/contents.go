package execute

import (
	"cmp"
	"context"
	"fmt"

	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"sheaf.dev/sheaf/internal/bundle/inventory"
	"sheaf.dev/sheaf/internal/bundle/plan"
	"sheaf.dev/sheaf/internal/kube"
	"sheaf.dev/sheaf/internal/kube/paged"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	"sheaf.dev/sheaf/pkg/watch"
)

// contents describes something in a Namespace or CRD that must not be deleted with it, or returns "".
func (s *survey) contents(ctx context.Context, parent kube.Key, live *unstructured.Unstructured) (user string, err error) {
	b, id := s.Plan.Bundle, s.Kinds.Identity
	if parent == inventory.NamespaceKey(b.Namespace) || parent.Name == "bundles."+v1.GroupVersion.Group {
		return "it holds this Bundle", nil
	}
	id.Custom = map[schema.GroupKind]kube.Kind{definedKind(live): {CRD: parent.Name}}
	for _, r := range s.staying {
		if id.Contains(parent, r) {
			return fmt.Sprintf("it holds %s %s, which this Bundle still has", r.Kind, r.ObjectName), nil
		}
	}
	for _, r := range s.retained() {
		if id.Contains(parent, r) && !inventory.GuardsPods(inventory.KindOf(r).GroupKind()) && s.mayExist(ctx, r) {
			return fmt.Sprintf("it holds %s %s, which this Bundle has retained", r.Kind, cmp.Or(r.ObjectName, "objects")), nil
		}
	}
	user, err = s.otherBundle(ctx, parent, id)
	if user != "" || err != nil {
		return user, err
	}
	// No status names an object whose Bundle is gone, but the object keeps its labels.
	kinds, scope := []schema.GroupVersionKind{claimKind, secretKind}, parent.Name
	if parent != inventory.NamespaceKey(parent.Name) {
		kinds, scope = nil, metav1.NamespaceAll
		if kind, err := watch.KindOf(readCRD(live), ""); err == nil {
			kinds = append(kinds, kind.GroupVersionKind)
		}
	}
	for _, kind := range kinds {
		err := s.eachMetadata(ctx, kind, func(obj metav1.Object) {
			named := kube.NamedBundle(obj)
			if named.Name != "" && obj.GetDeletionTimestamp() == nil && (kind == claimKind || obj.GetLabels()[v1.LabelRetained] != "") {
				user = fmt.Sprintf("it holds %s %s, which Bundle %s has retained", kind.Kind, obj.GetName(), named)
			}
		}, client.InNamespace(scope), client.HasLabels{v1.LabelBundleUID})
		if user != "" || err != nil {
			return user, err
		}
	}
	return "", nil
}

func readCRD(live *unstructured.Unstructured) *apiextv1.CustomResourceDefinition {
	var crd apiextv1.CustomResourceDefinition
	_ = runtime.DefaultUnstructuredConverter.FromUnstructured(live.Object, &crd) // The server has given it.
	return &crd
}

// otherBundle describes another Bundle that would lose something with an object, or returns "". It skips the Bundles that the controller may not list.
func (s *survey) otherBundle(ctx context.Context, object kube.Key, id inventory.Identity) (user string, err error) {
	// If a Namespace holds anything of another Bundle, it is most often that Bundle itself. Finding it there saves listing all Bundles.
	if object == inventory.NamespaceKey(object.Name) {
		user, _ = s.bundleIn(ctx, object, id, object.Name) // The next request meets the same error.
	}
	if user == "" {
		user, err = s.bundleIn(ctx, object, id, metav1.NamespaceAll)
	}
	if apierrors.IsForbidden(err) {
		user, err = s.bundleIn(ctx, object, id, s.Plan.Bundle.Namespace)
	}
	return user, unlessForbidden(err)
}

// bundleIn is otherBundle for the Bundles of one namespace.
func (s *survey) bundleIn(ctx context.Context, parent kube.Key, id inventory.Identity, namespace string) (user string, err error) {
	err = paged.Each(ctx, s.Reader, &v1.BundleList{}, pageSize, func(other *v1.Bundle) {
		if user == "" && other.UID != s.Plan.Bundle.UID {
			user = plan.BundleIn(parent, other, id)
		}
	}, client.InNamespace(namespace))
	return user, err
}

// mayExist is false only if the server says that a record's object is absent.
func (s *survey) mayExist(ctx context.Context, r v1.ResourceStatus) bool {
	t := s.Kinds.LocateAnyVersion(r)
	switch {
	case t.Kind.Resource == "":
		return !s.kindAbsent(ctx, t.Key.Kind) || kube.Permanent(t.Key.Kind)
	case r.ObjectName == "":
		return true
	}
	found := s.read(ctx, t)
	return found.Live != nil || !found.Failure.IsZero()
}
