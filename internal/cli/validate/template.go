package validate

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"sheaf.dev/sheaf/internal/bundle/limit"
	"sheaf.dev/sheaf/internal/bundle/suggest"
	"sheaf.dev/sheaf/internal/cli/manifest"
	"sheaf.dev/sheaf/internal/template/crd"
	"sheaf.dev/sheaf/internal/template/expand"
	"sheaf.dev/sheaf/internal/template/rollout"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// Template is a BundleTemplate, compiled.
type Template struct {
	*v1.BundleTemplate
	Compiled *expand.Template

	doc   manifest.Document
	kinds Kinds
	// sound says that ReadTemplate has found no mistake.
	sound bool
}

// IsTemplate reports whether a document is a BundleTemplate.
func IsTemplate(doc manifest.Document) bool {
	return doc.GroupVersionKind().GroupKind() == v1.BundleTemplateKind.GroupKind()
}

// ReadTemplate reads a template as far as it can, and returns every mistake for which it cannot be used, by line.
func ReadTemplate(ctx context.Context, doc manifest.Document, kinds Kinds) (Template, []Error) {
	c := &checker{doc: doc, kinds: kinds}
	delete(doc.Object, "status")
	c.checkHead(v1.BundleTemplateKind.Kind)
	c.checkShape(doc.Object, reflect.TypeFor[v1.BundleTemplate](), nil, "")
	c.checkSchema(v1.BundleTemplateKind.Kind)

	// The decoder skips what has the wrong type, and that is reported already.
	t := Template{BundleTemplate: &v1.BundleTemplate{}, doc: doc, kinds: kinds}
	data, _ := doc.MarshalJSON()
	_ = json.Unmarshal(data, t.BundleTemplate)
	if err := crd.CheckNames(t.BundleTemplate, nil); err != nil {
		c.add("spec.api", "%v", err)
	}
	t.Compiled = expand.Compile(t.Spec.TemplateContent)
	_, errs := rollout.ParseSettings(t.Spec.Rollout)
	refused := crd.CheckColumns(t.Spec.API)
	if t.Compiled.Inputs != nil && len(c.mistakes) == 0 {
		refused = append(refused, crd.Check(ctx, t.Compiled.Definition(t.Name, t.Spec.API))...)
	}
	for _, err := range refused {
		errs = append(errs, expand.Error{Field: err.Field, Err: errors.New(err.ErrorBody())})
	}
	for _, err := range slices.Concat(t.Compiled.Errors, errs) {
		at := schemaKey.ReplaceAllString(err.Field, "properties.$1")
		c.add(at, "%s: %v", lastField.FindString(at), err.Err)
	}
	c.checkBundle(t.Compiled)
	slices.SortStableFunc(c.mistakes, func(a, b Error) int { return a.Line - b.Line })
	t.sound = len(c.mistakes) == 0
	return t, c.mistakes
}

var (
	schemaKey = regexp.MustCompile(`properties\[([^]]*)\]`)
	lastField = regexp.MustCompile(`[^.]*$`)
)

// checkBundle checks the fields and the types of the template's Bundle and of its objects.
func (c *checker) checkBundle(t *expand.Template) {
	at := field.NewPath("spec", "bundle")
	written, _, _ := unstructured.NestedMap(c.doc.Object, "spec", "bundle")
	spec, _ := withoutExpressions(written).(map[string]any)
	resources, _ := spec["resources"].([]any)
	kinds := make([]schema.GroupVersionKind, len(resources))
	for i, item := range resources {
		r, _ := item.(map[string]any)
		delete(r, "when")
		delete(r, "forEach")
		object, _, _ := unstructured.NestedMap(r, "spec", "object")
		named, _, _ := unstructured.NestedMap(r, "spec", "reference")
		if object != nil {
			named = object
		}
		kinds[i] = (&unstructured.Unstructured{Object: named}).GroupVersionKind()
		if object == nil {
			continue
		}
		source, _, _ := unstructured.NestedMap(written["resources"].([]any)[i].(map[string]any), "spec", "object")
		if sample := t.Sample(i); sample != nil {
			object = sample
		}
		if kinds[i].GroupKind() == (schema.GroupKind{Kind: "Secret"}) {
			delete(object, "stringData") // Any scalar will do there.
		}
		c.checkKind(object, source, at.Child("resources").Index(i).Child("spec", "object"), fmt.Sprintf("resource %d: ", i+1))
	}
	for _, l := range t.Lookups() {
		c.checkPath(kinds[l.Resource], l.Path, l.Field)
	}
	c.checkShape(spec, reflect.TypeFor[v1.BundleSpec](), at, "")
}

