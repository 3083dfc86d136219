package kube

import (
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// NamedBundle returns the Bundle that an object's v1.AnnotationOwner names. The name is empty if there is none.
func NamedBundle(obj metav1.Object) (name types.NamespacedName) {
	name.Namespace, name.Name, _ = strings.Cut(obj.GetAnnotations()[v1.AnnotationOwner], "/")
	return name
}

// OwningDeployment returns the reference to the Deployment that owns an object, such as a PodMove, or the zero value.
func OwningDeployment(obj metav1.Object) metav1.OwnerReference {
	for _, owner := range obj.GetOwnerReferences() {
		if owner.Kind == "Deployment" {
			return owner
		}
	}
	return metav1.OwnerReference{}
}
