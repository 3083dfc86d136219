// Package diagram draws a Bundle's dependency graph. Names are escaped, so no format reads them as markup.
package diagram

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	"sheaf.dev/sheaf/internal/bundle/plan"
	"sheaf.dev/sheaf/internal/cli/terminal"
)

type edge struct {
	from, to int
	// values names the references that take a value from the dependency.
	values string
}

// edges lead from each dependency to its dependent.
func edges(p *plan.Plan) (all []edge) {
	index := map[string]int{}
	for _, r := range p.Resources {
		index[r.Name] = r.Index
	}
	for _, r := range p.Resources {
		for _, need := range r.Record().DependsOn {
			var names []string
			for _, ref := range r.References {
				if (ref.Resource == need || slices.Contains(ref.With, need)) && ref.Name != "" {
					names = append(names, ref.Name)
				}
			}
			all = append(all, edge{index[need], r.Index, strings.Join(names, ", ")})
		}
	}
	return all
}

func object(r *plan.Resource) string { return r.Kind.Kind + " " + r.ObjectName }

// Mermaid draws a flowchart. An external object has round corners.
func Mermaid(p *plan.Plan) string {
	escape := func(s string) string {
		var out strings.Builder
		for _, r := range terminal.Plain(s) {
			if unicode.IsLetter(r) || unicode.IsDigit(r) || strings.ContainsRune(" -.,", r) {
				out.WriteRune(r)
			} else {
				fmt.Fprintf(&out, "#%d;", r)
			}
		}
		return out.String()
	}
	var out strings.Builder
	out.WriteString("flowchart LR\n")
	for _, r := range p.Resources {
		shape := "  n%d[\"%s<br/>%s\"]\n"
		if r.External() {
			shape = "  n%d([\"%s<br/>%s\"])\n"
		}
		fmt.Fprintf(&out, shape, r.Index, escape(r.Name), escape(object(r)))
	}
	for _, e := range edges(p) {
		label := ""
		if e.values != "" {
			label = `|"` + escape(e.values) + `"|`
		}
		fmt.Fprintf(&out, "  n%d -->%s n%d\n", e.from, label, e.to)
	}
	return out.String()
}

// DOT draws for Graphviz. An external object has a dashed border.
func DOT(p *plan.Plan) string {
	replacer := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "&", "&amp;")
	escape := func(s string) string { return replacer.Replace(terminal.Plain(s)) }
	var out strings.Builder
	fmt.Fprintf(&out, "digraph \"%s\" {\n  rankdir=LR;\n  node [shape=box];\n", escape(p.Bundle.Name))
	for _, r := range p.Resources {
		style := ""
		if r.External() {
			style = ", style=dashed"
		}
		fmt.Fprintf(&out, "  n%d [label=\"%s\\n%s\"%s];\n", r.Index, escape(r.Name), escape(object(r)), style)
	}
	for _, e := range edges(p) {
		fmt.Fprintf(&out, "  n%d -> n%d [label=\"%s\"];\n", e.from, e.to, escape(e.values))
	}
	return out.String() + "}\n"
}
