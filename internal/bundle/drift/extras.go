package drift

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"

	"sheaf.dev/sheaf/internal/status/verdict"
)

// personPrefix starts the name of each field manager that stands for a person.
const personPrefix = "kubectl"

// Extra is a field or a list item that a live object has and the wanted object lacks.
type Extra struct {
	// Field is its name for messages, such as spec.ports[81].
	Field string
	// Branch names its outermost parent that the wanted object lacks too. If there is no such parent, it equals Field.
	Branch string
	Value  any
	// Path leads to it in the wanted object or, if it is an Item, to its list.
	Path Path
	Item bool
	// Managers are its field managers, apart from Sheaf. A default has none.
	Managers []string
	// Dropped says that only Sheaf manages it, so the next apply removes it.
	Dropped bool
	// ByPerson says that it has Managers, and that all of them stand for a person (see personPrefix).
	ByPerson bool

	// members are the keys that lead to it in a managedFields set. The first branchDepth of them lead to Branch.
	members     []string
	branchDepth int
}

func (e entry) byPerson() bool {
	name, _ := e["manager"].(string)
	return strings.HasPrefix(name, personPrefix) && e["subresource"] == nil
}

// EditedByPerson reports whether a person manages any field of the object.
func EditedByPerson(live *unstructured.Unstructured) bool {
	return slices.ContainsFunc(entries(live), entry.byPerson)
}

// Extras returns what live has and wanted lacks. Of the metadata, only labels and annotations count.
// It needs no schema: the keys of a list are those that its field managers use.
func Extras(live, wanted *unstructured.Unstructured) []*Extra {
	w := walker{entries: entries(live)}
	var root place
	for _, e := range w.entries {
		root.sets = append(root.sets, e.fields())
	}
	for _, key := range []string{"labels", "annotations"} {
		at := root.field("metadata").field(key)
		w.walk(at, at.Path.Get(live.Object), at.Path.Get(wanted.Object))
	}
	for _, key := range ContentKeys(live) {
		w.walk(root.field(key), live.Object[key], wanted.Object[key])
	}
	return w.found
}

// ContentKeys returns an object's top-level fields, such as spec or data, without its identity and status.
func ContentKeys(obj *unstructured.Unstructured) []string {
	return sets.List(sets.KeySet(obj.Object).Delete("apiVersion", "kind", "metadata", "status"))
}

// place is a position in a walk. sets has, for each field manager, what it manages there, or nil.
type place struct {
	Extra
	sets []map[string]any
}

func (p place) field(key string) place {
	p.Field, p.Path = strings.TrimPrefix(p.Field+"."+key, "."), append(slices.Clip(p.Path), step{key: key})
	return p.enter("f:" + key)
}

func (p place) enter(member string) place {
	inner := make([]map[string]any, len(p.sets))
	for i, set := range p.sets {
		inner[i], _ = set[member].(map[string]any)
	}
	p.members, p.sets = append(slices.Clip(p.members), member), inner
	return p
}

// missing marks the place as one that the wanted object lacks.
func (p place) missing() place {
	if p.Branch == "" {
		p.Branch, p.branchDepth = p.Field, len(p.members)
	}
	return p
}

type walker struct {
	entries []entry
	found   []*Extra
}

func (w *walker) walk(at place, live, wanted any) {
	if live == nil {
		return
	}
	if wanted == nil {
		at = at.missing()
		if !w.othersManageParts(at) {
			w.add(at, live)
			return
		}
	}
	switch live := live.(type) {
	case map[string]any:
		fields, isMap := wanted.(map[string]any)
		if isMap || wanted == nil {
			for _, key := range slices.Sorted(maps.Keys(live)) {
				w.walk(at.field(key), live[key], fields[key])
			}
		}
	case []any:
		items, _ := wanted.([]any)
		w.walkItems(at, live, items)
	}
}

