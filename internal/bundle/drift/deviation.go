package drift

import (
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// orderOf is the prefix of a deviation that names a list whose declared items are in another order.
const orderOf = "the order of "

// Deviations names, in order, the declared fields that live holds with another value, and the lists that it holds in another order.
// Some changes leave every field manager as it was, and only this shows them. The server and webhooks also
// change what Sheaf applies, so a deviation is drift only if the response to the last apply did not have it.
func Deviations(live *unstructured.Unstructured, declared map[string]any, masked ...Path) []string {
	var names []string
	for _, d := range deviate(ourFields(live, nil), live.Object, declared, masked) {
		name := strings.TrimPrefix(d.field, ".")
		if d.order {
			name = orderOf + name
		}
		names = append(names, name)
	}
	slices.Sort(names)
	return names
}

type deviation struct {
	field string
	order bool
}

// deviate compares two values. set is what Sheaf manages in them, and masked are the paths to skip from there.
func deviate(set map[string]any, live, declared any, masked []Path) (found []deviation) {
	if slices.ContainsFunc(masked, func(p Path) bool { return len(p) == 0 }) {
		return nil
	}
	switch declared := declared.(type) {
	case nil:
	case map[string]any:
		fields, _ := live.(map[string]any)
		for key, value := range declared {
			inner, _ := set["f:"+key].(map[string]any)
			for _, d := range deviate(inner, fields[key], value, below(masked, step{key: key})) {
				found = append(found, deviation{"." + key + d.field, d.order})
			}
		}
	case []any:
		items, _ := live.([]any)
		return deviateItems(set, items, declared, masked)
	default:
		if live != declared {
			return []deviation{{}}
		}
	}
	return found
}

// deviateItems compares items by position, which is quick. If that finds a difference, it compares them by the
// list's keys instead, since other clients may add items.
func deviateItems(set map[string]any, live, declared []any, masked []Path) (found []deviation) {
	compare := func(set map[string]any, item any, i int) {
		for _, d := range deviate(set, item, declared[i], below(masked, step{index: i})) {
			found = append(found, deviation{"[" + strconv.Itoa(i) + "]" + d.field, d.order})
		}
	}
	items := make([]any, len(declared))
	copy(items, live)
	for i, item := range items {
		compare(nil, item, i)
	}
	if len(found) == 0 {
		return nil
	}
	list, granular := listOf([]map[string]any{set})
	if !granular {
		return found
	}
	clear(items)
	found = nil
	var positions []int
	find := list.index(declared)
	for _, item := range live {
		if i, isDeclared := find(item); isDeclared {
			items[i], positions = item, append(positions, i)
		}
	}
	if !slices.IsSorted(positions) {
		found = append(found, deviation{order: true})
	}
	for i, item := range items {
		inner, _ := set[list.member(item)].(map[string]any)
		compare(inner, item, i)
	}
	return found
}

// below returns the rest of each path that begins with a step.
func below(paths []Path, first step) (rest []Path) {
	for _, p := range paths {
		if p[0].key == first.key && p[0].index == first.index {
			rest = append(rest, p[1:])
		}
	}
	return rest
}
