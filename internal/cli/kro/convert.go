package kro

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/gobuffalo/flect"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	kubejson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"sheaf.dev/sheaf/internal/cli/manifest"
	"sheaf.dev/sheaf/internal/cli/validate"
	"sheaf.dev/sheaf/internal/template/crd"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

var (
	schemaPath    = field.NewPath("spec", "schema")
	resourcesPath = field.NewPath("spec", "resources")
)

// Result is a converted definition.
type Result struct {
	Template *v1.BundleTemplate
	// Notes say where it differs from the definition, each with the place.
	Notes []string
}

type converter struct {
	ResourceGraphDefinition
	doc     manifest.Document
	account string

	api    v1.TemplateAPI
	inputs props
	// fields counts the input fields converted so far, for the limit mostFields.
	fields int
	notes  []string
	errs   []validate.Error
}

// Convert returns the template of a definition, whose Bundles act as a service account, if one is named. The error names each place that cannot be converted.
func Convert(ctx context.Context, doc manifest.Document, account string) (Result, error) {
	c := &converter{doc: doc, account: account, errs: validate.CheckFields[ResourceGraphDefinition](doc)}
	t := &v1.BundleTemplate{}
	if data, _ := doc.MarshalJSON(); len(c.errs) == 0 { // It was decoded from JSON.
		_ = kubejson.Unmarshal(data, &c.ResourceGraphDefinition) // Its fields are checked.
		t = c.template()
	}
	if len(c.errs) == 0 {
		c.limitFreeNames(t)
		c.check(ctx, t)
	}
	var err error
	for _, mistake := range c.errs {
		err = errors.Join(err, mistake)
	}
	return Result{t, c.notes}, err
}

func (c *converter) fail(at *field.Path, format string, args ...any) {
	mistake := validate.Error{File: c.doc.File, Line: c.doc.Line(at.String()), Field: at.String(), Message: at.String() + ": " + fmt.Sprintf(format, args...)}
	if !slices.ContainsFunc(c.errs, func(e validate.Error) bool { return e.Field == mistake.Field }) {
		c.errs = append(c.errs, mistake)
	}
}

func (c *converter) note(at *field.Path, format string, args ...any) {
	if text := at.String() + ": " + fmt.Sprintf(format, args...); !slices.Contains(c.notes, text) {
		c.notes = append(c.notes, text)
	}
}

func raw[T any](value T) *runtime.RawExtension {
	data, _ := json.Marshal(value) // It holds only JSON values.
	return &runtime.RawExtension{Raw: data}
}

func (c *converter) template() *v1.BundleTemplate {
	t := &v1.BundleTemplate{ObjectMeta: metav1.ObjectMeta{Name: c.Name, Labels: c.Labels, Annotations: c.Annotations}}
	t.SetGroupVersionKind(v1.BundleTemplateKind)
	delete(t.Annotations, corev1.LastAppliedConfigAnnotation)
	c.convertAPI()
	c.inputs = c.objectOf(c.Spec.Schema.Spec, schemaPath.Child("spec"), nil)
	c.inputs.Default = nil // Sheaf adds it.
	t.Spec.API, t.Spec.Inputs, t.Spec.Bundle = c.api, raw(c.inputs), *raw(c.bundle())
	if status := c.Spec.Schema.Status; len(status) > 0 {
		t.Spec.Status = raw(scope{converter: c, uses: new([]string)}.tree(status, schemaPath.Child("status")))
	}
	return t
}

func (c *converter) convertAPI() {
	s := c.Spec.Schema
	c.api = v1.TemplateAPI{Kind: s.Kind, Group: cmp.Or(s.Group, Group), Version: s.APIVersion, ShortNames: s.ShortNames, Categories: s.Categories}
	if plural := flect.Pluralize(strings.ToLower(s.Kind)); plural != crd.Resource(c.api).Resource {
		c.api.Plural = plural
	}
	c.note(schemaPath.Child("group"), "add %s to templates.groups of Sheaf's chart", c.api.Group)
	c.note(resourcesPath, "unlike kro, Sheaf waits until an object with no readyWhen is ready by the rules of its kind, and keeps data when an instance is deleted")
	if s.Scope != "" && s.Scope != "Namespaced" {
		c.fail(schemaPath.Child("scope"), "an instance is namespaced, because its Bundle acts with the rights of its namespace; remove the scope, and give the template a service account")
	}
	if len(s.Metadata) > 0 {
		c.fail(schemaPath.Child("metadata"), "a template cannot set metadata on its CRD; remove this, and label the CRD with kubectl, which Sheaf leaves alone")
	}
	for i, column := range s.Columns {
		if column.JSONPath == ".status.state" && s.Status["state"] == nil {
			column.JSONPath = `.status.conditions[?(@.type=="Ready")].reason`
			c.note(schemaPath.Child("additionalPrinterColumns").Index(i), "an instance has no status.state, so the column shows the reason of its Ready condition")
		}
		if column.Format != "" {
			c.note(schemaPath.Child("additionalPrinterColumns").Index(i), "a column has no format, which kubectl does not use")
		}
		c.api.Columns = append(c.api.Columns, v1.Column{Name: column.Name, Path: column.JSONPath, Type: column.Type, Description: column.Description, Wide: column.Priority > 0})
	}
}

// places map the path of a field in the template to its path in kro's definition.
var places = []struct {
	template   *regexp.Regexp
	definition string
}{
	{regexp.MustCompile(`^spec\.bundle\.resources(\[\d+\])\.spec\.object`), "spec.resources$1.template"},
	{regexp.MustCompile(`^spec\.bundle\.resources(\[\d+\])\.spec\.reference`), "spec.resources$1.externalRef.metadata"},
	{regexp.MustCompile(`^spec\.bundle\.resources(\[\d+\])\.when`), "spec.resources$1.includeWhen"},
	{regexp.MustCompile(`^spec\.bundle\.`), "spec."},
	{regexp.MustCompile(`^spec\.inputs`), "spec.schema.spec"},
	{regexp.MustCompile(`\.properties\.`), "."},
	{regexp.MustCompile(`^spec\.api\.columns`), "spec.schema.additionalPrinterColumns"},
	{regexp.MustCompile(`^spec\.api`), "spec.schema"},
	{regexp.MustCompile(`^spec\.status`), "spec.schema.status"},
}

func placeOf(templateField string) *field.Path {
	for _, p := range places {
		templateField = p.template.ReplaceAllString(templateField, p.definition)
	}
	return field.NewPath(templateField)
}

// check reports what "sheaf validate" would find in the template, at the place in the definition.
func (c *converter) check(ctx context.Context, t *v1.BundleTemplate) {
	doc := c.doc
	doc.Object = nil
	_ = kubejson.Unmarshal(raw(t).Raw, &doc.Object) // It has just been encoded.
	read, mistakes := validate.ReadTemplate(ctx, doc, nil)
	refusals, _ := read.Review(ctx)
	for _, mistake := range append(mistakes, refusals...) {
		c.fail(placeOf(mistake.Field), "%s", mistake.Message)
	}
}
