package inventory

import (
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"sheaf.dev/sheaf/internal/kube"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// Release returns the patch after which the garbage collector does not delete an object with the Bundle.
func Release(b *v1.Bundle, live *unstructured.Unstructured) *kube.MetadataPatch {
	return &kube.MetadataPatch{OwnerReferences: new(OtherOwners(b, live)), Annotations: map[string]*string{v1.AnnotationOwner: new(b.Namespace + "/" + b.Name)}}
}

// Leave is Release for an object that leaves the Bundle. It marks the object, so that people and a later Bundle can find it.
func Leave(b *v1.Bundle, live *unstructured.Unstructured) *kube.MetadataPatch {
	patch := Release(b, live)
	patch.Labels = map[string]*string{v1.LabelRetained: new("true")}
	if instance := b.Annotations[v1.AnnotationInstance]; instance != "" {
		patch.Annotations[v1.AnnotationLeftBy] = &instance
	}
	return patch
}

// Reclaim returns the patch that undoes the marks of Leave, and gives the object the Bundle's UID.
func Reclaim(b *v1.Bundle) *kube.MetadataPatch {
	return &kube.MetadataPatch{
		Labels:      map[string]*string{v1.LabelRetained: nil, v1.LabelBundleUID: new(string(b.UID))},
		Annotations: map[string]*string{v1.AnnotationLeftBy: nil},
	}
}

// IsLeft reports whether an object has the marks of Leave.
func IsLeft(obj *unstructured.Unstructured) bool {
	value, _, _ := unstructured.NestedString(obj.Object, "metadata", "labels", v1.LabelRetained)
	return value == "true"
}

// LeftBy reports whether an object was left behind by a predecessor of b: a Bundle in the same namespace that
// had the same instance or, if b has no instance, the same name.
func LeftBy(b *v1.Bundle, obj *unstructured.Unstructured) bool {
	if !IsLeft(obj) {
		return false
	}
	named, instance := kube.NamedBundle(obj), b.Annotations[v1.AnnotationInstance]
	return named.Namespace == b.Namespace && obj.GetAnnotations()[v1.AnnotationLeftBy] == instance && (instance != "" || named.Name == b.Name)
}

// NoteRetained remembers an object that the Bundle has left behind. After ten of one kind and namespace, an item with no name stands for the rest.
func (inv *Inventory) NoteRetained(r v1.ResourceStatus) {
	const mostOfAKind = 10
	ref := v1.ObjectReference{APIVersion: r.APIVersion, Kind: r.Kind, Namespace: r.Namespace, Name: r.ObjectName}
	alike := slices.DeleteFunc(slices.Clone(inv.Retained), func(other v1.ObjectReference) bool {
		return other.Kind != ref.Kind || other.Namespace != ref.Namespace
	})
	if len(alike) >= mostOfAKind && !slices.Contains(alike, ref) {
		ref.Name = ""
	}
	if !slices.Contains(alike, ref) {
		inv.Retained = append(inv.Retained, ref)
	}
}

// RetainedRecord returns an item of status.retained in the shape of a record.
func RetainedRecord(ref v1.ObjectReference) v1.ResourceStatus {
	return v1.ResourceStatus{APIVersion: ref.APIVersion, Kind: ref.Kind, Namespace: ref.Namespace, ObjectName: ref.Name, DeletionPolicy: v1.DeletionRetain}
}

// RetainedRecords returns the RetainedRecord of each item.
func RetainedRecords(retained []v1.ObjectReference) (records []v1.ResourceStatus) {
	for _, ref := range retained {
		records = append(records, RetainedRecord(ref))
	}
	return records
}

// NotIn returns the retained objects that the Bundle does not declare again.
func (id Identity) NotIn(declared []v1.ResourceStatus, retained []v1.ObjectReference) []v1.ObjectReference {
	if len(retained) == 0 {
		return nil
	}
	known := id.index(declared)
	return slices.DeleteFunc(slices.Clone(retained), func(ref v1.ObjectReference) bool { return known[id.entryKey(RetainedRecord(ref))] != nil })
}
