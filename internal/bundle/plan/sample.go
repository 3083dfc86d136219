package plan

import (
	"cmp"
	"fmt"

	"k8s.io/apimachinery/pkg/util/sets"

	"sheaf.dev/sheaf/internal/bundle/reference"
)

// Sample returns the resource's manifest with each reference's example, or else
// its default, put in. The other placeholders stay.
func (r *Resource) Sample() (map[string]any, error) {
	sample, err := r.withExamples()
	if err == nil && r.isSecret() {
		// stringData is only checked, and then dropped: it accepts any scalar, and its placeholders must not be encoded as base64.
		err = FoldStringData(map[string]any{"stringData": sample["stringData"]})
		delete(sample, "stringData")
	}
	return sample, err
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
