package execute

import (
	"cmp"
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"sheaf.dev/sheaf/internal/bundle/inventory"
	"sheaf.dev/sheaf/internal/bundle/plan"
	"sheaf.dev/sheaf/internal/kube"
	"sheaf.dev/sheaf/internal/kube/paged"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// contents describes something in a Namespace or CRD that must not be deleted with it, or returns "".
func (s *survey) contents(ctx context.Context, parent kube.Key, live *unstructured.Unstructured) (user string, err error) {
	b, id := s.Plan.Bundle, s.Kinds.Identity
	if parent == inventory.NamespaceKey(b.Namespace) || parent.Name == "bundles."+v1.GroupVersion.Group {
		return "it holds this Bundle", nil
	}
	id.CRDs = map[schema.GroupKind]string{definedKind(live): parent.Name}
	for _, r := range inventory.RetainedRecords(s.Inventory.Retained) {
		if id.Contains(parent, r) && s.mayExist(ctx, r) {
			return fmt.Sprintf("it holds %s %s, which this Bundle has retained", r.Kind, cmp.Or(r.ObjectName, "objects")), nil
		}
	}
	// A Namespace most often holds a Bundle of its own, which saves reading all the others.
	if parent == inventory.NamespaceKey(parent.Name) {
		user, _ = s.bundleIn(ctx, parent, id, parent.Name) // The next request meets the same error.
	}
	if user == "" {
		user, err = s.bundleIn(ctx, parent, id, metav1.NamespaceAll)
	}
	if apierrors.IsForbidden(err) {
		user, err = s.bundleIn(ctx, parent, id, b.Namespace)
	}
	if user == "" && (err == nil || apierrors.IsForbidden(err)) && parent == inventory.NamespaceKey(parent.Name) {
		// No status names a claim whose Bundle is gone, but the claim keeps its label.
		err = s.each(ctx, claimKind, func(claim *unstructured.Unstructured) {
			if inventory.NamedBundle(claim).Name != "" && claim.GetDeletionTimestamp() == nil {
				user = fmt.Sprintf("it holds PersistentVolumeClaim %s, which Bundle %s has retained", claim.GetName(), inventory.NamedBundle(claim))
			}
		}, client.InNamespace(parent.Name), client.HasLabels{v1.LabelBundleUID})
	}
	if apierrors.IsForbidden(err) {
		err = nil
	}
	return user, err
}

// bundleIn describes the first other Bundle of a namespace that has something in a Namespace or CRD, or returns "".
func (s *survey) bundleIn(ctx context.Context, parent kube.Key, id inventory.Identity, namespace string) (string, error) {
	for page, err := range paged.List(ctx, s.Reader, &v1.BundleList{}, pageSize, client.InNamespace(namespace)) {
		if err != nil {
			return "", err
		}
		for _, other := range page.Items {
			if user := plan.BundleIn(parent, &other, id); user != "" && other.UID != s.Plan.Bundle.UID {
				return user, nil
			}
		}
	}
	return "", nil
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
