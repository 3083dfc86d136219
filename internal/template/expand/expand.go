package expand

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"
	strictjson "sigs.k8s.io/json"

	"sheaf.dev/sheaf/internal/bundle/inventory"
	"sheaf.dev/sheaf/internal/bundle/limit"
	"sheaf.dev/sheaf/internal/bundle/reference"
	"sheaf.dev/sheaf/internal/cel"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// Instance is all that an expansion reads of an instance.
type Instance struct {
	Namespace, Name string
	// Bundle is the name of its Bundle, as far as the instance says.
	Bundle              string
	Labels, Annotations map[string]string
	Inputs              map[string]any
	// DataPolicy is the one that the instance's parent has passed to it, if any.
	DataPolicy v1.DeletionPolicy
}

// InstanceOf reads an object. Sheaf's own labels and annotations, and kubectl's copy of the object, are not inputs.
func InstanceOf(obj *unstructured.Unstructured) Instance {
	in := Instance{Namespace: obj.GetNamespace(), Name: obj.GetName(), Labels: obj.GetLabels(), Annotations: obj.GetAnnotations()}
	stored, _, _ := unstructured.NestedString(obj.Object, "status", "bundle")
	in.Bundle, in.DataPolicy = cmp.Or(stored, in.Annotations[v1.AnnotationBundleName], in.Name), inventory.InheritedPolicy(obj)
	for _, set := range []map[string]string{in.Labels, in.Annotations} {
		maps.DeleteFunc(set, func(key, _ string) bool {
			return strings.HasPrefix(key, v1.GroupVersion.Group+"/") || key == corev1.LastAppliedConfigAnnotation
		})
	}
	in.Inputs, _ = obj.Object["spec"].(map[string]any)
	return in
}

// expansion is the state of one call of Expand.
type expansion struct {
	*Template
	meter     *limit.Meter
	namespace string
	// values holds what expressions read. A variable is added when the first one needs it.
	values map[string]any
	size   int
	// members are the resources of the Bundle. inOrder has the names of each resource's members, in the order of their items.
	members []member
	byName  map[string]member
	inOrder map[*resource][]string
	// excluded holds the names of those whose when is false.
	excluded sets.Set[string]
	// defaults replace the current resource's references to excluded resources. generated are the references made for its reads.
	defaults, generated map[string]any
	// inStatus says that a value which is missing drops its field.
	inStatus bool
}

// member is a resource of the template, with one item of each of its loops.
type member struct {
	*resource
	name  string
	items []any
}

// Expand returns the spec of an instance's Bundle. The meter may be nil.
func (t *Template) Expand(in Instance, meter *limit.Meter) (v1.BundleSpec, error) {
	if len(t.Errors) > 0 {
		return v1.BundleSpec{}, t.Errors[0]
	}
	x := &expansion{Template: t, meter: meter, namespace: in.Namespace, byName: map[string]member{}, inOrder: map[*resource][]string{}, excluded: sets.New[string](), values: map[string]any{
		"inputs":   t.Inputs.Values(in.Inputs, t.KeepsNulls),
		"instance": map[string]any{"metadata": map[string]any{"name": in.Name, "namespace": in.Namespace, "labels": in.Labels, "annotations": in.Annotations}},
	}}
	tree, err := x.tree()
	if err != nil {
		return v1.BundleSpec{}, err
	}
	var spec v1.BundleSpec
	data, _ := json.Marshal(tree) // It holds only JSON values.
	unknown, err := strictjson.UnmarshalStrict(data, &spec, strictjson.DisallowUnknownFields)
	if err := errors.Join(append(unknown, err)...); err != nil {
		return v1.BundleSpec{}, fmt.Errorf("the result is not a Bundle's spec: %w", err)
	}
	return spec, nil
}

func (x *expansion) tree() (map[string]any, error) {
	for i, r := range x.resources {
		if err := x.include(r); err != nil {
			return nil, fmt.Errorf("resource %q: %w", r.written, Error{bundlePath.Child("resources").Index(i).String(), err})
		}
	}
	resources := []any{}
	for _, m := range x.members {
		rendered, err := x.renderMember(m)
		if err != nil {
			return nil, fmt.Errorf("resource %q: %w", m.name, err)
		}
		resources = append(resources, rendered)
	}
	outputs, err := x.renderLinks(x.outputs, func(link, map[string]any) error { return nil })
	if err != nil {
		return nil, err
	}
	settings, err := x.settings.render(x)
	if err != nil {
		return nil, err
	}
	spec := settings.(map[string]any)
	spec["resources"], spec["outputs"] = resources, outputs
	if x.status != nil {
		spec["statusFields"], err = x.renderStatus()
	}
	return spec, err
}

