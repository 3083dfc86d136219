package crds

import (
	"encoding/json"
	"sync"

	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/kube-openapi/pkg/validation/spec"
	"k8s.io/kube-openapi/pkg/validation/strfmt"
	openapi "k8s.io/kube-openapi/pkg/validation/validate"
)

var schemas = sync.OnceValue(func() map[string]*spec.Schema {
	crds, err := ByKind()
	utilruntime.Must(err) // A test reads them.
	byKind := map[string]*spec.Schema{}
	for kind, c := range crds {
		data, _ := json.Marshal(c.Spec.Versions[0].Schema.OpenAPIV3Schema) // API types marshal.
		byKind[kind] = &spec.Schema{}
		utilruntime.Must(json.Unmarshal(data, byKind[kind]))
	}
	return byKind
})

// Validate applies the types, patterns, bounds and choices of one of Sheaf's kinds to an object.
func Validate(kind string, object map[string]any) []error {
	return openapi.NewSchemaValidator(schemas()[kind], nil, "", strfmt.Default).Validate(object).Errors
}
