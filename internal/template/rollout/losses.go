package rollout

import (
	"cmp"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"sheaf.dev/sheaf/internal/bundle/inventory"
	"sheaf.dev/sheaf/internal/bundle/plan"
	"sheaf.dev/sheaf/internal/kube"
	"sheaf.dev/sheaf/internal/template/expand"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// Inventories returns a stored Bundle, or an empty one. Its records know what only the cluster
// shows: the annotations of a custom kind, and the claims that an object owns.
type Inventories func(bundle types.NamespacedName) *v1.Bundle

// object is an object of a spec, or of a Bundle that the spec nests.
type object struct {
	*plan.Resource
	key    kube.Key
	bundle types.NamespacedName
	// hasPolicy says that a deletionPolicy is written for it.
	hasPolicy bool
}

func objectsOf(name types.NamespacedName, spec v1.BundleSpec, inherited v1.DeletionPolicy) (objects []object) {
	spec.DeletionPolicy = cmp.Or(spec.DeletionPolicy, inherited)
	id := inventory.Identity{Namespace: name.Namespace}
	for _, r := range plan.Compile(&v1.Bundle{ObjectMeta: metav1.ObjectMeta{Namespace: name.Namespace, Name: name.Name}, Spec: spec}).Resources {
		o := object{r, id.Key(r.Record()), name, r.DeletionPolicy != "" || spec.DeletionPolicy != ""}
		objects = append(objects, o)
		if nested, ok := r.NestedSpec(); ok {
			objects = append(objects, objectsOf(types.NamespacedName{Namespace: o.key.Namespace, Name: o.key.Name}, nested, cmp.Or(spec.DeletionPolicy, r.DeletionPolicy))...)
		}
	}
	return objects
}

// taken returns the objects that before declares, and that after neither declares nor reads.
func taken(before, after []object) []object {
	kept := sets.New[kube.Key]()
	for _, o := range after {
		kept.Insert(o.key)
	}
	return slices.DeleteFunc(slices.Clone(before), func(o object) bool { return o.External() || kept.Has(o.key) })
}

// record returns the object's entry in its Bundle's inventory. If there is none, it builds one from the spec.
func (stored Inventories) record(o object) v1.ResourceStatus {
	id, records := inventory.Identity{Namespace: o.bundle.Namespace}, stored(o.bundle).Status.Resources
	if at := slices.IndexFunc(records, func(r v1.ResourceStatus) bool { return !r.External && id.Key(r) == o.key }); at >= 0 {
		return records[at]
	}
	return o.Record()
}

// keepsData reports whether a record's object holds data, or is an instance that would leave data behind.
func (stored Inventories) keepsData(r v1.ResourceStatus, namespace string, depth int) bool {
	kind := inventory.KindOf(r).GroupKind()
	if r.HoldsData || r.External || kube.BuiltinGroup(kind.Group) || depth > inventory.MaxDepth {
		return r.HoldsData
	}
	_, child, _ := expand.FindBundle(kind, expand.Instance{Name: r.ObjectName}, func(name string) (*v1.Bundle, error) {
		return stored(types.NamespacedName{Namespace: cmp.Or(r.Namespace, namespace), Name: name}), nil
	})
	return expand.IsBundleOf(child, kind, r.ObjectName) && inventory.DataPolicy(child) == "" &&
		slices.ContainsFunc(child.Status.Resources, func(inner v1.ResourceStatus) bool {
			return inner.DeletionPolicy != v1.DeletionDelete && stored.keepsData(inner, child.Namespace, depth+1)
		})
}

// checkData returns an error if next drops an object that holds data and has no
// deletionPolicy in given. The instance would then start with an empty object.
func (stored Inventories) checkData(in Instance, given, next v1.BundleSpec) error {
	const advice = "if that is intended, first roll out a revision that gives resource %q a deletionPolicy"
	before, after := objectsOf(in.BundleKey(), given, in.DataPolicy), objectsOf(in.BundleKey(), next, in.DataPolicy)
	for _, o := range taken(before, after) {
		if !o.hasPolicy && stored.keepsData(stored.record(o), o.bundle.Namespace, 0) {
			return fmt.Errorf("it would lose %s %s, which holds data; "+advice, o.Kind.Kind, o.ObjectName, o.Name)
		}
	}
	claims := sets.New[kube.Key]()
	for _, o := range after {
		claims.Insert(o.TemplatedClaims()...)
	}
	for _, o := range before {
		if lost := slices.DeleteFunc(o.TemplatedClaims(), claims.Has); len(lost) > 0 && !o.hasPolicy {
			return fmt.Errorf("it would lose the claims %s of StatefulSet %s; "+advice, lost[0].Name, o.ObjectName, o.Name)
		}
	}
	return nil
}

// Lost names the objects that a change would prune from an instance.
func (stored Inventories) Lost(in Instance, e Effect) (names []string) {
	for _, o := range taken(objectsOf(in.BundleKey(), e.Before, in.DataPolicy), objectsOf(in.BundleKey(), e.After, in.DataPolicy)) {
		if stored.record(o).DeletionPolicy != v1.DeletionRetain {
			names = append(names, o.Kind.Kind+" "+o.ObjectName)
		}
	}
	return names
}
