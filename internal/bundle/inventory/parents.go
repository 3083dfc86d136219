package inventory

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"sheaf.dev/sheaf/internal/kube"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

var (
	namespaceKind = schema.GroupKind{Kind: "Namespace"}
	crdKind       = schema.GroupKind{Group: "apiextensions.k8s.io", Kind: "CustomResourceDefinition"}
)

// DeletesContents reports whether deleting an object of the kind deletes others, whoever owns them.
func DeletesContents(kind schema.GroupKind) bool { return kind == namespaceKind || kind == crdKind }

// RetainParents retains each Namespace and CRD among the records that contains a retained
// object of theirs, or the object of any record in staying.
func (id Identity) RetainParents(records []v1.ResourceStatus, staying ...v1.ResourceStatus) {
	parents := sets.New[kube.Key]()
	for _, r := range slices.Concat(retained(records), staying) {
		parents.Insert(id.parentsOf(r)...)
	}
	for i, r := range records {
		if !r.External && parents.Has(id.Key(r)) {
			records[i].DeletionPolicy = v1.DeletionRetain
		}
	}
}

// parentsOf returns the keys of an object's Namespace and CRD. One that it lacks has no name.
func (id Identity) parentsOf(r v1.ResourceStatus) []kube.Key {
	key := id.Key(r)
	return []kube.Key{{Kind: namespaceKind, Name: key.Namespace}, {Kind: crdKind, Name: id.CRDs[key.Kind]}}
}

func retained(records []v1.ResourceStatus) (kept []v1.ResourceStatus) {
	for _, r := range records {
		if r.DeletionPolicy == v1.DeletionRetain {
			kept = append(kept, r)
		}
	}
	return kept
}
