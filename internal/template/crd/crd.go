// Package crd generates a template's CustomResourceDefinition, and applies its schema as the API server would.
package crd

import (
	"cmp"
	_ "embed"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"sigs.k8s.io/yaml"

	"sheaf.dev/sheaf/internal/kube"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// DefaultGroup is the API group of a template that names none.
const DefaultGroup = "apps.sheaf.dev"

// Kind returns the kind of a template's instances.
func Kind(api v1.TemplateAPI) schema.GroupVersionKind {
	return schema.GroupVersionKind{Group: cmp.Or(api.Group, DefaultGroup), Version: cmp.Or(api.Version, "v1"), Kind: api.Kind}
}

// AcceptedAPI returns the API with which a template's kind is served. It differs from spec.api while a change is rejected.
func AcceptedAPI(t *v1.BundleTemplate) v1.TemplateAPI { return *cmp.Or(t.Status.API, &t.Spec.API) }

// Resource returns the API resource of a template's instances. Its GroupResource is the name of the CRD.
func Resource(api v1.TemplateAPI) schema.GroupVersionResource {
	resource, _ := meta.UnsafeGuessKindToResource(Kind(api))
	if stem, found := strings.CutSuffix(resource.Resource, "ies"); found && strings.HasSuffix(api.Kind, "y") && strings.ContainsAny(stem[max(len(stem)-1, 0):], "aeiou") {
		resource.Resource = stem + "ys" // The guess makes "gatewaies" of Gateway.
	}
	resource.Resource = cmp.Or(api.Plural, resource.Resource)
	return resource
}

// CheckNames returns what is wrong with a template's name or API group. If groups is empty, any group that is not reserved is allowed.
func CheckNames(t *v1.BundleTemplate, groups []string) error {
	const longestName = 200
	switch group := Kind(t.Spec.API).Group; {
	case len(t.Name) > longestName:
		return fmt.Errorf("the name of a template may have at most %d characters", longestName)
	case group == v1.GroupVersion.Group || kube.BuiltinGroup(group):
		return fmt.Errorf("spec.api.group: %s is reserved; choose another", group)
	case len(groups) > 0 && !slices.Contains(groups, group):
		return fmt.Errorf("spec.api.group: the controller serves only %s; add %s to the chart's templates.groups", strings.Join(groups, ", "), group)
	}
	return nil
}

//go:embed status.yaml
var statusText []byte

var ownStatus = sync.OnceValue(func() (status apiextv1.JSONSchemaProps) {
	utilruntime.Must(yaml.UnmarshalStrict(statusText, &status))
	return status
})

// IsOwnStatusField reports whether Sheaf has a field of this name in the status of every instance.
func IsOwnStatusField(name string) bool {
	_, own := ownStatus().Properties[name]
	return own
}

// AddedFields returns the fields of an instance's status that its template adds, apart from nulls, which the server would drop.
func AddedFields(status any) map[string]any {
	all, _ := status.(map[string]any)
	fields := map[string]any{}
	for name, value := range all {
		if value != nil && !IsOwnStatusField(name) {
			fields[name] = value
		}
	}
	return fields
}

// Generate returns the CRD of a template. statusFields are the names that its status adds.
func Generate(template string, api v1.TemplateAPI, inputs *Inputs, statusFields []string) *apiextv1.CustomResourceDefinition {
	status := ownStatus()
	status.Properties = maps.Clone(status.Properties)
	for _, name := range statusFields {
		status.Properties[name] = apiextv1.JSONSchemaProps{XPreserveUnknownFields: new(true), Description: "A field of the template's status."}
	}
	root := &apiextv1.JSONSchemaProps{
		Type: "object", Description: cmp.Or(inputs.Schema.Description, fmt.Sprintf("%s is a kind of the BundleTemplate %s. Each object becomes a Bundle.", api.Kind, template)),
		Properties: map[string]apiextv1.JSONSchemaProps{"spec": *inputs.Schema, "status": status},
	}
	if inputs.NeedsSpec() {
		root.Required = []string{"spec"}
	}
	kind, resource := Kind(api), Resource(api)
	current := apiextv1.CustomResourceDefinitionVersion{
		Name: kind.Version, Served: true, Storage: true,
		Schema:                   &apiextv1.CustomResourceValidation{OpenAPIV3Schema: root},
		Subresources:             &apiextv1.CustomResourceSubresources{Status: &apiextv1.CustomResourceSubresourceStatus{}},
		AdditionalPrinterColumns: columns(api.Columns),
	}
	c := &apiextv1.CustomResourceDefinition{
		ObjectMeta: metav1.ObjectMeta{Name: resource.GroupResource().String(), Annotations: map[string]string{v1.AnnotationEnabled: "true", v1.AnnotationTemplate: template}},
		Spec: apiextv1.CustomResourceDefinitionSpec{
			Group: kind.Group, Scope: apiextv1.NamespaceScoped,
			Names:    apiextv1.CustomResourceDefinitionNames{Kind: kind.Kind, Plural: resource.Resource, ShortNames: api.ShortNames, Categories: api.Categories},
			Versions: []apiextv1.CustomResourceDefinitionVersion{current},
		},
	}
	for _, name := range api.OlderVersions {
		AddVersion(c, name, true)
	}
	apiextv1.SetObjectDefaults_CustomResourceDefinition(c)
	return c
}

// AddVersion adds a deprecated version to a generated CRD, unless that has one of this name.
func AddVersion(c *apiextv1.CustomResourceDefinition, name string, served bool) {
	if slices.ContainsFunc(c.Spec.Versions, func(v apiextv1.CustomResourceDefinitionVersion) bool { return v.Name == name }) {
		return
	}
	older := c.Spec.Versions[0]
	older.DeprecationWarning = new(fmt.Sprintf("%s %s is deprecated; use %s, which has the same fields", name, c.Spec.Names.Kind, older.Name))
	older.Name, older.Served, older.Storage, older.Deprecated = name, served, false, true
	c.Spec.Versions = append(c.Spec.Versions, older)
}

// columns puts a template's columns after those that say whether an instance is Ready.
func columns(own []v1.Column) []apiextv1.CustomResourceColumnDefinition {
	const ready = `.status.conditions[?(@.type=="Ready")].`
	standard := func(all ...v1.Column) []v1.Column {
		return slices.DeleteFunc(all, func(c v1.Column) bool {
			return slices.ContainsFunc(own, func(o v1.Column) bool { return strings.EqualFold(o.Name, c.Name) })
		})
	}
	var all []apiextv1.CustomResourceColumnDefinition
	for _, c := range slices.Concat(standard(v1.Column{Name: "Ready", Path: ready + "status"}, v1.Column{Name: "Reason", Path: ready + "reason"}), own, standard(
		v1.Column{Name: "Revision", Type: "integer", Path: ".status.templateRevision"},
		v1.Column{Name: "Age", Type: "date", Path: ".metadata.creationTimestamp"},
		v1.Column{Name: "Message", Path: ready + "message", Wide: true})) {
		column := apiextv1.CustomResourceColumnDefinition{Name: c.Name, Type: cmp.Or(c.Type, "string"), JSONPath: c.Path, Description: c.Description}
		if c.Wide {
			column.Priority = 1
		}
		all = append(all, column)
	}
	return all
}
