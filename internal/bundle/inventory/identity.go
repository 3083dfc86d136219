package inventory

import (
	"cmp"
	"iter"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"sheaf.dev/sheaf/internal/bundle/data"
	"sheaf.dev/sheaf/internal/disruption/pdb"
	"sheaf.dev/sheaf/internal/kube"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// Identity tells which records name the same object. The resource's name and the
// API version are not part of an identity, so changing either deletes nothing.
type Identity struct {
	// Namespace is the Bundle's.
	Namespace     string
	ClusterScoped sets.Set[schema.GroupKind]
	// Custom has each custom kind whose CRD is known.
	Custom map[schema.GroupKind]kube.Kind
}

// NewIdentity returns an Identity that knows no kind yet.
func NewIdentity(namespace string) Identity {
	return Identity{namespace, sets.New[schema.GroupKind](), map[schema.GroupKind]kube.Kind{}}
}

// Learn notes the scope and the CRD of a kind. It ignores the zero Kind.
func (id Identity) Learn(kind kube.Kind) {
	if kind.Resource != "" && !kind.Namespaced {
		id.ClusterScoped.Insert(kind.GroupKind())
	}
	if kind.CRD != "" {
		id.Custom[kind.GroupKind()] = kind
	}
}

// Key identifies a record's object.
func (id Identity) Key(r v1.ResourceStatus) kube.Key {
	key := kube.Key{Kind: KindOf(r).GroupKind(), Name: r.ObjectName}
	if !id.ClusterScoped.Has(key.Kind) {
		key.Namespace = cmp.Or(r.Namespace, id.Namespace)
	}
	return key
}

// Class returns the class of a record's object.
func (id Identity) Class(r v1.ResourceStatus) data.Class {
	return data.Of(r, id.Custom[KindOf(r).GroupKind()].Annotations)
}

// WorkloadKey identifies the workload of a PodDisruptionBudget's record.
func (id Identity) WorkloadKey(b v1.BudgetStatus) kube.Key {
	kind, name, _ := strings.Cut(b.Workload, "/")
	return kube.Key{Kind: schema.GroupKind{Group: appsv1.GroupName, Kind: kind}, Namespace: cmp.Or(b.Namespace, id.Namespace), Name: name}
}

// KindOf returns the kind that a record names.
func KindOf(r v1.ResourceStatus) schema.GroupVersionKind {
	return schema.FromAPIVersionAndKind(r.APIVersion, r.Kind)
}

// OfPDB returns a PodDisruptionBudget's record in the shape of a resource's, with no API version.
func OfPDB(b v1.BudgetStatus) v1.ResourceStatus {
	return v1.ResourceStatus{
		Name: b.Resource, APIVersion: pdb.Kind.Group + "/", Kind: pdb.Kind.Kind,
		Namespace: b.Namespace, ObjectName: b.Name, UID: b.UID,
	}
}

// Entries returns the declared and the undeclared records of a status. It may share their memory, so only read it.
func Entries(s v1.BundleStatus) []v1.ResourceStatus {
	return append(slices.Clip(s.Resources), s.Pruning...)
}

// Objects yields every record of a status that names an object, PodDisruptionBudgets included.
func Objects(s v1.BundleStatus) iter.Seq[v1.ResourceStatus] {
	return func(yield func(v1.ResourceStatus) bool) {
		for _, r := range Entries(s) {
			if r.ObjectName != "" && !yield(r) {
				return
			}
		}
		for _, b := range s.DisruptionBudgets {
			if b.Name != "" && !yield(OfPDB(b)) {
				return
			}
		}
	}
}

// HasObject reports whether one of a status's Objects passes a test.
func HasObject(s v1.BundleStatus, test func(v1.ResourceStatus) bool) bool {
	for r := range Objects(s) {
		if test(r) {
			return true
		}
	}
	return false
}
