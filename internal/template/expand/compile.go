// Package expand turns a template and an instance into a Bundle. It is pure: it reads no cluster, and no clock.
package expand

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"sheaf.dev/sheaf/internal/bundle/limit"
	"sheaf.dev/sheaf/internal/bundle/plan"
	"sheaf.dev/sheaf/internal/bundle/reference"
	"sheaf.dev/sheaf/internal/bundle/suggest"
	"sheaf.dev/sheaf/internal/cel"
	"sheaf.dev/sheaf/internal/template/crd"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

var (
	specPath   = field.NewPath("spec")
	bundlePath = specPath.Child("bundle")
	identifier = regexp.MustCompile(`^[A-Za-z_]\w*$`)
)

// Template is the content of a template, parsed and checked. It is safe for concurrent use.
type Template struct {
	Inputs *crd.Inputs
	// Errors are the mistakes in the template. If there is any, it must not be expanded.
	Errors []Error

	// KeepsNulls makes expressions see an input that is null as set, as those of a revision of format 1 do.
	KeepsNulls bool

	variables map[string]*cel.Expression
	// names are the names and namespaces of objects that expressions read, by the variable that stands for each.
	names map[string]knownName
	// rules are the expressions and paths that the Bundle evaluates.
	rules []rule
	// status has the links and the body of spec.status, if there is one.
	status *resource
	// settings are the fields of the spec other than its resources and outputs.
	settings  node
	resources []*resource
	outputs   []link
}

// Error is a mistake at a field of a template.
type Error struct {
	Field string
	Err   error
}

func (e Error) Error() string { return e.Field + ": " + e.Err.Error() }
func (e Error) Unwrap() error { return e.Err }

// resource is one item of the template's resources.
type resource struct {
	// written is the resource's name as it is written in the template, with its placeholders.
	written string
	name    node
	when    *cel.Expression
	loops   []loop
	links   []link
	reads   []*read
	// body holds the other fields. identity has the two of them that give the object's name and namespace.
	body     node
	identity map[string]node
	// source is the resource as it is written in the template.
	source map[string]any
}

// loop is one entry of forEach.
type loop struct {
	variable string
	items    *cel.Expression
}

// link is a reference or an output.
type link struct {
	name string
	// written names its target, as written in the template. toAll says that the target is a forEach resource, and the link is to all of its items.
	written string
	toAll   bool
	body    node
}

// compiler holds what the expressions of one place in the template can use.
type compiler struct {
	*Template
	scope cel.Scope
	// known holds the expressions of this scope. counts is shared by all scopes.
	known  map[string]*cel.Expression
	counts *struct{ expressions, bytes int }
	// resource is the resource that is being compiled, if any.
	resource *resource
}

var instanceSchema = func() *apiextv1.JSONSchemaProps {
	type properties = map[string]apiextv1.JSONSchemaProps
	text := apiextv1.JSONSchemaProps{Type: "string"}
	texts := apiextv1.JSONSchemaProps{Type: "object", AdditionalProperties: &apiextv1.JSONSchemaPropsOrBool{Schema: &text}}
	return &apiextv1.JSONSchemaProps{Type: "object", Properties: properties{
		"metadata": {Type: "object", Properties: properties{"name": text, "namespace": text, "labels": texts, "annotations": texts}},
	}}
}()

// Compile finds every error of a template that can be seen without an instance.
func Compile(content v1.TemplateContent) *Template {
	t := &Template{variables: map[string]*cel.Expression{}, names: map[string]knownName{}}
	c := compiler{Template: t, known: map[string]*cel.Expression{}, counts: &struct{ expressions, bytes int }{}}
	inputs, errs := crd.ParseInputs(content.Inputs, specPath.Child("inputs"))
	for _, err := range errs {
		t.Errors = append(t.Errors, Error{err.Field, errors.New(err.ErrorBody())})
	}
	if inputs == nil {
		return t
	}
	scope, err := cel.NewScope(map[string]*apiextv1.JSONSchemaProps{"inputs": inputs.Schema, "instance": instanceSchema})
	if err != nil {
		c.fail(specPath.Child("inputs"), "%w", err)
		return t
	}
	t.Inputs, c.scope = inputs, scope
	spec := c.outline(reference.Literal(&content.Bundle))
	for i, v := range content.Variables {
		at, name := specPath.Child("variables").Index(i), "variables."+v.Name
		if _, twice := t.variables[name]; twice {
			c.fail(at.Child("name"), "another variable has this name")
			continue
		}
		var typ cel.Type
		if e := c.expression(at.Child("expression"), unwrap(v.Expression)); e != nil {
			t.variables[name], typ = e, e.Type
		}
		c = c.with(at, typ, name)
	}
	if spec != nil {
		c.bundle(spec)
		c.compileStatus(reference.Literal(content.Status))
	}
	return t
}

