package inventory

import (
	"cmp"
	"path"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"sheaf.dev/sheaf/internal/kube"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// DataPolicy returns the default deletion policy of a Bundle's data: that of its spec, or else the one inherited from its parent. It may be empty.
func DataPolicy(b *v1.Bundle) v1.DeletionPolicy {
	return cmp.Or(b.Spec.DeletionPolicy, InheritedPolicy(b))
}

// InheritedPolicy returns the policy that a parent has passed to a child. It ends when the child is orphaned.
func InheritedPolicy(child metav1.Object) v1.DeletionPolicy {
	policy := child.GetAnnotations()[v1.AnnotationDeletionPolicy]
	if policy == "" || metav1.GetControllerOfNoCopy(child) == nil && kube.NamedBundle(child).Name == "" {
		return ""
	}
	return v1.DeletionPolicy(policy)
}

// PassesDelete reports whether a Bundle makes Delete the default of the child that a record names.
func PassesDelete(b *v1.Bundle, child v1.ResourceStatus) bool {
	return DataPolicy(b) == v1.DeletionDelete && child.DeletionPolicy != v1.DeletionRetain
}

// WithdrawDelete returns the patch that removes a child's inherited Delete policy if the Bundle no longer passes it on, or nil.
func WithdrawDelete(b *v1.Bundle, child v1.ResourceStatus, live metav1.Object) *kube.MetadataPatch {
	if PassesDelete(b, child) || live.GetAnnotations()[v1.AnnotationDeletionPolicy] == "" {
		return nil
	}
	return &kube.MetadataPatch{Annotations: map[string]*string{v1.AnnotationDeletionPolicy: nil}}
}

// MaxDepth is how deep children can nest.
const MaxDepth = 10

// Lineage returns a Bundle's ancestors and the Bundle itself, as v1.AnnotationAncestors has them.
func Lineage(b *v1.Bundle) []string {
	return append(strings.Fields(b.Annotations[v1.AnnotationAncestors]), path.Join(b.Namespace, b.Name, b.Annotations[v1.AnnotationInstance]))
}

// IsInLineage reports whether child, which is a Bundle or an instance, is b, the instance of b, or an ancestor of them.
func IsInLineage(b *v1.Bundle, child kube.Key) bool {
	return slices.ContainsFunc(Lineage(b), func(entry string) bool {
		namespace, rest, _ := strings.Cut(entry, "/")
		name, instance, _ := strings.Cut(rest, "/")
		return namespace == child.Namespace && (child.Kind == v1.BundleKind.GroupKind() && name == child.Name || instance == InstanceID(child.Kind, child.Name))
	})
}

// InstanceID is the value of v1.AnnotationInstance for an instance of a kind.
func InstanceID(kind schema.GroupKind, name string) string { return kind.String() + "/" + name }
