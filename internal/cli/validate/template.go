package validate

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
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
	// FreeNames are mistakes only in a new revision, so ReadTemplate does not return them with the others.
	FreeNames []Error
	Warnings  []Error
}

// IsTemplate reports whether a document is a BundleTemplate.
func IsTemplate(doc manifest.Document) bool {
	return doc.GroupVersionKind().GroupKind() == v1.BundleTemplateKind.GroupKind()
}

// ReadTemplate reads a template as far as it can, and returns every mistake, by line.
func ReadTemplate(doc manifest.Document) (Template, []Error) {
	c := &checker{doc: doc}
	delete(doc.Object, "status")
	c.checkHead(v1.BundleTemplateKind.Kind)
	c.checkShape(doc.Object, reflect.TypeFor[v1.BundleTemplate](), nil, "")
	c.checkSchema(v1.BundleTemplateKind.Kind)

	// The decoder skips what has the wrong type, and that is reported already.
	t := Template{BundleTemplate: &v1.BundleTemplate{}}
	data, _ := doc.MarshalJSON()
	_ = json.Unmarshal(data, t.BundleTemplate)
	if err := crd.CheckNames(t.BundleTemplate, nil); err != nil {
		c.add("spec.api", "%v", err)
	}
	t.Compiled = expand.Compile(t.Spec.TemplateContent)
	_, errs := rollout.ParseSettings(t.Spec.Rollout)
	for _, err := range slices.Concat(t.Compiled.Errors, errs) {
		at := schemaKey.ReplaceAllString(err.Field, "properties.$1")
		c.add(at, "%s: %v", lastField.FindString(at), err.Err)
	}
	for _, free := range t.Compiled.FreeNames() {
		t.FreeNames = append(t.FreeNames, Error{doc.File, doc.Line(free.Field), free.Field, fmt.Sprintf("%s: %v", inObject.ReplaceAllString(free.Field, ""), free.Err)})
	}
	for _, recursion := range t.Compiled.Recursions(crd.Kind(t.Spec.API).GroupKind()) {
		t.Warnings = append(t.Warnings, Error{doc.File, doc.Line(recursion.Field), recursion.Field, "warning: " + recursion.Err.Error()})
	}
	c.checkLiterals()
	slices.SortStableFunc(c.mistakes, func(a, b Error) int { return a.Line - b.Line })
	return t, c.mistakes
}

var (
	schemaKey = regexp.MustCompile(`properties\[([^]]*)\]`)
	inObject  = regexp.MustCompile(`^.*\.spec\.(object|reference)\.`)
	lastField = regexp.MustCompile(`[^.]*$`)
)

// checkLiterals checks the template's Bundle and its built-in objects against their Go types. It skips values with an expression.
func (c *checker) checkLiterals() {
	at := field.NewPath("spec", "bundle")
	written, _, _ := unstructured.NestedFieldNoCopy(c.doc.Object, "spec", "bundle")
	spec, _ := withoutExpressions(written).(map[string]any)
	resources, _ := spec["resources"].([]any)
	for i, item := range resources {
		r, _ := item.(map[string]any)
		delete(r, "when")
		delete(r, "forEach")
		if object, found, _ := unstructured.NestedMap(r, "spec", "object"); found {
			c.checkKind(object, at.Child("resources").Index(i).Child("spec", "object"), fmt.Sprintf("resource %d: ", i+1))
		}
	}
	if spec != nil {
		c.checkShape(spec, reflect.TypeFor[v1.BundleSpec](), at, "")
	}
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
func Instance(ctx context.Context, doc manifest.Document, api v1.TemplateAPI, t *expand.Template, namespace string) (*v1.Bundle, []Error) {
	c, kind := &checker{doc: doc}, crd.Kind(api)
	in := expand.InstanceOf(&doc.Unstructured)
	in.Namespace = cmp.Or(in.Namespace, namespace)
	if doc.GroupVersionKind() != kind {
		c.add("apiVersion", "apiVersion is %q, and the template serves %s", doc.GetAPIVersion(), kind.GroupVersion())
	}
	c.checkName()
	c.checkShape(doc.Object["metadata"], reflect.TypeFor[metav1.ObjectMeta](), field.NewPath("metadata"), "")
	for _, key := range slices.Sorted(maps.Keys(doc.Object)) {
		if !slices.Contains([]string{"apiVersion", "kind", "metadata", "spec", "status"}, key) || key == "spec" && doc.Object[key] != nil && in.Inputs == nil {
			c.add(key, "the inputs of a %s belong in the map spec", kind.Kind)
		}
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

	spec, err := t.Expand(in, limit.NewMeter(ctx, limit.NewLane(), nil, func() {}))
	if err != nil {
		c.add("spec", "%s %s: %v", kind.Kind, in.Name, err)
		return nil, c.mistakes
	}
	b := expand.NewBundle(kind.GroupKind(), in, spec)
	expanded := doc
	expanded.Object, _ = runtime.DefaultUnstructuredConverter.ToUnstructured(b) // It was decoded from JSON.
	_, mistakes := Bundle(ctx, expanded, in.Namespace)
	for i := range mistakes {
		mistakes[i].Message = fmt.Sprintf("the Bundle of %s %s: %s", kind.Kind, in.Name, mistakes[i].Message)
	}
	return b, mistakes
}
