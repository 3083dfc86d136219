package plan

import (
	"cmp"
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"

	"sheaf.dev/sheaf/internal/bundle/label"
	"sheaf.dev/sheaf/internal/bundle/reference"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// Sample returns the resource's manifest with each reference's example, or else
// its default, put in. The other placeholders stay.
func (r *Resource) Sample() (map[string]any, error) {
	sample, err := r.withExamples()
	if err == nil && r.isSecret() {
		// Any scalar will do there, and placeholders are not in base64.
		err = foldStringData(map[string]any{"stringData": sample["stringData"]})
		delete(sample, "stringData")
	}
	return sample, err
}

// Manifests returns the objects as Sample does, but whole and with the Bundle's labels.
func (p *Plan) Manifests() (all []map[string]any, err error) {
	for _, r := range p.Resources {
		if r.External() {
			continue
		}
		obj := &unstructured.Unstructured{}
		obj.Object, err = r.withExamples()
		if err == nil {
			err = label.Apply(p.Bundle, obj, nil)
		}
		if err != nil {
			return nil, fmt.Errorf("resource %q: %w", r.Name, err)
		}
		unstructured.RemoveNestedField(obj.Object, "metadata", "labels", v1.LabelBundleUID)
		all = append(all, obj.Object)
	}
	return all, nil
}

func (r *Resource) withExamples() (map[string]any, error) {
	values, size := map[string]any{}, 0
	for _, ref := range r.values {
		if value := reference.Literal(cmp.Or(ref.Example, ref.Default)); value != nil {
			if err := r.countValue(ref, value, &size); err != nil {
				return nil, fmt.Errorf("reference %q: %w", ref.Name, err)
			}
			values[ref.Name] = value
		}
	}
	return reference.Substitute(r.template, values)
}

// SecretFields returns the fields, such as spec.env[0].value, that allowSecret lets a Secret's value into.
func (r *Resource) SecretFields() (fields []string) {
	secret := sets.New[string]()
	for _, ref := range r.values {
		if ref.Secret {
			secret.Insert(ref.Name)
		}
	}
	for _, use := range reference.Uses(r.template) {
		if secret.Has(use.Name) {
			fields = append(fields, use.Field.String())
		}
	}
	return fields
}
