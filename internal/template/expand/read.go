package expand

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"sheaf.dev/sheaf/internal/bundle/drift"
	"sheaf.dev/sheaf/internal/cel"
)

// read is an expression over resources. The expansion puts in the values of the parts that it can evaluate, and gives the rest to the Bundle as a reference.
type read struct {
	// reference is the name of that reference.
	reference string
	// whole is the expression as it is written. It is never evaluated.
	whole *cel.Expression
	// around is the CEL before, between and after the gaps.
	around []string
	gaps   []gap
}

// gap is a part of a read that the expansion fills in: a subexpression that reads no resource, or the name of a resource.
type gap struct {
	value *cel.Expression
	// resource is the name of a resource or the prefix of a loop. optional says that it is read with ?.
	resource string
	optional bool
}

// gapMark cannot be in the text of an expression, where it is always escaped.
const gapMark = "\x00"

var expansionNames = []string{"inputs", "instance", "variables", "each"}

// placeholder compiles the CEL of a placeholder in a field that allows references.
func (c compiler) placeholder(at *field.Path, written string, p place) part {
	c, source := c.withKnownNames(at, written)
	readsResources := false
	_, _ = cel.Rewrite(source, func(t cel.Term) (string, bool) { // Compiling reports a syntax error.
		names, _ := t.Names()
		readsResources = slices.Contains(names, "resources")
		return "", true
	})
	if !readsResources {
		return part{expression: c.compile(at, written, source)}
	}
	r := &read{reference: "resources." + drift.Digest(written), whole: c.with(at, nil, "resources").compile(at, written, source)}
	if r.whole == nil {
		return part{}
	}
	rest, _ := cel.Rewrite(source, func(t cel.Term) (string, bool) {
		g, found := c.gap(at, t)
		if found {
			r.gaps = append(r.gaps, g)
		}
		return gapMark, found
	})
	if r.around = strings.Split(rest, gapMark); p == inNestedBundle && slices.ContainsFunc(r.gaps, func(g gap) bool { return g.value != nil }) {
		c.fail(at, "in a nested Bundle, an expression over a resource cannot read an input, because that could become a placeholder")
	}
	c.resource.reads = append(c.resource.reads, r)
	return part{reference: r.reference, read: r}
}

func (c compiler) gap(at *field.Path, t cel.Term) (_ gap, found bool) {
	switch path := t.Path(); {
	case len(path) == 2 && path[0] == "resources" && !t.Tested:
		name, optional := strings.CutPrefix(path[1], "?")
		if c.loopOf(name) == nil {
			c.checkTarget(name, at)
		}
		return gap{resource: name, optional: optional}, true
	case len(path) == 1 && path[0] == "resources":
		c.fail(at, `name a resource, as in resources.db.status or resources["my-db"].status`)
	}
	names, local := t.Names()
	if local || t.Tested || slices.Contains(names, "resources") ||
		!slices.ContainsFunc(names, func(name string) bool { return slices.Contains(expansionNames, name) || c.names[name].resource != nil }) {
		return gap{}, false
	}
	e := c.compile(at, t.String(), t.String())
	return gap{value: e}, e == nil || e.HasLiteral()
}

// loopOf returns the loop whose name starts with a prefix, a dash and a placeholder, unless a resource has that prefix as its name.
func (t *Template) loopOf(prefix string) (loop *resource) {
	for _, r := range t.resources {
		if r.written == prefix {
			return nil
		} else if loop == nil && r.source["forEach"] != nil && strings.HasPrefix(r.written, prefix+"-!{") {
			loop = r
		}
	}
	return loop
}

// objectsOf returns the members that a gap stands for, in the order of their items, and whether they are a loop's.
func (x *expansion) objectsOf(g gap) (names []string, isLoop bool) {
	if _, present := x.byName[g.resource]; present {
		return []string{g.resource}, false
	}
	loop := x.loopOf(g.resource)
	return x.inOrder[loop], loop != nil
}

// renderRead adds the reference for a read. If the Bundle has none of the resources that
// it reads, renderRead evaluates it and returns the value instead.
func (x *expansion) renderRead(r *read) (value any, known bool, err error) {
	var sources []string
	for _, g := range r.gaps {
		names, _ := x.objectsOf(g)
		sources = append(sources, names...)
	}
	slices.Sort(sources)
	sources = slices.Compact(sources)

	source := r.around[0]
	for i, g := range r.gaps {
		text, err := x.fill(r, g, len(sources) == 1)
		if err == nil {
			err = x.charge(len(text))
		}
		if err != nil {
			return nil, true, err
		}
		source += text + r.around[i+1]
	}
	optional := r.whole.IsOptional() || x.inStatus
	if len(sources) == 0 {
		value, err = x.evaluateAlone(r, source)
		if optional && errors.Is(err, cel.ErrMissing) {
			err = nil
		}
		return value, true, err
	}
	x.generated[r.reference] = map[string]any{"name": r.reference, "resource": sources[0], "with": sources[1:], "expression": source, "optional": optional}
	return nil, false, nil
}

func (x *expansion) evaluateAlone(r *read, source string) (value any, err error) {
	program, err := cel.Compile(source)
	if err == nil {
		value, err = x.meter.Run(source, nil, func(ctx context.Context) (any, uint64, error) { return program.Value(ctx, nil) })
	}
	if err != nil {
		err = fmt.Errorf("expression %q reads only resources that this instance does not have: %w; give them the same when, or read them with ?", r.whole.Source, err)
	}
	return value, err
}

// fill returns the CEL of a gap. alone says that the expression reads one object, which is then self.
func (x *expansion) fill(r *read, g gap, alone bool) (string, error) {
	if g.value != nil {
		text, err := x.run(g.value, g.value.Literal)
		// A condition may guard the gap, so it must fail only if the Bundle evaluates it.
		if rest := strings.Join(r.around, ""); errors.Is(err, cel.ErrMissing) && (strings.Contains(rest, " ? ") || strings.ContainsAny(rest, "&|")) {
			return "dyn({})[" + strconv.Quote(g.value.Source) + "]", nil
		}
		return fmt.Sprint(text), err
	}
	names, isLoop := x.objectsOf(g)
	objects := make([]string, len(names))
	for i, name := range names {
		if objects[i] = "self"; !alone {
			objects[i] += "[" + strconv.Quote(name) + "]"
		}
	}
	text := strings.Join(objects, ", ")
	switch {
	case isLoop:
		text = "dyn([" + text + "])"
	case text == "" && g.optional:
		return "dyn({})[?0]", nil
	case text == "":
		return "dyn({})", nil
	}
	if g.optional {
		text = "optional.of(" + text + ")"
	}
	return text, nil
}
