package inventory

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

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

// parentsOf returns the keys of an object's Namespace and CRD. If the object has no namespace or no CRD, that key has an empty name.
func (id Identity) parentsOf(r v1.ResourceStatus) []kube.Key {
	key := id.Key(r)
	return []kube.Key{{Kind: namespaceKind, Name: key.Namespace}, {Kind: crdKind, Name: id.Custom[key.Kind].CRD}}
}

// GuardsPods reports whether a kind restricts all pods of its namespace, so that it is needed for as long as they run.
func GuardsPods(kind schema.GroupKind) bool {
	return strings.HasSuffix(kind.Kind, "NetworkPolicy") || kind.Group == "" && (kind.Kind == "ResourceQuota" || kind.Kind == "LimitRange")
}
