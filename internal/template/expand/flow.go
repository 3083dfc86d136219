package expand

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"sheaf.dev/sheaf/internal/cel"
)

// tracer works out, with no instance, which fields of a template's resources can hold a value that an instance's author chooses freely.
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
	bindAll := func(e *cel.Expression) {
		for _, used := range e.Uses {
			bind(used)
		}
	}
	bind = func(name string) {
		if _, bound := variables[name]; bound {
			return
		}
		if e := t.variables[name]; e != nil {
			variables[name] = nil
			bindAll(e)
			variables[name] = e.Trace(variables)
		} else if known := t.names[name]; known.resource != nil {
			variables[name] = nil
			written, _ := known.identity[known.key].(text)
			for _, p := range written.parts {
				if p.expression != nil {
					bindAll(p.expression)
				}
			}
			variables[name] = traceScope{variables: variables}.flow(known.identity[known.key])
		}
	}
	for _, name := range slices.Concat(slices.Sorted(maps.Keys(t.variables)), slices.Sorted(maps.Keys(t.names))) {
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
	for _, read := range r.reads {
		s.variables["resources"] = t.objectsOf(read)
		s.references[read.reference] = read.whole.Trace(s.variables)
	}
	t.specs[r] = s.flow(r.body).Field("spec")
	return t.specs[r]
}

// object describes what the template writes in a resource's object.
func (t tracer) object(r *resource) *cel.Flow {
	if found := t.spec(r).Field("object"); found != nil {
		return found
	}
	return cel.MapOf(cel.Entry{Key: cel.Text("metadata"), Value: t.spec(r).Field("reference")})
}

// objectsOf describes the variable resources of a read.
func (t tracer) objectsOf(read *read) *cel.Flow {
	var entries []cel.Entry
	for _, g := range read.gaps {
		if loop := t.loopOf(g.resource); loop != nil {
			entries = append(entries, cel.Entry{Key: cel.Text(g.resource), Value: cel.ListOf(t.object(loop))})
		} else if at := slices.IndexFunc(t.resources, func(r *resource) bool { return r.written == g.resource }); at >= 0 {
			entries = append(entries, cel.Entry{Key: cel.Text(g.resource), Value: t.object(t.resources[at])})
		}
	}
	return cel.MapOf(entries...).Bounded()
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
		found := t.object(t.resources[at])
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
