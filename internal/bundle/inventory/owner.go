package inventory

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"sheaf.dev/sheaf/internal/bundle/drift"
	"sheaf.dev/sheaf/internal/kube"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// Owns reports whether the live object that a record names is the Bundle's. A
// label alone is no proof: copies carry it too.
func Owns(b *v1.Bundle, record v1.ResourceStatus, live *unstructured.Unstructured) bool {
	if controller := metav1.GetControllerOfNoCopy(live); controller != nil {
		return controller.UID == b.UID
	}
	if record.UID == live.GetUID() {
		// A Bundle that is restored under another name or namespace has the original's records.
		named := kube.NamedBundle(live)
		return BundleUID(live) == string(b.UID) || named.Name == "" || named.Name == b.Name && named.Namespace == b.Namespace
	}
	// Sheaf applied it for this Bundle, and stopped before it could record the UID.
	return BundleUID(live) == string(b.UID) && drift.Fields(live) != ""
}

// BundleUID returns the object's v1.LabelBundleUID.
func BundleUID(obj *unstructured.Unstructured) string {
	uid, _, _ := unstructured.NestedString(obj.Object, "metadata", "labels", v1.LabelBundleUID)
	return uid
}

// DescribeOwner says who owns an object, for a message that starts "it exists and".
func DescribeOwner(live *unstructured.Unstructured) string {
	if controller := metav1.GetControllerOfNoCopy(live); controller != nil {
		return fmt.Sprintf("belongs to %s %s", controller.Kind, controller.Name)
	}
	if instance := live.GetAnnotations()[v1.AnnotationLeftBy]; instance != "" {
		return "was left behind by the instance " + instance
	}
	if name := cmp.Or(live.GetAnnotations()[v1.AnnotationOwner], live.GetLabels()[v1.LabelBundle]); name != "" {
		return "is labelled by an earlier or another Bundle, named " + name
	}
	return "was not created by this Bundle"
}

// DescribeDeletion says what an object that is being deleted waits for.
func DescribeDeletion(live *unstructured.Unstructured) string {
	text := fmt.Sprintf("%s %s is being deleted", live.GetKind(), live.GetName())
	switch finalizers := live.GetFinalizers(); {
	case slices.Equal(finalizers, []string{metav1.FinalizerDeleteDependents}):
		text += ", and waits for its pods to go"
	case len(finalizers) > 0:
		text += ", and waits for the finalizers " + strings.Join(finalizers, ", ")
	}
	return text
}

// HasOwnerReference reports whether the object carries an owner reference to the Bundle.
func HasOwnerReference(b *v1.Bundle, obj *unstructured.Unstructured) bool {
	return slices.ContainsFunc(obj.GetOwnerReferences(), func(ref metav1.OwnerReference) bool { return ref.UID == b.UID })
}

// OtherOwners returns the object's owner references, except the one to the Bundle.
func OtherOwners(b *v1.Bundle, obj *unstructured.Unstructured) []metav1.OwnerReference {
	return slices.DeleteFunc(obj.GetOwnerReferences(), func(ref metav1.OwnerReference) bool { return ref.UID == b.UID })
}

// SetOwner makes the Bundle an object's controller. Outside its namespace, where
// the garbage collector would miss the owner and delete the object, and on an
// object to be retained, it leaves an annotation instead.
func SetOwner(b *v1.Bundle, obj *unstructured.Unstructured, retain bool) error {
	if metav1.GetControllerOfNoCopy(obj) != nil {
		return errors.New("metadata.ownerReferences names a controller, and that must be the Bundle; remove it")
	}
	if retain || obj.GetNamespace() != b.Namespace {
		return unstructured.SetNestedField(obj.Object, b.Namespace+"/"+b.Name, "metadata", "annotations", v1.AnnotationOwner)
	}
	owner := metav1.NewControllerRef(b, v1.BundleKind)
	owner.BlockOwnerDeletion = nil // It needs rights on the Bundle that a writer may lack.
	obj.SetOwnerReferences(append(obj.GetOwnerReferences(), *owner))
	return nil
}

// MarkerName is the name of the ConfigMap that stands in for the owner references that objects outside the Bundle's namespace cannot have.
func MarkerName(b *v1.Bundle) string { return "sheaf-" + string(b.UID) }
