package eject

import (
	"cmp"
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"sheaf.dev/sheaf/internal/bundle/inventory"
	"sheaf.dev/sheaf/internal/cli/apply"
	"sheaf.dev/sheaf/internal/cli/pack"
	"sheaf.dev/sheaf/internal/cli/recipe"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// releaseCRDs removes Sheaf's field managers from the CRDs that a Recipe has applied.
// The CRDs stay opted in, since other Bundles may use their kinds.
func (e ejection) releaseCRDs(ctx context.Context) (err error) {
	for _, name := range recipe.OriginOf(e.bundle).CRDs {
		crd := &unstructured.Unstructured{}
		crd.SetGroupVersionKind(apiextv1.SchemeGroupVersion.WithKind("CustomResourceDefinition"))
		failed := e.Get(ctx, client.ObjectKey{Name: name}, crd)
		if failed == nil && crd.GetLabels()[v1.LabelBundleUID] == "" {
			failed = e.release(ctx, crd)
		}
		err = errors.Join(err, client.IgnoreNotFound(failed))
	}
	return err
}

// deleteRoles deletes the roles and bindings that were packed for the Bundle, which have its name.
func (e ejection) deleteRoles(ctx context.Context) error {
	named := client.MatchingFields{"metadata.name": pack.RoleName(e.bundle.Namespace, e.bundle.Name)}
	for _, kind := range []string{"ClusterRoleBinding", "RoleBinding", "ClusterRole", "Role"} {
		var list metav1.PartialObjectMetadataList
		list.SetGroupVersionKind(rbacv1.SchemeGroupVersion.WithKind(kind + "List"))
		err := e.List(ctx, &list, named)
		if apierrors.IsForbidden(err) {
			err = e.List(ctx, &list, named, client.InNamespace(e.bundle.Namespace))
		}
		for i := range list.Items {
			list.Items[i].SetGroupVersionKind(rbacv1.SchemeGroupVersion.WithKind(kind))
			err = cmp.Or(err, e.delete(ctx, &list.Items[i]))
		}
		if apierrors.IsForbidden(err) {
			e.report(kind+" "+named["metadata.name"], "stays if it exists, because you may not delete it")
		} else if err != nil {
			return err
		}
	}
	return nil
}

// deleteAccount deletes the Bundle's roles and, if "sheaf apply" has created it and nothing else uses it, its service account.
func (e ejection) deleteAccount(ctx context.Context) error {
	b, name := e.bundle, e.bundle.Spec.ServiceAccountName
	if name == "" {
		return nil
	}
	if err := e.deleteRoles(ctx); err != nil {
		return err
	}
	var account corev1.ServiceAccount
	var bundles v1.BundleList
	var pods corev1.PodList
	err := e.Get(ctx, client.ObjectKey{Namespace: b.Namespace, Name: name}, &account)
	created := account.Annotations[apply.AnnotationCreated] == "true"
	if created {
		err = errors.Join(e.List(ctx, &bundles, client.InNamespace(b.Namespace)),
			e.List(ctx, &pods, client.InNamespace(b.Namespace), client.MatchingFields{"spec.serviceAccountName": name}))
	}
	shared := len(pods.Items) > 0 || slices.ContainsFunc(bundles.Items, func(other v1.Bundle) bool { return other.UID != b.UID && other.Spec.ServiceAccountName == name }) ||
		inventory.HasObject(b.Status, func(r v1.ResourceStatus) bool { return r.Kind == rbacv1.ServiceAccountKind && r.ObjectName == name })
	switch {
	case err != nil && !apierrors.IsForbidden(err):
		return client.IgnoreNotFound(err)
	case err != nil || !created:
		e.report("ServiceAccount "+name, "stays; delete it if it was only for this Bundle")
	case shared:
		e.report("ServiceAccount "+name, "stays, because it is in use")
	default:
		return e.delete(ctx, &account)
	}
	return nil
}
