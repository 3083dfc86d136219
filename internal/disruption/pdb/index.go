package pdb

import (
	"cmp"
	"maps"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
)

// mostFollowed limits the workloads whose own neighbours near looks up. With more, returning the whole namespace is less work.
const mostFollowed = 32

// ID names a PDB or a workload in its namespace.
type ID struct {
	Kind schema.GroupKind
	Name string
}

// Index holds the PDBs and the managed workloads of one namespace. It finds those that can affect each other
// without scanning them all, and parses each selector once. It is not safe for concurrent use.
type Index struct {
	members map[ID]*member
	// byPodLabel indexes the members by each label of their pods, and bySelector by their anchor.
	byPodLabel, bySelector postings
}

// label is a key and its value. The zero label stands for a selector that requires none.
type label struct{ key, value string }

type postings map[label]sets.Set[*member]

// member is a workload or a PDB. Two meet if the selector of one matches the pods of the other.
type member struct {
	id  ID
	uid types.UID
	selection
	pods labels.Set
	// anchor is one of the labels that the selector requires.
	anchor label
	// budget has no object for a workload.
	budget Budget
}

// NewIndex returns an empty Index.
func NewIndex() *Index { return &Index{map[ID]*member{}, postings{}, postings{}} }

// IsEmpty reports whether the index holds nothing.
func (x *Index) IsEmpty() bool { return len(x.members) == 0 }

// Add stores PDBs and workloads that the index does not have yet.
func (x *Index) Add(objects ...*unstructured.Unstructured) {
	for _, obj := range objects {
		x.insert(newMember(obj))
	}
}

// Update stores an object or, for nil, removes it. It returns the workloads whose PDBs may have to change.
func (x *Index) Update(id ID, obj *unstructured.Unstructured) (concerned []ID) {
	near := sets.New[*member]()
	if old := x.members[id]; old != nil {
		if obj != nil && old.refresh(obj) {
			return nil
		}
		x.remove(old)
		near = x.near(old)
	}
	if obj != nil {
		m := newMember(obj)
		near = near.Union(x.near(m))
		x.insert(m)
	}
	for m := range near {
		if m.id.Kind != Kind {
			concerned = append(concerned, m.id)
		}
	}
	return concerned
}

// Budget returns the PDB of a name, or nil.
func (x *Index) Budget(name string) *unstructured.Unstructured {
	if m := x.members[ID{Kind, name}]; m != nil {
		return m.budget.Unstructured
	}
	return nil
}

// Near returns all PDBs that can overlap with a workload's own, and the pod labels on which they can. It may return more.
func (x *Index) Near(workload *unstructured.Unstructured) (budgets []Budget, podLabels []map[string]string) {
	for m := range x.near(newMember(workload)) {
		if m.id.Kind == Kind {
			budgets = append(budgets, m.budget)
		} else {
			podLabels = append(podLabels, m.pods)
		}
	}
	return budgets, podLabels
}

func newMember(obj *unstructured.Unstructured) *member {
	m := &member{id: ID{obj.GroupVersionKind().GroupKind(), obj.GetName()}, uid: obj.GetUID()}
	if m.id.Kind != Kind {
		m.selection, m.pods = selectionOf(obj), PodLabels(obj)
		return m
	}
	m.budget = ReadBudget(obj)
	m.selection, m.pods = m.budget.selection, m.budget.required
	if m.budget.generated {
		m.pods = m.budget.origin.PodLabels
	}
	return m
}

// refresh reports whether a newer version of the member's object changes nothing for other members. If so, it stores that version.
func (m *member) refresh(obj *unstructured.Unstructured) bool {
	old := m.budget.Unstructured
	switch {
	case m.uid != obj.GetUID():
		return false
	case old == nil:
		return maps.Equal(m.pods, PodLabels(obj)) // A workload's selector is immutable.
	case old.GetGeneration() != obj.GetGeneration() || !maps.Equal(old.GetAnnotations(), obj.GetAnnotations()):
		return false
	}
	m.budget.Unstructured = obj
	return true
}

// near returns the members that meet m, and those that meet a workload among them: two PDBs can overlap on a third workload's pods.
func (x *Index) near(m *member) sets.Set[*member] {
	met := x.meeting(m)
	near, followed := met.Clone(), 0
	for other := range met {
		if other.id.Kind == Kind {
			continue
		}
		if followed++; followed > mostFollowed {
			return x.all()
		}
		maps.Copy(near, x.meeting(other))
	}
	return near
}

func (x *Index) meeting(m *member) sets.Set[*member] {
	met := sets.New[*member]()
	add := func(candidates sets.Set[*member]) {
		for other := range candidates {
			if m.Matches(other.pods) || other.Matches(m.pods) {
				met.Insert(other)
			}
		}
	}
	if len(m.required) == 0 {
		add(x.all())
		return met
	}
	add(x.byPodLabel[x.rarest(m.required)])
	add(x.bySelector[label{}])
	for key, value := range m.pods {
		add(x.bySelector[label{key, value}])
	}
	return met
}

func (x *Index) all() sets.Set[*member] {
	all := make(sets.Set[*member], len(x.members))
	for _, m := range x.members {
		all.Insert(m)
	}
	return all
}

// rarest returns the one of the labels that the fewest pods have, or the zero label if there is none. The key breaks a tie.
func (x *Index) rarest(required labels.Set) (rarest label) {
	for key, value := range required {
		l := label{key, value}
		if rarest == (label{}) || cmp.Or(len(x.byPodLabel[l])-len(x.byPodLabel[rarest]), cmp.Compare(key, rarest.key)) < 0 {
			rarest = l
		}
	}
	return rarest
}

func (x *Index) insert(m *member) {
	x.members[m.id], m.anchor = m, x.rarest(m.required)
	x.bySelector.insert(m.anchor, m)
	for key, value := range m.pods {
		x.byPodLabel.insert(label{key, value}, m)
	}
}

func (x *Index) remove(m *member) {
	delete(x.members, m.id)
	x.bySelector.remove(m.anchor, m)
	for key, value := range m.pods {
		x.byPodLabel.remove(label{key, value}, m)
	}
}

func (p postings) insert(l label, m *member) {
	if p[l] == nil {
		p[l] = sets.New[*member]()
	}
	p[l].Insert(m)
}

func (p postings) remove(l label, m *member) {
	if p[l].Delete(m).Len() == 0 {
		delete(p, l)
	}
}