func hasParts(set map[string]any) bool { return len(set) > 1 || len(set) == 1 && set["."] == nil }

func (w *walker) othersManageParts(at place) bool {
	for i, set := range at.sets {
		if hasParts(set) && !w.entries[i].ours() {
			return true
		}
	}
	return false
}

// walkItems skips an atomic list, which an apply replaces as a whole.
func (w *walker) walkItems(at place, live, wanted []any) {
	list, granular := listOf(at.sets)
	if !granular {
		return
	}
	declared := list.index(wanted)
	for n, item := range live {
		inner := at.enter(list.member(item))
		inner.Field += "[" + list.label(item, n) + "]"
		if i, found := declared(item); found {
			inner.Path = append(slices.Clip(at.Path), step{index: i, name: nameOf(wanted[i])})
			w.walk(inner, item, wanted[i])
		} else {
			inner.Item = true
			w.add(inner.missing(), item)
		}
	}
}

func (w *walker) add(at place, value any) {
	e, ours, persons := at.Extra, false, 0
	// A list item belongs to those who added it, not to those who changed one of its fields.
	added := func(set map[string]any) bool { return set != nil && (!hasParts(set) || set["."] != nil) }
	byAdders := e.Item && slices.ContainsFunc(at.sets, added)
	for i, set := range at.sets {
		switch manager := w.entries[i]; {
		case set == nil, byAdders && !added(set):
		case manager.ours():
			ours = true
		case manager.byPerson():
			persons++
			fallthrough
		default:
			e.Managers = append(e.Managers, fmt.Sprint(manager["manager"]))
		}
	}
	e.Value, e.Dropped, e.ByPerson = value, ours && len(e.Managers) == 0, persons > 0 && persons == len(e.Managers)
	w.found = append(w.found, &e)
}

// Merge returns the object that an apply of wanted would leave, if it also removed some of the extras.
func Merge(wanted *unstructured.Unstructured, extras, removed []*Extra) *unstructured.Unstructured {
	// A default is removed together with the last managed field of its branch.
	gone, emptied := sets.New(removed...), sets.New[string]()
	for _, e := range removed {
		if len(e.Managers) > 0 {
			emptied.Insert(e.Branch)
		}
	}
	for _, e := range extras {
		if len(e.Managers) > 0 && !gone.Has(e) {
			emptied.Delete(e.Branch)
		}
	}
	// A Path finds a list item by its name, so names are added last.
	isName := func(e *Extra) bool { return e.Path[len(e.Path)-1].key == "name" }
	names := slices.DeleteFunc(slices.Clone(extras), func(e *Extra) bool { return !isName(e) })
	merged := wanted.DeepCopy()
	for _, e := range append(slices.DeleteFunc(slices.Clone(extras), isName), names...) {
		if e.Dropped || gone.Has(e) || emptied.Has(e.Branch) {
			continue
		}
		value := runtime.DeepCopyJSONValue(e.Value)
		if e.Item {
			items, _ := e.Path.Get(merged.Object).([]any)
			items = append(items, value)
			value = items
		}
		for i := 1; i < len(e.Path); i++ {
			if e.Path[:i].Get(merged.Object) == nil {
				e.Path[:i].Set(merged.Object, map[string]any{})
			}
		}
		e.Path.Set(merged.Object, value)
	}
	return merged
}

// DescribeExtras names extras and their managers. A branch with many fields is named once.
func DescribeExtras(extras []*Extra) string {
	const mostOfBranch, most = 3, 10
	size := map[string]int{}
	for _, e := range extras {
		if !e.Item {
			size[e.Branch]++
		}
	}
	var names []string
	for _, e := range extras {
		name := e.Field
		if size[e.Branch] > mostOfBranch {
			name = e.Branch
		}
		if len(e.Managers) > 0 {
			name += " (" + e.Managers[0] + ")"
		}
		names = append(names, name)
	}
	return verdict.List(slices.Compact(names), most)
}
