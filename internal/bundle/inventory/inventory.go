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

	"sheaf.dev/sheaf/internal/bundle/graph"
	"sheaf.dev/sheaf/internal/disruption/pdb"
	"sheaf.dev/sheaf/internal/kube"
	"sheaf.dev/sheaf/internal/status/verdict"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// notYetDue is the verdict on an undeclared object whose turn has not come.
var notYetDue = verdict.Blocked(v1.ReasonDependenciesNotReady, "no longer declared; kept until all that is declared is Ready")

// KindOf returns the kind that a record names.
func KindOf(r v1.ResourceStatus) schema.GroupVersionKind {
	return schema.FromAPIVersionAndKind(r.APIVersion, r.Kind)
}

// OfBudget returns a budget's record in the shape of a resource's, at no version.
func OfBudget(b v1.BudgetStatus) v1.ResourceStatus {
	return v1.ResourceStatus{
		Name: b.Resource, APIVersion: pdb.Kind.Group + "/", Kind: pdb.Kind.Kind,
		Namespace: b.Namespace, ObjectName: b.Name, UID: b.UID,
	}
}

// Workload is how a budget's record names its workload.
func Workload(kind, name string) string { return kind + "/" + name }

// Identity tells which records name the same object. A resource's name and an
// API version are no part of that, so changing either deletes nothing.
type Identity struct {
	// Namespace is the Bundle's.
	Namespace     string
	ClusterScoped sets.Set[schema.GroupKind]
	// CRDs names the CRD of each custom kind.
	CRDs map[schema.GroupKind]string
}

// NewIdentity returns an Identity that has yet to Learn of any kind.
func NewIdentity(namespace string) Identity {
	return Identity{namespace, sets.New[schema.GroupKind](), map[schema.GroupKind]string{}}
}

// Learn notes what the server says of a kind. The zero Kind says nothing.
func (id Identity) Learn(kind kube.Kind) {
	if kind.Resource != "" && !kind.Namespaced {
		id.ClusterScoped.Insert(kind.GroupKind())
	}
	if kind.CRD != "" {
		id.CRDs[kind.GroupKind()] = kind.CRD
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

// Merge carries what the prior status knows into fresh records of the declared
// resources, and returns the rest of what it owns as due for pruning.
func (id Identity) Merge(prior v1.BundleStatus, declared []v1.ResourceStatus) (resources, pruning []v1.ResourceStatus) {
	known := map[claim]v1.ResourceStatus{}
	for _, r := range slices.Concat(prior.Pruning, prior.Resources) {
		known[id.claim(r)] = r
	}
	wasPruning := id.claims(prior.Pruning)
	for _, r := range declared {
		if old, ok := known[id.claim(r)]; ok {
			r.UID, r.Tracking, r.Job = old.UID, old.Tracking, old.Job
			r.Released = old.Released && r.DeletionPolicy == v1.DeletionRetain
			if !wasPruning.Has(id.claim(r)) {
				r.UnreadySince = old.UnreadySince
				r = verdict.Of(old).Into(r)
			}
		}
		resources = append(resources, r)
	}

	listed := id.claims(resources)
	for _, r := range slices.Concat(prior.Pruning, prior.Resources) {
		c := id.claim(r)
		if r.ObjectName == "" || r.External || listed.Has(c) {
			continue
		}
		if listed.Insert(c); !wasPruning.Has(c) {
			r = notYetDue.Into(r)
		}
		// An object that has become a spec.reference is still wanted.
		if listed.Has(claim{c.Key, true}) {
			r.DeletionPolicy = v1.DeletionRetain
		}
		pruning = append(pruning, r)
	}
	id.RetainParents(resources, retained(pruning)...)
	if len(pruning) > 0 {
		id.RetainParents(pruning, resources...)
	}
	return resources, pruning
}

// MergeBudgets is Merge for budgets. Those no longer declared come last.
func (id Identity) MergeBudgets(prior, declared []v1.BudgetStatus) []v1.BudgetStatus {
	rest := slices.Clone(prior)
	merged := slices.Clone(declared)
	for i, b := range merged {
		same := func(old v1.BudgetStatus) bool { return old.Workload == b.Workload && old.Namespace == b.Namespace }
		if at := slices.IndexFunc(rest, same); at >= 0 {
			merged[i], merged[i].Resource = rest[at], b.Resource
			rest = slices.Delete(rest, at, at+1)
		}
	}
	return append(merged, rest...)
}

// Covers reports whether the stored status names every object that next may
// create, and knows of each whether it is to be retained.
func (id Identity) Covers(stored, next v1.BundleStatus) bool {
	retained := map[claim]bool{}
	for _, r := range Records(stored) {
		retained[id.claim(r)] = r.DeletionPolicy == v1.DeletionRetain
	}
	return !slices.ContainsFunc(Records(next), func(r v1.ResourceStatus) bool {
		kept, named := retained[id.claim(r)]
		return !r.External && (!named || kept != (r.DeletionPolicy == v1.DeletionRetain))
	})
}

// claim is an object, and whether it is only read.
type claim struct {
	kube.Key
	external bool
}

func (id Identity) claim(r v1.ResourceStatus) claim { return claim{id.Key(r), r.External} }

func (id Identity) claims(records []v1.ResourceStatus) sets.Set[claim] {
	claims := make(sets.Set[claim], len(records))
	for _, r := range records {
		claims.Insert(id.claim(r))
	}
	return claims
}

// Records returns every record of a status that names an object, budgets included.
func Records(s v1.BundleStatus) []v1.ResourceStatus {
	records := slices.Concat(s.Resources, s.Pruning)
	for _, b := range s.DisruptionBudgets {
		records = append(records, OfBudget(b))
	}
	return slices.DeleteFunc(records, func(r v1.ResourceStatus) bool { return r.ObjectName == "" })
}

// TeardownOrder returns the graph in which each record needs its dependents gone,
// and a Namespace or CRD all that it holds.
func (id Identity) TeardownOrder(records []v1.ResourceStatus) graph.Graph {
	named, keyed := map[string][]int{}, map[kube.Key]int{}
	for i, r := range records {
		named[r.Name], keyed[id.Key(r)] = append(named[r.Name], i), i
	}
	order := make(graph.Graph, len(records))
	for i, r := range records {
		for _, name := range r.DependsOn {
			for _, need := range named[name] {
				order[need] = append(order[need], i)
			}
		}
		for _, key := range id.holdersOf(r) {
			if holder, ok := keyed[key]; ok {
				order[holder] = append(order[holder], i)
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

// Awaits reports whether an undeclared object is to be kept because what was to
// take its place, under the same resource name, is Skipped.
func Awaits(r v1.ResourceStatus, declared []v1.ResourceStatus) bool {
	return slices.ContainsFunc(declared, func(d v1.ResourceStatus) bool { return d.Name == r.Name && d.State == v1.StateSkipped })
}
