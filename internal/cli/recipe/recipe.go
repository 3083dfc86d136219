// Package recipe reads Recipes, which are the input and the options of "sheaf pack" in a file, and packs them.
package recipe

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kubejson "k8s.io/apimachinery/pkg/util/json"

	"sheaf.dev/sheaf/internal/cli/manifest"
	"sheaf.dev/sheaf/internal/cli/pack"
	"sheaf.dev/sheaf/internal/cli/validate"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// Recipe is the content of a file. No cluster serves the kind.
type Recipe struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              Spec `json:"spec"`

	doc manifest.Document
}

// Spec has one of Helm, Kustomize and Manifests. Each path is relative to the Recipe's file.
type Spec struct {
	Helm      *Helm    `json:"helm"`
	Kustomize string   `json:"kustomize"`
	Manifests []string `json:"manifests"`

	ServiceAccount  string `json:"serviceAccount"`
	BundleNamespace string `json:"bundleNamespace"`
	ForEditors      bool   `json:"forEditors"`

	Bundle    v1.BundleSpec `json:"bundle"`
	Resources []pack.Rule   `json:"resources"`
}

// Helm is a chart with its values.
type Helm struct {
	Chart   string `json:"chart"`
	Repo    string `json:"repo,omitempty"`
	Version string `json:"version,omitempty"`
	// Release is the Recipe's name by default.
	Release     string   `json:"release,omitempty"`
	ValuesFiles []string `json:"valuesFiles,omitempty"`
	// Values override the files.
	Values map[string]any `json:"values,omitempty"`
}

// Is reports whether a document is a Recipe.
func Is(doc manifest.Document) bool {
	return doc.GroupVersionKind() == v1.GroupVersion.WithKind(validate.RecipeKind)
}

// Read reads a Recipe, and puts it in namespace if it names none.
func Read(doc manifest.Document, namespace string) (*Recipe, error) {
	var errs []error
	for _, mistake := range validate.CheckFields[Recipe](doc) {
		errs = append(errs, mistake)
	}
	r := &Recipe{doc: doc}
	data, _ := doc.MarshalJSON() // It was decoded from JSON.
	if err := cmp.Or(errors.Join(errs...), kubejson.Unmarshal(data, r)); err != nil {
		return nil, err
	}
	r.Namespace = cmp.Or(r.Namespace, namespace, metav1.NamespaceDefault)
	if r.Spec.Helm != nil {
		r.Spec.Helm.Release = cmp.Or(r.Spec.Helm.Release, r.Name)
	}
	if r.Spec.Bundle.RestartOnAdopt == nil {
		r.Spec.Bundle.RestartOnAdopt = new(false)
	}
	for i := range r.Spec.Resources {
		r.Spec.Resources[i].At = doc.At(fmt.Sprintf("spec.resources[%d]", i))
	}
	return r, r.check()
}

func (r *Recipe) check() error {
	s, sources := r.Spec, 0
	for _, set := range []bool{s.Helm != nil, s.Kustomize != "", len(s.Manifests) > 0} {
		if set {
			sources++
		}
	}
	var errs []error
	refuse := func(wrong bool, field, why string) {
		if wrong {
			errs = append(errs, fmt.Errorf("%s: %s", r.doc.At(field), why))
		}
	}
	refuse(sources != 1, "spec", "a Recipe needs exactly one of spec.helm, spec.kustomize and spec.manifests")
	refuse(s.Helm != nil && s.Helm.Chart == "", "spec.helm", "spec.helm needs a chart")
	refuse(s.Bundle.Resources != nil, "spec.bundle.resources", "the resources come from the source; spec.resources sets their fields")
	refuse(s.Bundle.ServiceAccountName != "", "spec.bundle.serviceAccountName", "name the account in spec.serviceAccount")
	for i, rule := range s.Resources {
		at := fmt.Sprintf("spec.resources[%d]", i)
		refuse(rule.Match == pack.Match{}, at, `a rule needs a match; {name: "*"} matches every object`)
		refuse(!reflect.DeepEqual(rule.Spec, v1.ResourceSpec{}), at+".spec", "a rule cannot set spec; change the object in its source")
	}
	if err := r.options().Check(); err != nil {
		errs = append(errs, fmt.Errorf("%s: %w", r.doc.At(""), err))
	}
	return errors.Join(errs...)
}

// options returns the options for pack. They keep the CRDs out of the Bundle, so that nothing deletes them.
func (r *Recipe) options() pack.Options {
	s := r.Spec
	return pack.Options{
		Name: r.Name, Namespace: r.Namespace, ServiceAccount: s.ServiceAccount, BundleNamespace: s.BundleNamespace, ForEditors: s.ForEditors,
		CRDs: pack.Separate, Settings: s.Bundle, Rules: s.Resources,
		Spellings: map[string]string{
			"--service-account": "spec.serviceAccount", "--namespace": "metadata.namespace", "--bundle-namespace": "spec.bundleNamespace", "--for-editors": "spec.forEditors",
		},
	}
}
