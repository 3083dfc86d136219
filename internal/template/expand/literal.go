package expand

import (
	"maps"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"sheaf.dev/sheaf/internal/bundle/suggest"
	"sheaf.dev/sheaf/internal/kube"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// An instance's author may have fewer permissions than the Bundle. So the fields that decide the Bundle's permissions
// must be literal. So must the maps and lists that hold them, so that no input can add such a field.

// checkFields returns a map whose keys are fields of T or extra ones, or nil.
func checkFields[T any](c compiler, value any, at *field.Path, literal []string, extra ...string) map[string]any {
	fields, isMap := value.(map[string]any)
	if !isMap {
		c.fail(at, "it must be a map, not an expression or a single value")
	}
	known := sets.KeySet(kube.FieldsOf(reflect.TypeFor[T]())).Insert(extra...)
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		if !known.Has(key) {
			c.fail(at.Child(key), "there is no field %q%s", key, suggest.Near(key, maps.Keys(known)))
		}
	}
	c.checkLiteral(fields, at, literal...)
	return fields
}

func (c compiler) checkLiteral(fields map[string]any, at *field.Path, keys ...string) {
	for _, key := range keys {
		if text, _ := fields[key].(string); strings.Contains(text, "!{") {
			c.fail(at.Child(key), "it must be literal, because the author of an instance may have fewer permissions than its Bundle")
		}
	}
}

func (c compiler) checkList(value any, at *field.Path, check func(any, *field.Path)) {
	items, isList := value.([]any)
	if value != nil && !isList || len(items) > v1.MaxResources {
		c.fail(at, "it must be a list of at most %d items, not an expression; use when and forEach", v1.MaxResources)
		return
	}
	for i, item := range items {
		check(item, at.Index(i))
	}
}

// checkSpec checks the template's Bundle, or one that is nested in it.
func (c compiler) checkSpec(value any, at *field.Path, nested bool) {
	spec := checkFields[v1.BundleSpec](c, value, at, []string{"serviceAccountName", "adopt"})
	if !nested && spec["statusFields"] != nil {
		c.fail(at.Child("statusFields"), "Sheaf makes it from the template's spec.status; write the fields there")
	}
	checkReference := func(value any, at *field.Path) {
		checkFields[v1.Reference](c, value, at, []string{"name", "allowSecret"})
	}
	c.checkList(spec["outputs"], at.Child("outputs"), checkReference)
	c.checkList(spec["resources"], at.Child("resources"), func(value any, at *field.Path) {
		var extra []string
		if !nested {
			extra = []string{"when", "forEach"}
		}
		r := checkFields[v1.Resource](c, value, at, []string{"adopt"}, extra...)
		if name, _ := r["name"].(string); name == "" {
			c.fail(at.Child("name"), "a resource needs a name")
		}
		if _, isMap := r["forEach"].(map[string]any); r["forEach"] != nil && !isMap {
			c.fail(at.Child("forEach"), "it must map names to expressions, as in {queue: inputs.queues}")
		}
		c.checkList(r["references"], at.Child("references"), checkReference)
		c.checkObject(checkFields[v1.ResourceSpec](c, r["spec"], at.Child("spec"), nil), at.Child("spec"))
	})
}

func (c compiler) checkObject(spec map[string]any, at *field.Path) {
	key := "object"
	if spec["reference"] != nil {
		key = "reference"
	}
	object, _ := spec[key].(map[string]any)
	apiVersion, _ := object["apiVersion"].(string)
	kind, _ := object["kind"].(string)
	if len(spec) != 1 || apiVersion == "" || kind == "" {
		c.fail(at, "it needs an object or a reference, with a literal apiVersion and kind")
	}
	c.checkLiteral(object, at.Child(key), "apiVersion", "kind")
	if key == "object" && isBundle(object) {
		c.checkSpec(object["spec"], at.Child(key, "spec"), true)
	}
}

func isBundle(object map[string]any) bool {
	return (&unstructured.Unstructured{Object: object}).GroupVersionKind().GroupKind() == v1.BundleKind.GroupKind()
}

func walkStrings(value any, at *field.Path, visit func(string, *field.Path)) {
	switch value := value.(type) {
	case string:
		visit(value, at)
	case []any:
		for i, item := range value {
			walkStrings(item, at.Index(i), visit)
		}
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			walkStrings(value[key], at.Child(key), visit)
		}
	}
}