// withoutExpressions returns a copy in which a value with an expression is absent, and so is a key with one.
func withoutExpressions(value any) any {
	switch value := value.(type) {
	case string:
		if strings.Contains(value, "!{") {
			return nil
		}
	case []any:
		items := make([]any, len(value))
		for i, item := range value {
			items[i] = withoutExpressions(item)
		}
		return items
	case map[string]any:
		fields := map[string]any{}
		for key, item := range value {
			if !strings.Contains(key, "!{") {
				fields[key] = withoutExpressions(item)
			}
		}
		return fields
	}
	return value
}

// Instance returns the Bundle of an instance, and every mistake. The Bundle is nil if the instance cannot be expanded.
func Instance(ctx context.Context, doc manifest.Document, api v1.TemplateAPI, t *expand.Template, namespace string, kinds Kinds) (*v1.Bundle, []Error) {
	c, kind := &checker{doc: doc}, crd.Kind(api)
	in := expand.InstanceOf(&doc.Unstructured)
	in.Namespace = cmp.Or(in.Namespace, namespace)
	if given := doc.GroupVersionKind(); given != kind && !slices.Contains(api.OlderVersions, given.Version) {
		c.add("apiVersion", "apiVersion is %q, and the template serves %s", doc.GetAPIVersion(), kind.GroupVersion())
	}
	c.checkName()
	c.checkShape(doc.Object["metadata"], reflect.TypeFor[metav1.ObjectMeta](), field.NewPath("metadata"), "")
	for _, key := range slices.Sorted(maps.Keys(doc.Object)) {
		if !slices.Contains([]string{"apiVersion", "kind", "metadata", "spec", "status"}, key) || key == "spec" && doc.Object[key] != nil && in.Inputs == nil {
			c.add(key, "the inputs of a %s belong in the map spec", kind.Kind)
		}
	}
	if in.Inputs == nil && t.Inputs.NeedsSpec() {
		c.add("spec", "spec is required")
	}
	_, unknown := t.Inputs.Read(in.Inputs)
	for _, name := range unknown {
		c.add("spec."+name, "%s has no input %q%s", kind.Kind, name, suggest.Near(name, maps.Keys(t.Inputs.Schema.Properties)))
	}
	for _, err := range t.Inputs.Validate(ctx, in.Inputs) {
		err.BadValue = field.OmitValueType{} // It may be secret.
		c.add(err.Field, "%v", err)
	}
	if len(c.mistakes) > 0 {
		return nil, c.mistakes
	}

	b, mistakes, err := expandAndCheck(ctx, doc, kind.GroupKind(), in, t, kinds)
	if err != nil {
		c.add("spec", "%s %s: %v", kind.Kind, in.Name, err)
		return nil, c.mistakes
	}
	for i := range mistakes {
		mistakes[i].Message = fmt.Sprintf("the Bundle of %s %s: %s", kind.Kind, in.Name, mistakes[i].Message)
	}
	return b, mistakes
}

// expandAndCheck returns an instance's Bundle with its mistakes, or why there is none.
func expandAndCheck(ctx context.Context, doc manifest.Document, kind schema.GroupKind, in expand.Instance, t *expand.Template, kinds Kinds) (*v1.Bundle, []Error, error) {
	spec, err := t.Expand(in, limit.Alone(ctx))
	if err != nil {
		return nil, nil, err
	}
	b := expand.NewBundle(kind, in, spec)
	doc.Object, _ = runtime.DefaultUnstructuredConverter.ToUnstructured(b) // It was decoded from JSON.
	_, mistakes := Bundle(ctx, doc, in.Namespace, kinds)
	return b, mistakes, nil
}
