package plan

import (
	"cmp"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"sheaf.dev/sheaf/internal/bundle/label"
	"sheaf.dev/sheaf/internal/bundle/limit"
	"sheaf.dev/sheaf/internal/bundle/reference"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// Objects are the objects of a Bundle, by resource.
type Objects map[string]map[string]any

func (o Objects) of(resource string) map[string]any { return o[resource] }

// InOrderOf lists the objects as a Bundle's spec does.
func (o Objects) InOrderOf(b *v1.Bundle) (list []map[string]any) {
	for _, r := range b.Spec.Resources {
		if o[r.Name] != nil {
			list = append(list, o[r.Name])
		}
	}
	return list
}

// Simulation is what a Bundle gives with no cluster.
type Simulation struct {
	// Manifests are the objects that it would write, with its labels.
	Manifests Objects
	// Outputs and Fields are those of its status.
	Outputs, Fields map[string]any
}

// simulator holds the objects as a cluster would serve them.
type simulator struct {
	*Plan
	meter            *limit.Meter
	observed, served Objects
}

// Simulate renders a valid Bundle. observed holds the fields that a cluster would add to some objects. If neither observed nor the
// manifests have a referenced value, the reference's example or default is used. With neither of those, the placeholder stays.
func (p *Plan) Simulate(meter *limit.Meter, observed Objects) (result Simulation, err error) {
	s := simulator{p, meter, observed, Objects{}}
	result.Manifests = Objects{}
	p.Graph.Walk(1, func(i int) {
		r := p.Resources[i]
		manifest, failed := s.render(r)
		if failed != nil {
			err = cmp.Or(err, fmt.Errorf("resource %q: %w", r.Name, failed))
		} else if !r.External() {
			result.Manifests[r.Name] = manifest
		}
	})
	if err != nil {
		return result, err
	}
	result.Outputs, err = s.values(p.outputs)
	if err != nil || p.Bundle.Spec.StatusFields == nil {
		return result, err
	}
	values, err := s.values(p.fields)
	if err == nil {
		result.Fields, err = p.fillFields(values)
	}
	return result, err
}

func (s simulator) render(r *Resource) (map[string]any, error) {
	values, err := s.values(r.values)
	size := 0
	for _, ref := range r.values {
		if err == nil && !r.External() {
			err = r.countValue(ref, values[ref.Name], &size)
		}
	}
	obj := &unstructured.Unstructured{}
	if err == nil {
		obj.Object, err = reference.Substitute(r.template, values)
	}
	if err == nil && !r.External() {
		err = label.Apply(s.Bundle, obj, nil)
	}
	if err != nil {
		return nil, err
	}
	unstructured.RemoveNestedField(obj.Object, "metadata", "labels", v1.LabelBundleUID)

	served := obj.DeepCopy()
	served.SetNamespace(cmp.Or(r.Namespace, s.Bundle.Namespace))
	if r.isSecret() {
		err = FoldStringData(served.Object)
	}
	overlay(served.Object, s.observed[r.Name])
	s.served[r.Name] = served.Object
	return obj.Object, err
}

// values resolves references. It omits a required one whose value is not known.
func (s simulator) values(refs []*reference.Reference) (map[string]any, error) {
	values := map[string]any{}
	for _, ref := range refs {
		value, err := ref.Find(s.meter, ref.Self(s.served.of))
		observed := s.anySource(ref.Reference, func(r *Resource) bool { return s.observed[r.Name] != nil })
		switch {
		case err == nil && (observed || ref.Example == nil):
		case errors.Is(err, limit.ErrExceeded), observed && !errors.Is(err, reference.ErrNoValue):
			return nil, fmt.Errorf("reference %q: %w", ref.Name, err)
		default:
			value = reference.Literal(cmp.Or(ref.Example, ref.Default))
		}
		if value != nil || ref.Optional {
			values[ref.Name] = value
		}
	}
	return values, nil
}

// overlay copies more into fields. Maps are merged, and all else is replaced.
func overlay(fields, more map[string]any) {
	for key, value := range more {
		inner, isMap := fields[key].(map[string]any)
		if over, alsoMap := value.(map[string]any); isMap && alsoMap {
			overlay(inner, over)
		} else {
			fields[key] = runtime.DeepCopyJSONValue(value)
		}
	}
}
