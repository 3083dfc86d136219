// Package inventory keeps a Bundle's record of what it owns, which is its status.
//
// An object is recorded before it is created, and stays recorded until it is
// gone. So no crash leaves an object that Sheaf does not know to delete.
package inventory

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"sheaf.dev/sheaf/internal/budget"
	"sheaf.dev/sheaf/internal/graph"
	"sheaf.dev/sheaf/internal/verdict"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	"sheaf.dev/sheaf/pkg/store"
)

// Kept is the verdict on an undeclared object whose turn has not come.
var Kept = verdict.Blocked(v1.ReasonDependenciesNotReady, "no longer declared; kept until all that is declared is Ready")

// KindOf returns the kind that a record names.
func KindOf(r v1.ResourceStatus) schema.GroupVersionKind {
	return schema.FromAPIVersionAndKind(r.APIVersion, r.Kind)
}

// OfBudget returns a budget's record in the shape of a resource's, at no version.
func OfBudget(b v1.BudgetStatus) v1.ResourceStatus {
	return v1.ResourceStatus{
		Name: b.Resource, APIVersion: budget.Kind.Group + "/", Kind: budget.Kind.Kind,
		Namespace: b.Namespace, ObjectName: b.Name, UID: b.UID,
	}
}

// Identity tells which records name the same object. A resource's name and an
// API version are no part of that, so changing either deletes nothing.
type Identity struct {
	// Namespace is the Bundle's.
	Namespace     string
	ClusterScoped sets.Set[schema.GroupKind]
}

// Key identifies a record's object.
func (id Identity) Key(r v1.ResourceStatus) store.Key {
	key := store.Key{Kind: KindOf(r).GroupKind(), Name: r.ObjectName}
	if !id.ClusterScoped.Has(key.Kind) {
		key.Namespace = cmp.Or(r.Namespace, id.Namespace)
	}
	return key
}

// Merge carries what the prior status knows into fresh records of the declared
// resources, and returns the rest of it as due for pruning.
func (id Identity) Merge(prior v1.BundleStatus, declared []v1.ResourceStatus) (resources, pruning []v1.ResourceStatus) {
	known := map[store.Key]v1.ResourceStatus{}
	for _, r := range slices.Concat(prior.Pruning, prior.Resources) {
		known[id.Key(r)] = r
	}
	wasPruning := id.keys(prior.Pruning)
	for _, r := range declared {
		if old, ok := known[id.Key(r)]; ok {
			r.UID, r.Tracking = old.UID, old.Tracking
			if !wasPruning.Has(id.Key(r)) {
				r = verdict.Of(old).Into(r)
			}
		}
		resources = append(resources, r)
	}

	listed := id.keys(resources)
	for _, r := range slices.Concat(prior.Pruning, prior.Resources) {
		key := id.Key(r)
		if r.ObjectName == "" || listed.Has(key) {
			continue
		}
		if listed.Insert(key); !wasPruning.Has(key) {
			r = Kept.Into(r)
		}
		pruning = append(pruning, r)
	}
	return resources, pruning
}

// MergeBudgets is Merge for budgets. Those no longer declared come last.
func (id Identity) MergeBudgets(prior, declared []v1.BudgetStatus) []v1.BudgetStatus {
	rest := slices.Clone(prior)
	merged := slices.Clone(declared)
	for i, b := range merged {
		same := func(old v1.BudgetStatus) bool { return old.Name == b.Name && old.Namespace == b.Namespace }
		if at := slices.IndexFunc(rest, same); at >= 0 {
			merged[i], merged[i].Resource = rest[at], b.Resource
			rest = slices.Delete(rest, at, at+1)
		}
	}
	return append(merged, rest...)
}

// Covers reports whether the stored status names every object that next does.
func (id Identity) Covers(stored, next v1.BundleStatus) bool {
	return id.keys(Records(stored)).IsSuperset(id.keys(Records(next)))
}

func (id Identity) keys(records []v1.ResourceStatus) sets.Set[store.Key] {
	keys := make(sets.Set[store.Key], len(records))
	for _, r := range records {
		keys.Insert(id.Key(r))
	}
	return keys
}

// Records returns every record of a status that names an object, budgets included.
func Records(s v1.BundleStatus) []v1.ResourceStatus {
	records := slices.Concat(s.Resources, s.Pruning)
	for _, b := range s.DisruptionBudgets {
		records = append(records, OfBudget(b))
	}
	return slices.DeleteFunc(records, func(r v1.ResourceStatus) bool { return r.ObjectName == "" })
}

// TeardownOrder returns the graph in which each record needs its dependents gone.
func TeardownOrder(records []v1.ResourceStatus) graph.Graph {
	named := map[string][]int{}
	for i, r := range records {
		named[r.Name] = append(named[r.Name], i)
	}
	order := make(graph.Graph, len(records))
	for i, r := range records {
		for _, name := range r.DependsOn {
			for _, need := range named[name] {
				order[need] = append(order[need], i)
			}
		}
	}
	// Records of different generations can reuse names in a circle. It is cut, or nothing on it would go.
	for cycle := order.Cycle(); cycle != nil; cycle = order.Cycle() {
		last := cycle[len(cycle)-1]
		order[last] = slices.DeleteFunc(order[last], func(n int) bool { return n == cycle[0] })
	}
	return order
}