// include adds the members of a resource, in order of name, so that the order of a list changes nothing.
func (x *expansion) include(r *resource) error {
	// A when that reads no loop item is evaluated first, so that it also guards the forEach expressions.
	early := r.when != nil && !slices.ContainsFunc(r.when.Uses, func(name string) bool { return strings.HasPrefix(name, "each.") })
	if early {
		included, err := x.evaluateWhen(member{resource: r})
		if err != nil || !included {
			return err
		}
	}
	combinations, err := x.combine(r.loops)
	first := len(x.members)
	for _, items := range combinations {
		m, included := member{resource: r, items: items}, true
		x.enter(m)
		if r.when != nil && !early {
			included, err = x.evaluateWhen(m)
		}
		if err == nil && included {
			err = x.add(m)
		}
		if err != nil {
			break
		}
	}
	slices.SortFunc(x.members[first:], func(a, b member) int { return strings.Compare(a.name, b.name) })
	return err
}

// evaluateWhen reports whether a member is included. It records the name of an excluded member, as far as that can be known.
func (x *expansion) evaluateWhen(m member) (bool, error) {
	value, err := x.evaluate(m.when)
	included, isBool := value.(bool)
	if err != nil || value != nil && !isBool {
		return false, fmt.Errorf("when: %w", cmp.Or(err, errors.New("it does not give true or false")))
	}
	if !included {
		x.excluded.Insert(m.written)
		if name, err := m.resource.name.render(x); err == nil && len(m.items) == len(m.loops) {
			x.excluded.Insert(fmt.Sprint(name))
		}
	}
	return included, nil
}

func (x *expansion) add(m member) error {
	name, err := m.resource.name.render(x)
	if err != nil {
		return err
	}
	m.name, _ = reference.Text(name)
	if other, taken := x.byName[m.name]; taken {
		return fmt.Errorf("%s and %s both give the name %q", other, m, m.name)
	}
	if len(x.members) == v1.MaxResources {
		return errTooMany
	}
	x.members, x.byName[m.name], x.inOrder[m.resource] = append(x.members, m), m, append(x.inOrder[m.resource], m.name)
	return nil
}

func (m member) String() string {
	text := fmt.Sprintf("resource %q", m.written)
	for i, item := range m.items {
		data, _ := json.Marshal(item) // It is a JSON value.
		text += fmt.Sprintf(" with %s = %.80s", m.loops[i].variable, data)
	}
	return text
}

var errTooMany = limit.Errorf("the Bundle would have more than the limit of %d resources", v1.MaxResources)

// combine returns every combination of the loops' items. Without a loop there is one, which is empty.
func (x *expansion) combine(loops []loop) ([][]any, error) {
	combinations := [][]any{nil}
	for _, l := range loops {
		value, err := x.evaluate(l.items)
		items, isList := value.([]any)
		if byKey, isMap := value.(map[string]any); isMap {
			for _, key := range slices.Sorted(maps.Keys(byKey)) {
				items = append(items, key)
			}
		} else if err != nil || value != nil && !isList {
			return nil, fmt.Errorf("forEach: %w", cmp.Or(err, errors.New("it does not give a list or a map")))
		}
		if len(combinations)*len(items) > v1.MaxResources {
			return nil, errTooMany
		}
		var longer [][]any
		for _, earlier := range combinations {
			for _, item := range items {
				longer = append(longer, append(slices.Clip(earlier), item))
			}
		}
		combinations = longer
	}
	return combinations, nil
}

// enter sets the variables each.NAME to a member's items.
func (x *expansion) enter(m member) {
	for i, item := range m.items {
		x.values[m.loops[i].variable] = item
	}
}

func (x *expansion) renderMember(m member) (map[string]any, error) {
	x.enter(m)
	rendered, references, err := x.renderBody(m.resource)
	if err == nil {
		rendered["name"], rendered["references"] = m.name, references
	}
	return rendered, err
}

