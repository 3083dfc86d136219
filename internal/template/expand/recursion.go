package expand

import (
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"sheaf.dev/sheaf/internal/bundle/inventory"
)

var errEndless = errors.New("every instance would declare another instance of this same template, without end; give this resource a when that ends the nesting")

// Recursions finds the resources that declare an instance of the template's own kind.
func (t *Template) Recursions(own schema.GroupKind) (found []Error) {
	for i, r := range t.resources {
		object, _, _ := unstructured.NestedMap(r.source, "spec", "object")
		if (&unstructured.Unstructured{Object: object}).GroupVersionKind().GroupKind() != own {
			continue
		}
		err := errEndless
		if r.when != nil || len(r.loops) > 0 {
			err = fmt.Errorf("it declares an instance of this same template; children nest at most %d deep", inventory.MaxDepth)
		}
		found = append(found, Error{bundlePath.Child("resources").Index(i).String(), err})
	}
	return found
}
