package kube

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// MetadataPatch is a merge patch of an object's metadata.
type MetadataPatch struct {
	ResourceVersion string `json:"resourceVersion"`
	// A nil value removes its label or annotation.
	Labels          map[string]*string          `json:"labels,omitempty"`
	Annotations     map[string]*string          `json:"annotations,omitempty"`
	OwnerReferences *[]metav1.OwnerReference    `json:"ownerReferences,omitempty"`
	ManagedFields   []metav1.ManagedFieldsEntry `json:"managedFields,omitempty"`
}

// ApplyTo changes an object as the server would.
func (p MetadataPatch) ApplyTo(obj *unstructured.Unstructured) {
	if p.OwnerReferences != nil {
		obj.SetOwnerReferences(*p.OwnerReferences)
	}
	if p.ManagedFields != nil {
		obj.SetManagedFields(p.ManagedFields)
	}
	for field, changes := range map[string]map[string]*string{"labels": p.Labels, "annotations": p.Annotations} {
		for key, value := range changes {
			unstructured.RemoveNestedField(obj.Object, "metadata", field, key)
			if value != nil {
				_ = unstructured.SetNestedField(obj.Object, *value, "metadata", field, key) // The server has given this metadata.
			}
		}
	}
}
