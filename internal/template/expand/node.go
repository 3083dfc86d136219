package expand

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"sheaf.dev/sheaf/internal/bundle/reference"
)

// place says what reads a string after the expansion, and so how a value must be written into it.
type place int

const (
	inSpec place = iota
	inResource
	inReference
	inResourceSpec
	// inRule is CEL that the Bundle evaluates, and inPath is a JSONPath.
	inRule
	inPath
	// inObject is a manifest, in which the Bundle replaces placeholders. inNestedBundle is one in which two Bundles do.
	inObject
	inNestedBundle
)

// below returns the place of a field's value.
func (p place) below(key string, value any) place {
	object, _ := value.(map[string]any)
	switch {
	case p == inResource && (key == "readyWhen" || key == "failedWhen"), p == inReference && key == "expression":
		return inRule
	case p == inReference && key == "path":
		return inPath
	case p == inResource && key == "spec":
		return inResourceSpec
	case p == inResourceSpec && key == "object" && isBundle(object):
		return inNestedBundle
	case p == inResourceSpec && key == "object":
		return inObject
	case p >= inObject:
		return p
	}
	return inSpec
}

// node is a compiled part of the template.
type node interface {
	// render returns absent where an optional value is absent.
	render(x *expansion) (any, error)
}

// absent is the value of an empty optional. It drops its field or list item.
type absent struct{}

type (
	// constant is a value with no placeholder. Expansions share it.
	constant struct {
		value any
		size  int
	}
	list   []node
	fields struct {
		at           *field.Path
		keys, values []node
	}
)

func (c compiler) node(value any, at *field.Path, p place) node {
	switch value := value.(type) {
	case identityField:
		c.resource.identity[value.key] = c.node(value.value, at, inSpec)
		return c.resource.identity[value.key]
	case string:
		var n node = constant{value, len(value)}
		if strings.Contains(value, "!{") {
			n = c.text(value, at, p)
		}
		if p == inRule || p == inPath {
			c.rules = append(c.rules, rule{at, p, n})
		}
		return n
	case []any:
		items := make(list, len(value))
		for i, item := range value {
			items[i] = c.node(item, at.Index(i), p)
		}
		return items
	case map[string]any:
		f := fields{at: at}
		for _, key := range slices.Sorted(maps.Keys(value)) {
			f.keys = append(f.keys, c.node(key, at.Child(key), inSpec))
			f.values = append(f.values, c.node(value[key], at.Child(key), p.below(key, value[key])))
		}
		return f
	}
	text, _ := reference.Text(value)
	return constant{value, len(text)}
}

func (n constant) render(x *expansion) (any, error) { return n.value, x.charge(n.size) }

func (n list) render(x *expansion) (any, error) {
	items := make([]any, 0, len(n))
	for _, item := range n {
		value, err := item.render(x)
		if err != nil {
			return nil, err
		}
		if _, dropped := value.(absent); !dropped {
			items = append(items, value)
		}
	}
	return items, x.charge(0)
}

func (n fields) render(x *expansion) (any, error) {
	out := make(map[string]any, len(n.keys))
	for i := range n.keys {
		key, err := n.keys[i].render(x)
		if err != nil {
			return nil, err
		} else if _, dropped := key.(absent); dropped {
			continue
		}
		value, err := n.values[i].render(x)
		if err != nil {
			return nil, err
		} else if _, dropped := value.(absent); dropped {
			continue
		}
		name, scalar := reference.Text(key)
		if _, twice := out[name]; twice || !scalar {
			return nil, Error{n.at.String(), fmt.Errorf("each key must be a text of its own, and %.60q is not", fmt.Sprint(key))}
		}
		out[name] = value
	}
	return out, x.charge(0)
}
