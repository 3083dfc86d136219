// Package crd generates a template's CustomResourceDefinition, and applies its schema as the API server would.
package crd

import (
	"cmp"
	_ "embed"
	"fmt"
	"slices"
	"strings"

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

// Resource returns where they are served. Its GroupResource is the name of the CRD.
func Resource(api v1.TemplateAPI) schema.GroupVersionResource {
	resource, _ := meta.UnsafeGuessKindToResource(Kind(api))
	if stem, found := strings.CutSuffix(resource.Resource, "ies"); found && strings.HasSuffix(api.Kind, "y") && strings.ContainsAny(stem[max(len(stem)-1, 0):], "aeiou") {
		resource.Resource = stem + "ys" // The guess makes "gatewaies" of Gateway.
	}
	resource.Resource = cmp.Or(api.Plural, resource.Resource)
	return resource
}

// CheckNames returns what is wrong with the names of a template. Without groups, it may use any that is free.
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

// Generate returns the CRD of a template.
func Generate(template string, api v1.TemplateAPI, inputs *Inputs) *apiextv1.CustomResourceDefinition {
	var status apiextv1.JSONSchemaProps
	utilruntime.Must(yaml.UnmarshalStrict(statusText, &status))
	root := &apiextv1.JSONSchemaProps{
		Type: "object", Description: cmp.Or(inputs.Schema.Description, fmt.Sprintf("%s is a kind of the BundleTemplate %s. Each object becomes a Bundle.", api.Kind, template)),
		Properties: map[string]apiextv1.JSONSchemaProps{"spec": *inputs.Schema, "status": status},
	}
	if inputs.Schema.Default == nil {
		root.Required = []string{"spec"}
	}
	const ready = `.status.conditions[?(@.type=="Ready")].`
	kind, resource := Kind(api), Resource(api)
	c := &apiextv1.CustomResourceDefinition{
		ObjectMeta: metav1.ObjectMeta{Name: resource.GroupResource().String(), Annotations: map[string]string{v1.AnnotationEnabled: "true", v1.AnnotationTemplate: template}},
		Spec: apiextv1.CustomResourceDefinitionSpec{
			Group: kind.Group, Scope: apiextv1.NamespaceScoped,
			Names: apiextv1.CustomResourceDefinitionNames{Kind: kind.Kind, Plural: resource.Resource, ShortNames: api.ShortNames},
			Versions: []apiextv1.CustomResourceDefinitionVersion{{
				Name: kind.Version, Served: true, Storage: true,
				Schema:       &apiextv1.CustomResourceValidation{OpenAPIV3Schema: root},
				Subresources: &apiextv1.CustomResourceSubresources{Status: &apiextv1.CustomResourceSubresourceStatus{}},
				AdditionalPrinterColumns: []apiextv1.CustomResourceColumnDefinition{
					{Name: "Ready", Type: "string", JSONPath: ready + "status"},
					{Name: "Reason", Type: "string", JSONPath: ready + "reason"},
					{Name: "Revision", Type: "integer", JSONPath: ".status.templateRevision"},
					{Name: "Age", Type: "date", JSONPath: ".metadata.creationTimestamp"},
					{Name: "Message", Type: "string", JSONPath: ready + "message", Priority: 1},
				},
			}},
		},
	}
	apiextv1.SetObjectDefaults_CustomResourceDefinition(c)
	return c
}