func (c compiler) fail(at *field.Path, format string, args ...any) {
	if len(c.Errors) < plan.MostErrors {
		c.Errors = append(c.Errors, Error{at.String(), fmt.Errorf(format, args...)})
	}
}

func (c compiler) with(at *field.Path, t cel.Type, names ...string) compiler {
	scope, err := c.scope.With(t, names...)
	if err != nil {
		c.fail(at, "%w", err)
		return c
	}
	c.scope, c.known = scope, map[string]*cel.Expression{}
	return c
}

// unwrap lets a field that holds bare CEL be written as a placeholder too.
func unwrap(source string) string {
	if pieces, err := scan(source); err == nil && len(pieces) == 1 && pieces[0].placeholder {
		return pieces[0].text
	}
	return source
}

// expression compiles what the expansion evaluates. It returns nil after an error.
func (c compiler) expression(at *field.Path, source string) *cel.Expression {
	c, rewritten := c.withKnownNames(at, source)
	return c.compile(at, source, rewritten)
}

// compile compiles source. written is the text that error messages show for it.
func (c compiler) compile(at *field.Path, written, source string) *cel.Expression {
	const longest = 4096
	if e := c.known[source]; e != nil {
		return e
	}
	c.counts.expressions++
	c.counts.bytes += len(written)
	if c.counts.expressions > limit.Expressions || c.counts.bytes > limit.ExpressionBytes || len(written) > longest {
		c.fail(at, "%w", limit.Errorf("the limits are %d expressions, %d KiB in all, and %d bytes for one", limit.Expressions, limit.ExpressionBytes>>10, longest))
		return nil
	}
	e, err := c.scope.Compile(source)
	if err != nil {
		c.fail(at, "expression %q: %w%s", written, err, c.hint(err))
		return nil
	}
	e.Source, c.known[source] = written, e
	return e
}

var undefinedField = regexp.MustCompile(`undefined field '(\w+)'`)

func (c compiler) hint(err error) string {
	switch text := err.Error(); {
	case strings.Contains(text, "reference to 'resources'"):
		return "; here, only the metadata.name and metadata.namespace of a resource can be read, because what a Bundle owns must be known without reading the cluster"
	case strings.Contains(text, "reference to 'variables'"):
		return "; no variable of that name comes before it"
	case strings.Contains(text, "reference to 'each'"):
		return "; the resource's forEach has no such entry"
	case undefinedField.MatchString(text):
		return suggest.Near(undefinedField.FindStringSubmatch(text)[1], maps.Keys(c.Inputs.Schema.Properties))
	}
	return ""
}

// outline checks the structure of the template's Bundle, and lists its resources. It returns nil after an error.
func (c compiler) outline(value any) map[string]any {
	if depth, _ := limit.Nesting(value); depth > limit.Depth {
		c.fail(bundlePath, "%w", errTooDeep)
		return nil
	}
	before := len(c.Errors)
	c.checkSpec(value, bundlePath, false)
	if len(c.Errors) > before {
		return nil
	}
	spec := maps.Clone(value.(map[string]any))
	for _, source := range mapsIn(spec["resources"]) {
		written, _ := source["name"].(string)
		c.resources = append(c.resources, &resource{written: written, source: source, identity: map[string]node{}})
	}
	return spec
}

var errTooDeep = limit.Errorf("it is nested deeper than the limit of %d levels", limit.Depth)

