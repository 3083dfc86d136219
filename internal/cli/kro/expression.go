package kro

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"sheaf.dev/sheaf/internal/cel"
	"sheaf.dev/sheaf/internal/template/expand"
)

// scope says what the names in the expressions of one resource, or of the status, stand for.
type scope struct {
	*converter
	// items are the variables of forEach. selves are the names of the object itself, in readyWhen.
	items, selves []string
	// uses collects the resources that the expressions read.
	uses *[]string
}

// piece is literal text, or an expression that has been converted to Sheaf's variable names.
type piece struct {
	text         string
	isExpression bool
}

// tree converts each string in a value.
func (s scope) tree(value any, at *field.Path) any {
	switch value := value.(type) {
	case string:
		return s.text(value, at)
	case []any:
		items := make([]any, len(value))
		for i := range value {
			items[i] = s.tree(value[i], at.Index(i))
		}
		return items
	case map[string]any:
		fields := map[string]any{}
		for _, key := range slices.Sorted(maps.Keys(value)) {
			fields[escape(key)] = s.tree(value[key], at.Child(key))
		}
		return fields
	}
	return value
}

func escape(text string) string { return strings.ReplaceAll(text, "!{", "!!{") }

func (s scope) text(text string, at *field.Path) (out string) {
	for _, p := range s.pieces(text, at) {
		switch before, clashes := strings.CutSuffix(out, "!"); {
		case !p.isExpression:
			out += escape(p.text)
		case clashes: // A ! before a placeholder would escape the placeholder.
			out = before + `!{"!" + string(` + p.text + ")}"
		default:
			out += "!{" + p.text + "}"
		}
	}
	return out
}

// pieces splits a string at each ${…}. As in kro, one that is not closed is text.
func (s scope) pieces(text string, at *field.Path) (pieces []piece) {
	for text != "" {
		before, after, found := strings.Cut(text, "${")
		end := expand.ClosingBrace(after)
		if !found || end < 0 {
			return append(pieces, piece{text: text})
		}
		if before != "" {
			pieces = append(pieces, piece{text: before})
		}
		pieces, text = append(pieces, piece{s.expression(after[:end], at), true}), after[end+1:]
	}
	return pieces
}

// alone converts a field that must be one ${…}.
func (s scope) alone(text string, at *field.Path) string {
	pieces := s.pieces(strings.TrimSpace(text), at)
	if len(pieces) != 1 || !pieces[0].isExpression {
		s.fail(at, "it must be one expression in ${…}")
		return "true"
	}
	return pieces[0].text
}

// joined returns one expression that gives the text of a string.
func (s scope) joined(text string, at *field.Path) string {
	var terms []string
	for _, p := range s.pieces(text, at) {
		if p.isExpression {
			terms = append(terms, "string("+p.text+")")
		} else {
			terms = append(terms, strconv.Quote(p.text))
		}
	}
	return strings.Join(terms, " + ")
}

var instanceFields = []string{"name", "namespace", "labels", "annotations"}

// expression replaces kro's variable names in an expression with Sheaf's.
func (s scope) expression(source string, at *field.Path) string {
	omits, readsResource := false, false
	converted, err := cel.Rewrite(source, func(t cel.Term) (string, bool) {
		path := t.Path()
		switch name := strings.Join(path, "."); {
		case t.Calls("omit"):
			omits = true
			return "dyn(null)", true
		case name == "random", name == "runtime":
			s.fail(at, "%s", map[string]string{
				"random":  "templates have no random values; for a Secret, use generate on its resource, and for a suffix, hash.sha256",
				"runtime": "the conditions of an instance are those of its Bundle, and a template cannot add any",
			}[name])
		case len(path) > 0 && path[0] == "schema":
			return s.instanceField(t, at)
		case len(path) != 1:
		case slices.Contains(s.selves, name):
			return "self", true
		case slices.Contains(s.items, name):
			return "each." + name, true
		case slices.ContainsFunc(s.Spec.Resources, func(r Resource) bool { return r.ID == name }):
			*s.uses, readsResource = append(*s.uses, name), true
			return "resources." + name, true
		}
		return "", false
	})
	switch {
	case err != nil:
		s.fail(at, "expression %q: %v; for a literal ${…}, kro needs ${\"${…}\"}", source, err)
	case omits && readsResource:
		return "optional.of(" + converted + ")"
	}
	return converted
}

func (s scope) instanceField(t cel.Term, at *field.Path) (string, bool) {
	path := t.Path()
	for i := range path {
		path[i] = strings.TrimPrefix(path[i], "?")
	}
	wrap := func(text string) (string, bool) {
		if t.Tested {
			return "{\"set\": true}.set", true
		} else if strings.Contains(t.String(), "?") {
			text = "optional.of(" + text + ")"
		}
		return text, true
	}
	switch name := strings.Join(path, "."); {
	case name == "schema.spec":
		return wrap("inputs")
	case name == "schema.metadata":
		return wrap("instance.metadata")
	case name == "schema.kind":
		return wrap(strconv.Quote(s.Spec.Schema.Kind))
	case name == "schema.apiVersion":
		return wrap(strconv.Quote(s.api.Group + "/" + s.api.Version))
	case len(path) == 1, len(path) == 2, len(path) == 3 && path[1] == "metadata" && !slices.Contains(instanceFields, path[2]):
		s.fail(at, "a template cannot read %s, because a restore from a backup would change the Bundle; it reads the spec, and the %s of the metadata", name, strings.Join(instanceFields, ", "))
		return `""`, true
	}
	return "", false
}

// allOf joins conditions.
func allOf(conditions []string) string {
	if len(conditions) <= 1 {
		return strings.Join(conditions, "")
	}
	return "(" + strings.Join(conditions, ") && (") + ")"
}
