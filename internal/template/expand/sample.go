package expand

import (
	"fmt"
	"regexp"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation/field"
)

// UnknownText replaces, in a sample, a string that has an expression.
const UnknownText = "!{}"

// Sample returns the object of a resource, or nil. Each expression in it gives a value of its type, or nil if its type is not known.
// A key that has an expression is left out.
func (t *Template) Sample(resource int) map[string]any {
	if resource >= len(t.resources) {
		return nil // The template has an error.
	}
	body, _ := sampleOf(t.resources[resource].body).(map[string]any)
	spec, _ := body["spec"].(map[string]any)
	object, _ := spec["object"].(map[string]any)
	return object
}

func sampleOf(n node) any {
	switch n := n.(type) {
	case constant:
		return n.value
	case list:
		items := make([]any, len(n))
		for i := range n {
			items[i] = sampleOf(n[i])
		}
		return items
	case fields:
		out := map[string]any{}
		for i, key := range n.keys {
			if literal, isLiteral := key.(constant); isLiteral {
				out[fmt.Sprint(literal.value)] = sampleOf(n.values[i])
			}
		}
		return out
	case text:
		switch p := append(slices.Clip(n.parts), part{})[0]; {
		case len(n.parts) > 1, p.literal != "":
			return UnknownText
		case p.expression != nil:
			return p.expression.Sample(UnknownText)
		case p.read != nil:
			return p.read.whole.Sample(UnknownText)
		}
	}
	return nil
}

var dollarPlaceholder = regexp.MustCompile(`\$\{\s*(\w+)\.[^}]*\}?`)

// Leftovers finds each ${…} that was probably meant as a placeholder. It requires a dot, which the name of a shell variable does not have.
func (t *Template) Leftovers() (found []Error) {
	visit := func(s string, at *field.Path) {
		for _, match := range dollarPlaceholder.FindAllStringSubmatch(s, -1) {
			if root := match[1]; root == "schema" || root == "resources" || slices.Contains(expansionNames, root) ||
				slices.ContainsFunc(t.resources, func(r *resource) bool { return r.written == root }) {
				found = append(found, Error{at.String(), fmt.Errorf("%.80s stays as it is, because a placeholder starts with !{; sheaf import kro converts a whole definition", match[0])})
				return
			}
		}
	}
	for i, r := range t.resources {
		walkStrings(r.source, bundlePath.Child("resources").Index(i), visit)
	}
	if t.status != nil {
		walkStrings(t.status.source, specPath.Child("status"), visit)
	}
	return found
}

// Lookup is a path that the template reads in the object of one of its resources.
type Lookup struct {
	// Field is where it is written.
	Field    string
	Resource int
	Path     string
}

// Lookups returns the paths that have no expression.
func (t *Template) Lookups() (found []Lookup) {
	links := slices.Clone(t.outputs)
	for _, r := range append(slices.Clip(t.resources), t.status) {
		if r != nil {
			links = append(links, r.links...)
		}
	}
	for _, l := range links {
		ref, _ := sampleOf(l.body).(map[string]any)
		path, _ := ref["path"].(string)
		if i := slices.IndexFunc(t.resources, func(r *resource) bool { return r.written == l.written }); i >= 0 && path != "" && path != UnknownText {
			found = append(found, Lookup{l.body.(fields).at.String(), i, path})
		}
	}
	return found
}
