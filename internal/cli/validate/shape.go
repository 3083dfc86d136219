package validate

import (
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"sheaf.dev/sheaf/internal/bundle/reference"
	"sheaf.dev/sheaf/internal/bundle/suggest"
	"sheaf.dev/sheaf/internal/kube"
)

// checkShape reports each unknown field and each value of the wrong type. A decoder would stop at the first error, and would
// reject placeholders. prefix is empty for the Bundle's own fields, where placeholders are not replaced.
func (c *checker) checkShape(value any, typ reflect.Type, at *field.Path, prefix string) {
	for typ.Kind() == reflect.Pointer {
		typ = typ.Elem()
	}
	if text, _ := value.(string); value == nil || prefix != "" && reference.IsPlaceholder(text) {
		return
	}

	fields, isMap := value.(map[string]any)
	items, isList := value.([]any)
	custom := isCustom(typ)
	switch {
	case !custom && isMap && typ.Kind() == reflect.Struct:
		if typ == reflect.TypeFor[metav1.ObjectMeta]() {
			c.checkLabels(fields["labels"], at.Child("labels"), prefix)
		}
		known := kube.FieldsOf(typ)
		for _, name := range slices.Sorted(maps.Keys(fields)) {
			if inner, ok := known[name]; ok {
				c.checkShape(fields[name], inner, at.Child(name), prefix)
			} else {
				c.add(at.Child(name).String(), "%s%s has no field %q%s", prefix, typ.Name(), name, suggest.Near(name, maps.Keys(known)))
			}
		}
	case !custom && isMap && typ.Kind() == reflect.Map:
		for _, name := range slices.Sorted(maps.Keys(fields)) {
			c.checkShape(fields[name], typ.Elem(), at.Child(name), prefix)
		}
	case !custom && isList && typ.Kind() == reflect.Slice:
		for i, item := range items {
			c.checkShape(item, typ.Elem(), at.Index(i), prefix)
		}
	default:
		c.checkLeaf(value, typ, at, prefix)
	}
}

// isCustom reports whether a type reads its own JSON, as a quantity does.
func isCustom(typ reflect.Type) bool {
	return reflect.PointerTo(typ).Implements(reflect.TypeFor[json.Unmarshaler]())
}

// checkLeaf checks that a value decodes into a type. Its message never quotes the value, which may be secret.
func (c *checker) checkLeaf(value any, typ reflect.Type, at *field.Path, prefix string) {
	if text, _ := value.(string); prefix != "" && strings.Contains(text, "!{") && (typ.Kind() == reflect.Struct && isCustom(typ) || typ == reflect.TypeFor[[]byte]()) {
		return // A quantity or base64 text cannot be checked while part of it is a placeholder.
	}
	data, _ := json.Marshal(value)
	if json.Unmarshal(data, reflect.New(typ).Interface()) == nil {
		return
	}
	want := map[reflect.Kind]string{
		reflect.String: "a string; quote it", reflect.Bool: "true or false", reflect.Map: "a map", reflect.Slice: "a list",
		reflect.Int32: "a whole number", reflect.Int64: "a whole number",
	}[typ.Kind()]
	if typ == reflect.TypeFor[[]byte]() {
		want = "text in base64"
	} else if want == "" {
		want = "a valid " + typ.Name()
	}
	name := at.String()
	if _, inner, ok := strings.Cut(name, ".spec.object."); ok && prefix != "" {
		name = inner
	}
	c.add(at.String(), "%s%s must be %s", prefix, name, want)
}
