package drift

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// list identifies the items of a list by their keys or, if it has none, by their values.
type list struct {
	keys []string
	// members are the members of managedFields sets, by the identity of their items.
	members map[string]string
}

// listOf learns a list's keys from what its field managers manage in it. The second result is false for an atomic list.
func listOf(managed []map[string]any) (list, bool) {
	l := list{members: map[string]string{}}
	for _, set := range managed {
		for member := range set {
			var identity any
			if member == "." || json.Unmarshal([]byte(member[min(2, len(member)):]), &identity) != nil {
				continue
			}
			if keys, _ := identity.(map[string]any); strings.HasPrefix(member, "k:") && len(keys) > len(l.keys) {
				l.keys = slices.Sorted(maps.Keys(keys))
			}
			l.members[text(identity)] = member
		}
	}
	return l, len(l.members) > 0
}

func text(value any) string {
	data, _ := json.Marshal(value) // What was decoded from JSON encodes.
	return string(data)
}

// identity returns the item's keys as JSON. A missing protocol counts as TCP: it is the only list key that has a default in built-in kinds.
func (l list) identity(item any) (id string, complete bool) {
	if l.keys == nil {
		return text(item), true
	}
	fields, _ := item.(map[string]any)
	keys := map[string]any{}
	for _, key := range l.keys {
		if fields[key] != nil {
			keys[key] = fields[key]
		} else if key == "protocol" {
			keys[key] = "TCP"
		}
	}
	return text(keys), len(keys) == len(l.keys)
}

// member returns the key of an item in a managedFields set.
func (l list) member(item any) string {
	id, _ := l.identity(item)
	if l.keys == nil {
		return cmp.Or(l.members[id], "v:"+id)
	}
	return cmp.Or(l.members[id], "k:"+id)
}

// label is the item's name in a message. An item with no key is named by its position, since its value may be secret.
func (l list) label(item any, position int) string {
	fields, _ := item.(map[string]any)
	var values []string
	for _, key := range l.keys {
		values = append(values, fmt.Sprint(fields[key]))
	}
	return cmp.Or(strings.Join(values, "/"), strconv.Itoa(position))
}

// index returns a function that finds a live item among the wanted ones.
func (l list) index(wanted []any) func(item any) (int, bool) {
	// An item that omits a key, and so gets the schema's default, needs a linear search. Only so many of those are searched.
	const mostIncomplete = 100
	positions := map[string]int{}
	var incomplete []string
	for i, item := range wanted {
		id, complete := l.identity(item)
		positions[id] = i
		if !complete && len(incomplete) < mostIncomplete {
			incomplete = append(incomplete, id)
		}
	}
	return func(item any) (int, bool) {
		id, _ := l.identity(item)
		if _, found := positions[id]; !found {
			if at := slices.IndexFunc(incomplete, func(keys string) bool { return isItem("k:"+keys, item) }); at >= 0 {
				id = incomplete[at]
			}
		}
		i, found := positions[id]
		return i, found
	}
}
