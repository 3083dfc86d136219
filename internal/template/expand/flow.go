package expand

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"sheaf.dev/sheaf/internal/cel"
)

// tracer follows the free inputs of a template into its resources, with no instance.
type tracer struct {
	*Template
	// variables holds what the expressions outside any loop can read.
	variables map[string]*cel.Flow
	// specs holds the spec of each resource that has been traced. It is nil during the trace, which ends a cycle.
	specs map[*resource]*cel.Flow
}

func newTracer(t *Template) tracer {
	// An instance's author chooses its labels and annotations as freely as any input.
	free := func(name string) *cel.Flow {
		s := instanceSchema.Properties["metadata"].Properties[name]
		return cel.FlowOf(&s, "instance.metadata."+name)
	}
	metadata := cel.MapOf(
		cel.Entry{Key: cel.Text("name", "namespace"), Value: cel.Fixed()},
		cel.Entry{Key: cel.Text("labels"), Value: free("labels")},
		cel.Entry{Key: cel.Text("annotations"), Value: free("annotations")})
	variables := map[string]*cel.Flow{
		"inputs":   cel.FlowOf(t.Inputs.Schema, "inputs"),
		"instance": cel.MapOf(cel.Entry{Key: cel.Text("metadata"), Value: metadata}),
	}
	var bind func(name string)
	bind = func(name string) {
		if _, bound := variables[name]; !bound && t.variables[name] != nil {
			variables[name] = nil
			for _, used := range t.variables[name].Uses {
				bind(used)
			}
			variables[name] = t.variables[name].Trace(variables)
		}
	}
	for name := range t.variables {
		bind(name)
	}
	return tracer{t, variables, map[*resource]*cel.Flow{}}
}

// spec describes the field spec of a resource, for all the items of its loops.
func (t tracer) spec(r *resource) *cel.Flow {
	if spec, traced := t.specs[r]; traced {
		return spec
	}
	t.specs[r] = nil
	s := traceScope{maps.Clone(t.variables), map[string]*cel.Flow{}}
	for _, l := range r.loops {
		s.variables[l.variable] = l.items.Trace(t.variables).Iterated()
	}
	for _, l := range r.links {
		if l.name != "" {
			s.references[l.name] = t.reference(l, s.flow(l.body))
		}
	}
	t.specs[r] = s.flow(r.body).Field("spec")
	return t.specs[r]
}

// jsonPathStep matches an index or a filter, or a key in which a dot is escaped.
var jsonPathStep = regexp.MustCompile(`\[[^]]*\]|(?:\\.|[^.[{}$])+`)

// reference describes the value of a reference: its default, or what the template writes at its path.
func (t tracer) reference(l link, ref *cel.Flow) *cel.Flow {
	value := cel.Either(cel.Fixed(), ref.Field("default"))
	paths, _ := ref.Field("path").Texts()
	at := slices.IndexFunc(t.resources, func(r *resource) bool { return r.written == l.written })
	if at < 0 || len(paths) == 0 {
		return value
	}
	for _, path := range paths {
		found := t.spec(t.resources[at]).Field("object")
		if found == nil {
			named := t.spec(t.resources[at]).Field("reference")
			found = cel.MapOf(cel.Entry{Key: cel.Text("metadata"), Value: named})
		}
		for _, step := range jsonPathStep.FindAllString(path, -1) {
			if strings.HasPrefix(step, "[") {
				found = found.Index(nil)
			} else {
				found = found.Field(strings.ReplaceAll(step, `\`, ""))
			}
		}
		value = cel.Either(value, found)
	}
	return value.Bounded()
}

// traceScope holds what the placeholders of one resource can read.
type traceScope struct{ variables, references map[string]*cel.Flow }

func (s traceScope) flow(n node) *cel.Flow {
	var parts []*cel.Flow
	switch n := n.(type) {
	case constant:
		if text, isText := n.value.(string); isText {
			return cel.Text(text)
		}
	case list:
		for _, item := range n {
			parts = append(parts, s.flow(item))
		}
		return cel.ListOf(parts...)
	case fields:
		entries := make([]cel.Entry, len(n.keys))
		for i := range entries {
			entries[i] = cel.Entry{Key: s.flow(n.keys[i]), Value: s.flow(n.values[i])}
		}
		return cel.MapOf(entries...)
	case text:
		for _, p := range n.parts {
			switch {
			case p.expression != nil:
				parts = append(parts, p.expression.Trace(s.variables))
			case p.reference != "":
				parts = append(parts, s.references[p.reference])
			default:
				parts = append(parts, cel.Text(p.literal))
			}
		}
		if len(parts) == 1 {
			return parts[0]
		}
		return cel.Joined(parts...)
	}
	return cel.Fixed()
}
