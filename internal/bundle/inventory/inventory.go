// Package inventory keeps the record of what a Bundle owns, which is stored in its status.
//
// An object is recorded before it is created, and stays recorded until it is
// gone. So a crash never leaves an object that Sheaf does not know to delete.
package inventory

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"sheaf.dev/sheaf/internal/bundle/graph"
	"sheaf.dev/sheaf/internal/kube"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// Entry is the record of one resource. Different entries may be changed concurrently.
type Entry struct {
	v1.ResourceStatus
	// Forgotten leaves the entry out of the next status.
	Forgotten bool

	// The rest is as it was before the pass.
	succeeded string
	uid       types.UID
	changedIn int64
}

func newEntry(r v1.ResourceStatus) *Entry {
	return &Entry{ResourceStatus: r, succeeded: succeededRun(r), uid: r.UID, changedIn: r.ChangedIn}
}

// PDB is the record of one workload's PodDisruptionBudget.
type PDB struct {
	v1.BudgetStatus
	Forgotten bool
}

// Inventory holds a Bundle's entries during one pass.
type Inventory struct {
	Identity
	// Resources are declared by the spec, and Pruning are no longer declared.
	Resources, Pruning []*Entry
	PDBs               []*PDB
	// Retained are the objects that the Bundle has left behind.
	Retained []v1.ObjectReference
	// MaxPrune and Salt are the status fields of those names.
	MaxPrune *int32
	Salt     string
	// Outputs and Fields are the values of spec.outputs and spec.statusFields.
	Outputs map[string]runtime.RawExtension
	Fields  *runtime.RawExtension

	byName     map[string]*Entry
	byWorkload map[kube.Key]*PDB
}

// Load returns the inventory that a status holds.
func Load(id Identity, s v1.BundleStatus) *Inventory {
	inv := &Inventory{Identity: id, Retained: slices.Clone(s.Retained), MaxPrune: s.MaxPrune, Salt: s.Salt, Outputs: s.Outputs, Fields: s.Fields, byName: map[string]*Entry{}, byWorkload: map[kube.Key]*PDB{}}
	for _, r := range s.Resources {
		inv.byName[r.Name] = newEntry(r)
		inv.Resources = append(inv.Resources, inv.byName[r.Name])
	}
	for _, r := range s.Pruning {
		inv.Pruning = append(inv.Pruning, newEntry(r))
	}
	for _, b := range s.DisruptionBudgets {
		entry := &PDB{BudgetStatus: b}
		inv.PDBs, inv.byWorkload[id.WorkloadKey(b)] = append(inv.PDBs, entry), entry
	}
	// A PodDisruptionBudget is retained with its workload.
	for _, r := range Entries(s) {
		if b := inv.PDBOf(r); b != nil {
			b.DeletionPolicy = r.DeletionPolicy
		}
	}
	return inv
}

// Render returns the status with this inventory in it.
func (inv *Inventory) Render(s v1.BundleStatus) v1.BundleStatus {
	s.Resources, s.Pruning, s.DisruptionBudgets = remembered(inv.Resources), remembered(inv.Pruning), nil
	s.Retained, s.Outputs, s.Fields, s.Rollback.Barrier = slices.Clone(inv.Retained), inv.Outputs, inv.Fields, inv.nextBarrier(s.Rollback.Barrier)
	s.MaxPrune, s.Salt, s.SucceededRuns = inv.MaxPrune, inv.Salt, inv.nextRuns(s.SucceededRuns)
	for _, b := range inv.PDBs {
		if !b.Forgotten {
			s.DisruptionBudgets = append(s.DisruptionBudgets, b.BudgetStatus)
		}
	}
	return s
}

func remembered(entries []*Entry) []v1.ResourceStatus {
	records := slices.Grow([]v1.ResourceStatus(nil), len(entries))
	for _, e := range entries {
		if !e.Forgotten {
			records = append(records, e.ResourceStatus)
		}
	}
	return records
}

// Resource returns the entry of a declared resource.
func (inv *Inventory) Resource(name string) *Entry { return inv.byName[name] }

// PDBOf returns the entry of a workload's PodDisruptionBudget, or nil.
func (inv *Inventory) PDBOf(workload v1.ResourceStatus) *PDB {
	if workload.External {
		return nil
	}
	return inv.byWorkload[inv.Key(workload)]
}

// UnusedPDBs returns the PodDisruptionBudgets whose workloads have left the inventory.
func (inv *Inventory) UnusedPDBs() []*PDB {
	if len(inv.PDBs) == 0 {
		return nil
	}
	used := sets.New[*PDB]()
	for _, r := range inv.Records() {
		used.Insert(inv.PDBOf(r))
	}
	return slices.DeleteFunc(slices.Clone(inv.PDBs), used.Has)
}

// Records returns the records that the next status will hold, without PodDisruptionBudgets.
func (inv *Inventory) Records() []v1.ResourceStatus {
	return remembered(slices.Concat(inv.Resources, inv.Pruning))
}

// DeclaredUIDs returns the UIDs of the objects that the Bundle declares and owns.
func (inv *Inventory) DeclaredUIDs() sets.Set[types.UID] {
	uids := sets.New[types.UID]()
	for _, e := range inv.Resources {
		if !e.External && e.UID != "" {
			uids.Insert(e.UID)
		}
	}
	return uids
}

// ReplacementSkipped reports that the resource which now has an undeclared entry's name is Skipped.
func (inv *Inventory) ReplacementSkipped(e *Entry) bool {
	return inv.byName[e.Name] != nil && inv.byName[e.Name].State == v1.StateSkipped
}

// RemovalOrder returns a graph in which each entry comes after its dependents, and a Namespace or CRD comes after its contents.
func (id Identity) RemovalOrder(entries []*Entry) graph.Graph {
	named, keyed := map[string][]int{}, map[kube.Key]int{}
	for i, e := range entries {
		named[e.Name], keyed[id.Key(e.ResourceStatus)] = append(named[e.Name], i), i
	}
	order := make(graph.Graph, len(entries))
	for i, e := range entries {
		for _, name := range e.DependsOn {
			for _, need := range named[name] {
				order[need] = append(order[need], i)
			}
		}
		for _, key := range id.parentsOf(e.ResourceStatus) {
			if parent, ok := keyed[key]; ok {
				order[parent] = append(order[parent], i)
			}
		}
	}
	// Entries of different generations can reuse names and form a cycle. It is cut, or nothing on it would be removed.
	for cycle := order.Cycle(); cycle != nil; cycle = order.Cycle() {
		last := cycle[len(cycle)-1]
		order[last] = slices.DeleteFunc(order[last], func(n int) bool { return n == cycle[0] })
	}
	return order
}
