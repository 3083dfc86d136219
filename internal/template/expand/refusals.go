package expand

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"sheaf.dev/sheaf/internal/bundle/graph"
	"sheaf.dev/sheaf/internal/bundle/reference"
	"sheaf.dev/sheaf/internal/cel"
)

// Refusals are the mistakes that reject a new revision of a template for a kind. Instances keep running a stored revision that has them.
func (t *Template) Refusals(own schema.GroupKind) []Error {
	refusals := slices.Concat(t.brokenRules(), t.cycle(), t.FreeNames())
	for _, recursion := range t.Recursions(own) {
		if errors.Is(recursion, errEndless) {
			refusals = append(refusals, recursion)
		}
	}
	return refusals
}

// rule is an expression or a path that the Bundle evaluates.
type rule struct {
	at    *field.Path
	place place
	node  node
}

// brokenRules compiles each rule, with a sample in place of each of its placeholders.
func (t *Template) brokenRules() (broken []Error) {
	for _, r := range t.rules {
		source, known := r.sample()
		var err error
		switch {
		case !known || source == "":
		case r.place == inPath:
			_, err = reference.ParsePath(source)
		case strings.HasSuffix(r.at.String(), "When"):
			_, err = cel.CompileRule(source)
		default:
			_, err = cel.Compile(source)
		}
		if err != nil {
			broken = append(broken, Error{r.at.String(), fmt.Errorf("%q: %w", source, err)})
		}
	}
	return broken
}

func (r rule) sample() (source string, known bool) {
	written, isText := r.node.(text)
	if !isText {
		return r.node.(constant).value.(string), true
	}
	for _, p := range written.parts {
		var value any = p.literal
		if p.expression != nil {
			value = p.expression.Sample("x")
		}
		more, err := written.write(source, p, value)
		if source += more; err != nil || r.place == inPath || p.expression != nil && p.expression.IsOptional() {
			return "", false
		}
	}
	return source, true
}

// cycle finds a cycle among the resources that every instance has.
func (t *Template) cycle() []Error {
	always := map[string]int{}
	for i, r := range t.resources {
		if r.source["when"] == nil && r.source["forEach"] == nil {
			always[r.written] = i
		}
	}
	needs := make(graph.Graph, len(t.resources))
	for _, i := range always {
		for _, name := range t.resources[i].needs() {
			if j, found := always[name]; found && !slices.Contains(needs[i], j) {
				needs[i] = append(needs[i], j)
			}
		}
	}
	cycle := needs.Cycle()
	if cycle == nil {
		return nil
	}
	var names []string
	for _, i := range append(cycle, cycle[0]) {
		names = append(names, t.resources[i].written)
	}
	return []Error{{bundlePath.Child("resources").Index(cycle[0]).String(), fmt.Errorf("dependency cycle: %s; remove one of these references", strings.Join(names, " -> "))}}
}

// needs returns the resources that a resource refers to, as they are written.
func (r *resource) needs() (names []string) {
	for _, l := range r.links {
		names = append(names, l.written)
	}
	for _, read := range r.reads {
		for _, g := range read.gaps {
			if g.value == nil {
				names = append(names, g.resource)
			}
		}
	}
	return names
}
