package expand

import (
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"sheaf.dev/sheaf/internal/bundle/suggest"
	"sheaf.dev/sheaf/internal/kube"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// An instance's author may have fewer rights than the Bundle. So the fields that decide its rights are
// literal, and so are the maps and lists that hold them: no input can add such a field.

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

var (
	// powerful matches the fields that name a Secret, an account or a namespace.
	powerful = regexp.MustCompile(`(?i)\.(namespace|serviceAccount|serviceAccountName|secretName|(secret|secretRef|secretKeyRef|imagePullSecrets\[\d+\]|subjects\[\d+\]|roleRef)\.name)$`)
	ownName  = regexp.MustCompile(`\.spec\.(object\.metadata|reference)\.name$`)
	// wholeInput matches an expression that gives an input as it is, and captures its path.
	wholeInput = regexp.MustCompile(`^inputs((?:\.\??\w+)+)(?:\.orValue\(.*\))?$`)
)

// warnOfNames finds each input with no enum or pattern that is the whole name of a Secret, an account or a namespace.
func (c compiler) warnOfNames(spec any, at *field.Path) {
	fields, _ := spec.(map[string]any)
	object, isObject := fields["object"].(map[string]any)
	if !isObject {
		object, _ = fields["reference"].(map[string]any)
	}
	named := slices.Contains([]any{"Secret", "ServiceAccount", "Namespace"}, object["kind"])
	walkStrings(spec, at, func(text string, at *field.Path) {
		if source := unwrap(text); source != text && (powerful.MatchString(at.String()) || named && ownName.MatchString(at.String())) {
			if input := c.freeInput(source); input != "" {
				c.Warnings = append(c.Warnings, Error{at.String(), fmt.Errorf("%s is the whole name, so the author of an instance can choose any; give that input an enum or a pattern, or add a prefix", input)})
			}
		}
	})
}

// freeInput returns the input that an expression gives as it is, if that can be any text.
func (c compiler) freeInput(source string) string {
	for range len(c.variables) {
		if v := c.variables[source]; v != nil {
			source = v.Source
		}
	}
	for _, l := range c.resource.loops {
		if rest, found := strings.CutPrefix(source, l.variable); found {
			source = l.items.Source + rest
		}
	}
	match := wholeInput.FindStringSubmatch(source)
	if match == nil {
		return ""
	}
	schema := *c.Inputs.Schema
	path := strings.TrimSuffix(strings.ReplaceAll(match[1], "?", ""), ".orValue")
	for name := range strings.SplitSeq(path[1:], ".") {
		schema = schema.Properties[name]
		if schema.Items != nil && schema.Items.Schema != nil {
			schema = *schema.Items.Schema
		}
	}
	if len(schema.Enum) > 0 || schema.Pattern != "" {
		return ""
	}
	return "inputs" + path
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
