package drift

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/json"
)

// Path leads to a field. It finds a list's item by name where the item has
// one, since others may add to the list, and by position otherwise.
// Unlike structured-merge-diff's fieldpath.Path, it needs no list keys from a schema.
type Path []step

type step struct {
	key   string
	index int // in a list, if key is empty
	name  any
}

// Field returns a Path that enters no list.
func Field(keys ...string) (path Path) {
	for _, key := range keys {
		path = append(path, step{key: key})
	}
	return path
}

// Locate turns the tokens of a JSON pointer into a Path, by the shape of obj.
// It is nil if obj lacks the field's parent.
func Locate(obj map[string]any, tokens []string) Path {
	var path Path
	var node any = obj
	for _, token := range tokens {
		switch parent := node.(type) {
		case map[string]any:
			path, node = append(path, step{key: token}), parent[token]
		case []any:
			i, err := strconv.Atoi(token)
			if err != nil || i < 0 || i >= len(parent) {
				return nil
			}
			node = parent[i]
			path = append(path, step{index: i, name: nameOf(node)})
		default:
			return nil
		}
	}
	return path
}

func nameOf(item any) any {
	fields, _ := item.(map[string]any)
	if name, ok := fields["name"].(string); ok {
		return name
	}
	return nil
}

// position returns where the step's item is in a list, or -1.
func (s step) position(items []any) int {
	switch {
	case s.index < len(items) && nameOf(items[s.index]) == s.name:
		return s.index
	case s.name == nil:
		return -1
	}
	return slices.IndexFunc(items, func(item any) bool { return nameOf(item) == s.name })
}

// Get returns the value at the path, or nil.
func (p Path) Get(node any) any {
	for _, s := range p {
		fields, _ := node.(map[string]any)
		items, _ := node.([]any)
		node = fields[s.key]
		if s.key == "" {
			if i := s.position(items); i >= 0 {
				node = items[i]
			}
		}
	}
	return node
}

// Item returns the path of the innermost list item on the way, or nil.
func (p Path) Item() Path {
	for i, s := range slices.Backward(p) {
		if s.key == "" {
			return p[:i+1]
		}
	}
	return nil
}

// Set puts a value at the path, if its parent exists. Nil removes a field.
func (p Path) Set(obj map[string]any, value any) {
	last := p[len(p)-1]
	switch parent := p[:len(p)-1].Get(obj).(type) {
	case map[string]any:
		parent[last.key] = value
		if value == nil {
			delete(parent, last.key)
		}
	case []any:
		if i := last.position(parent); i >= 0 && value != nil {
			parent[i] = value
		}
	}
}

// member returns the key under which a managedFields set holds the step, given
// the object's value at that level.
func (s step) member(set map[string]any, node any) string {
	if s.key != "" {
		return "f:" + s.key
	}
	if item := (Path{s}).Get(node); item != nil {
		for member := range set {
			if isItem(member, item) {
				return member
			}
		}
	}
	return ""
}

// isItem reports whether a member such as k:{"name":"web"} is the list item. A
// key that the item lacks is one that the server defaults.
func isItem(member string, item any) bool {
	var keys map[string]any
	text, keyed := strings.CutPrefix(member, "k:")
	fields, ok := item.(map[string]any)
	if !keyed || !ok || json.Unmarshal([]byte(text), &keys) != nil {
		return false
	}
	for key, want := range keys {
		if got, has := fields[key]; has && Digest(got) != Digest(want) {
			return false
		}
	}
	return true
}

// without returns a managedFields set without the path, and without the parents that
// this leaves empty: the server drops those when it takes the field away.
func (p Path) without(set map[string]any, node any) map[string]any {
	member := p[0].member(set, node)
	inner, found := set[member].(map[string]any)
	if !found {
		return set
	}
	set = maps.Clone(set)
	if len(p) > 1 {
		inner = p[1:].without(inner, p[:1].Get(node))
	}
	set[member] = inner
	if len(p) == 1 || len(inner) == 0 || len(inner) == 1 && inner["."] != nil {
		delete(set, member)
	}
	return set
}

// within reports whether a managedFields set holds the path.
func (p Path) within(set map[string]any, node any) bool {
	if len(p) == 0 {
		return true
	}
	inner, found := set[p[0].member(set, node)].(map[string]any)
	return found && p[1:].within(inner, p[:1].Get(node))
}

// Keys returns the names of the fields on the way, without positions in lists.
func (p Path) Keys() (keys []string) {
	for _, s := range p {
		if s.key != "" {
			keys = append(keys, s.key)
		}
	}
	return keys
}

// Overlaps reports whether the path and the tokens of a JSON pointer name one field, or one names a parent of the other.
func (p Path) Overlaps(tokens []string) bool {
	for i, s := range p[:min(len(p), len(tokens))] {
		if tokens[i] != cmp.Or(s.key, strconv.Itoa(s.index)) {
			return false
		}
	}
	return true
}
