// Package kro converts kro's ResourceGraphDefinitions into BundleTemplates.
package kro

import (
	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"sheaf.dev/sheaf/internal/cli/manifest"
)

// Group is kro's API group, and the default group of the kinds that it defines.
const Group = "kro.run"

// IsDefinition reports whether a document is a ResourceGraphDefinition.
func IsDefinition(doc manifest.Document) bool {
	kind := doc.GroupVersionKind()
	return kind.Group == Group && kind.Kind == "ResourceGraphDefinition"
}

// ResourceGraphDefinition has each field that the conversion knows. Any other is an error.
type ResourceGraphDefinition struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              Spec           `json:"spec"`
	Status            map[string]any `json:"status"`
}

// Spec is the spec of a definition.
type Spec struct {
	Schema    Schema     `json:"schema"`
	Resources []Resource `json:"resources"`
}

// Schema defines the kind.
type Schema struct {
	Group      string                                    `json:"group"`
	APIVersion string                                    `json:"apiVersion"`
	Kind       string                                    `json:"kind"`
	Scope      string                                    `json:"scope"`
	ShortNames []string                                  `json:"shortNames"`
	Categories []string                                  `json:"categories"`
	Columns    []apiextv1.CustomResourceColumnDefinition `json:"additionalPrinterColumns"`
	Metadata   map[string]any                            `json:"metadata"`
	// Spec and Types are in SimpleSchema.
	Spec   map[string]any `json:"spec"`
	Types  map[string]any `json:"types"`
	Status map[string]any `json:"status"`
}

// Resource is one object, or a collection of them.
type Resource struct {
	ID          string              `json:"id"`
	Template    map[string]any      `json:"template"`
	ExternalRef *ExternalRef        `json:"externalRef"`
	ReadyWhen   []string            `json:"readyWhen"`
	IncludeWhen []string            `json:"includeWhen"`
	ForEach     []map[string]string `json:"forEach"`
}

// ExternalRef names an object that is only read.
type ExternalRef struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Metadata   struct {
		Name      string         `json:"name"`
		Namespace string         `json:"namespace"`
		Selector  map[string]any `json:"selector"`
	} `json:"metadata"`
}