func (c compiler) bundle(spec map[string]any) {
	for i, r := range c.resources {
		c.compileResource(r, bundlePath.Child("resources").Index(i))
	}
	for i, output := range mapsIn(spec["outputs"]) {
		c.outputs = append(c.outputs, c.link(output, bundlePath.Child("outputs").Index(i)))
	}
	delete(spec, "resources")
	delete(spec, "outputs")
	c.settings = c.node(spec, bundlePath, inSpec)
}

// mapsIn returns the items of a list that checkSpec has accepted.
func mapsIn(list any) (all []map[string]any) {
	items, _ := list.([]any)
	for _, item := range items {
		fields, _ := item.(map[string]any)
		all = append(all, fields)
	}
	return all
}

func (c compiler) compileResource(r *resource, at *field.Path) {
	c.resource = r
	loops, _ := r.source["forEach"].(map[string]any)
	outer := c
	for _, name := range slices.Sorted(maps.Keys(loops)) {
		source, isText := loops[name].(string)
		if !isText {
			data, _ := json.Marshal(loops[name]) // A list in JSON is one in CEL too.
			source = string(data)
		}
		var item cel.Type
		if e := outer.expression(at.Child("forEach", name), unwrap(source)); e != nil {
			var isList bool
			item, isList = e.ItemType()
			if !isList || !identifier.MatchString(name) {
				c.fail(at.Child("forEach", name), "an entry needs a name of letters and digits, and an expression that gives a list or a map, not %s", e.Type)
			}
			r.loops = append(r.loops, loop{"each." + name, e})
		}
		c = c.with(at.Child("forEach", name), item, "each."+name)
	}
	if when := r.source["when"]; when != nil {
		r.when = c.expression(at.Child("when"), unwrap(fmt.Sprint(when)))
		if r.when != nil && !r.when.IsCondition() {
			c.fail(at.Child("when"), "it gives %s, not true or false", r.when.Type)
		}
	}
	r.name = c.node(r.written, at.Child("name"), inSpec)
	for i, ref := range mapsIn(r.source["references"]) {
		l := c.link(ref, at.Child("references").Index(i)) // This may add links too.
		r.links = append(r.links, l)
	}
	body := runtime.DeepCopyJSON(r.source)
	markIdentity(body)
	for _, key := range []string{"name", "when", "forEach", "references"} {
		delete(body, key)
	}
	r.body = c.node(body, at, inResource)
}

func (c compiler) link(source map[string]any, at *field.Path) link {
	l := link{}
	l.name, _ = source["name"].(string)
	l.written, _ = source["resource"].(string)
	c.checkTarget(l.written, at.Child("resource"))
	// In a loop over the same names, the reference is to the matching item.
	l.toAll = slices.ContainsFunc(c.resources, func(r *resource) bool { return r.written == l.written && r.source["forEach"] != nil }) && !c.compiles(l.written)
	if l.toAll {
		if l.name != "" {
			c.fail(at, "it takes a value from %s, which is a loop; name one of its resources", l.written)
		}
		return l
	}
	l.body = c.node(source, at, inReference)
	return l
}

// compiles reports whether each placeholder of a string is an expression of this scope.
func (c compiler) compiles(text string) bool {
	pieces, _ := scan(text) // Its own field reports an error.
	return !slices.ContainsFunc(pieces, func(p piece) bool {
		if !p.placeholder {
			return false
		}
		_, err := c.scope.Compile(p.text)
		return err != nil
	})
}

// checkTarget reports a name that no resource can have.
func (c compiler) checkTarget(name string, at *field.Path) {
	var names []string
	for _, r := range c.resources {
		prefix, _, computed := strings.Cut(r.written, "!{")
		if r.written == name || computed && strings.HasPrefix(name, prefix) || strings.Contains(name, "!{") {
			return
		}
		names = append(names, r.written)
	}
	if len(c.Errors) > 50 {
		names = nil // A search takes time in the number of names.
	}
	c.fail(at, "the template has no resource %q%s", name, suggest.Near(name, slices.Values(names)))
}