// renderBody returns the fields of a resource, and its references.
func (x *expansion) renderBody(r *resource) (_ map[string]any, references []any, _ error) {
	x.defaults, x.generated = map[string]any{}, map[string]any{}
	references, err := x.renderLinks(r.links, func(l link, ref map[string]any) error {
		x.defaults[l.name] = ref["default"]
		if l.name != "" && ref["default"] == nil && ref["optional"] != true {
			return fmt.Errorf("!{%s} takes a value from resource %q, which this instance does not have; give both the same when, or make the reference optional or give it a default", l.name, ref["resource"])
		}
		return nil
	})
	if err != nil {
		return nil, nil, err
	}
	body, err := r.body.render(x)
	if err != nil {
		return nil, nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(x.generated)) {
		references = append(references, x.generated[name])
	}
	return body.(map[string]any), references, nil
}

// renderLinks calls onExcluded for each link to a resource that is not in the Bundle, and leaves it out.
func (x *expansion) renderLinks(links []link, onExcluded func(link, map[string]any) error) (refs []any, _ error) {
	seen := sets.New[string]()
	for _, l := range links {
		if strings.HasPrefix(l.name, "resources.") && seen.Has(l.name) {
			continue
		}
		seen.Insert(l.name)
		if l.toAll {
			for _, m := range x.members {
				if m.written == l.written {
					refs, x.size = append(refs, map[string]any{"resource": m.name}), x.size+len(m.name)+valueSize
				}
			}
			continue
		}
		value, err := l.body.render(x)
		if err != nil {
			return nil, err
		}
		ref := value.(map[string]any)
		target := fmt.Sprint(ref["resource"])
		if _, present := x.byName[target]; present || !x.excluded.HasAny(target, l.written) && ref["resource"] != nil {
			refs = append(refs, ref)
		} else if err := onExcluded(l, ref); err != nil {
			return nil, err
		}
	}
	return refs, x.charge(0)
}

// valueOf returns the value of a part of a string, unless only the Bundle can know it.
func (x *expansion) valueOf(p part) (value any, known bool, err error) {
	switch known = true; {
	case p.expression != nil:
		value, err = x.evaluate(p.expression)
	case p.read != nil:
		value, known, err = x.renderRead(p.read)
	case p.reference != "":
		value, known = x.defaults[p.reference]
	default:
		value = p.literal
	}
	if x.inStatus && errors.Is(err, cel.ErrMissing) {
		return nil, true, nil
	}
	return value, known, err
}

func (x *expansion) evaluate(e *cel.Expression) (any, error) { return x.run(e, e.Value) }

// run evaluates an expression with one of its methods.
func (x *expansion) run(e *cel.Expression, method func(context.Context, map[string]any) (any, uint64, error)) (any, error) {
	x.bind(e)
	value, err := x.meter.Run(e.Source, nil, func(ctx context.Context) (any, uint64, error) { return method(ctx, x.values) })
	switch {
	case errors.Is(err, cel.ErrMissing):
		return nil, fmt.Errorf("expression %q: %w; set that input, give it a default, or read it with .?, as in inputs.?name", e.Source, err)
	case err != nil:
		return nil, fmt.Errorf("expression %q: %w", e.Source, err)
	}
	return value, nil
}

// bind evaluates the variables that an expression names. One that fails is an error only where it is read.
func (x *expansion) bind(e *cel.Expression) {
	for _, name := range e.Uses {
		v, known := x.variables[name], x.names[name]
		_, bound := x.values[name]
		if !bound && known.resource != nil {
			x.bindName(name, known)
		}
		if bound || v == nil {
			continue
		}
		x.bind(v)
		value, err := x.meter.Run(v.Source, nil, func(ctx context.Context) (any, uint64, error) { return v.Bind(ctx, x.values) })
		if err != nil {
			value = cel.Failed(fmt.Errorf("%s: %w", name, err))
		}
		x.values[name] = value
	}
}

// valueSize is about what any value takes in JSON, beside its text.
const valueSize = 3

// charge counts a value against the size of a Bundle, before more is built.
func (x *expansion) charge(size int) error {
	x.size += size + valueSize
	if x.size > limit.StoredBytes {
		return limit.Errorf("the Bundle would be larger than the limit of %d KiB", limit.StoredBytes>>10)
	}
	return nil
}
