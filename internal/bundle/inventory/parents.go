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

// NamespaceKey identifies a Namespace.
func NamespaceKey(name string) kube.Key { return kube.Key{Kind: namespaceKind, Name: name} }

// DeletesContents reports whether deleting an object of the kind deletes others, whoever owns them.
func DeletesContents(kind schema.GroupKind) bool { return kind == namespaceKind || kind == crdKind }

// Contains reports whether deleting the Namespace or CRD parent deletes a record's object.
func (id Identity) Contains(parent kube.Key, r v1.ResourceStatus) bool {
	return slices.Contains(id.parentsOf(r), parent)
}

// NoteRetained remembers a retained object that leaves the inventory, if a Namespace or CRD could delete it.
func (inv *Inventory) NoteRetained(r v1.ResourceStatus) {
	const mostOfAKind = 10
	key := inv.Key(r)
	if r.DeletionPolicy != v1.DeletionRetain || r.UID == "" || (key.Namespace == "" || key.Namespace == inv.Namespace) && inv.CRDs[key.Kind] == "" {
		return
	}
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

// RetainedRecords returns the objects of status.retained in the shape of records.
func RetainedRecords(retained []v1.ObjectReference) (records []v1.ResourceStatus) {
	for _, ref := range retained {
		records = append(records, v1.ResourceStatus{APIVersion: ref.APIVersion, Kind: ref.Kind, Namespace: ref.Namespace, ObjectName: ref.Name})
	}
	return records
}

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
