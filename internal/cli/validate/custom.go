package validate

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	structuralschema "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/pruning"
	crvalidation "k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"sheaf.dev/sheaf/internal/bundle/plan"
	"sheaf.dev/sheaf/internal/bundle/reference"
	"sheaf.dev/sheaf/internal/bundle/suggest"
	"sheaf.dev/sheaf/internal/cli/manifest"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// Kinds are custom kinds, each with its served versions.
type Kinds map[schema.GroupKind]map[string]*customSchema

type customSchema struct {
	structural *structuralschema.Structural
	validator  crvalidation.SchemaValidator
}

// Read adds the kinds of the CRDs and the templates in files.
func (k Kinds) Read(paths []string, stdin io.Reader) []error {
	docs, errs := manifest.Read(paths, stdin)
	for _, doc := range docs {
		definition := &apiextv1.CustomResourceDefinition{}
		var err error
		switch {
		case doc.GroupVersionKind() == apiextv1.SchemeGroupVersion.WithKind("CustomResourceDefinition"):
			data, _ := doc.MarshalJSON() // It was decoded from JSON.
			err = json.Unmarshal(data, definition)
		case IsTemplate(doc):
			t, mistakes := ReadTemplate(context.Background(), doc, nil)
			if len(mistakes) > 0 {
				errs = append(errs, mistakes[0])
				continue
			}
			definition = t.Compiled.Definition(t.Name, t.Spec.API)
		default:
			continue
		}
		if err == nil {
			err = k.add(definition)
		}
		if err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", doc.At(""), err))
		}
	}
	if len(paths) > 0 && len(k)+len(errs) == 0 {
		errs = append(errs, fmt.Errorf("%s: there is no CustomResourceDefinition or BundleTemplate", strings.Join(paths, ", ")))
	}
	return errs
}

func (k Kinds) add(definition *apiextv1.CustomResourceDefinition) error {
	versions := map[string]*customSchema{}
	for _, v := range definition.Spec.Versions {
		if !v.Served || v.Schema == nil || v.Schema.OpenAPIV3Schema == nil {
			continue
		}
		var internal apiextensions.JSONSchemaProps
		s := &customSchema{}
		err := apiextv1.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps(v.Schema.OpenAPIV3Schema, &internal, nil)
		if err == nil {
			s.structural, err = structuralschema.NewStructural(&internal)
		}
		if err == nil {
			s.validator, _, err = crvalidation.NewSchemaValidator(&internal)
		}
		if err != nil {
			return err
		}
		versions[v.Name] = s
	}
	k[schema.GroupKind{Group: definition.Spec.Group, Kind: definition.Spec.Names.Kind}] = versions
	return nil
}

// checkCustom checks an object against its CRD, if that is known. Of a value with a placeholder, it checks at most the type.
func (c *checker) checkCustom(sample, written map[string]any, at *field.Path, prefix string) {
	kind := (&unstructured.Unstructured{Object: sample}).GroupVersionKind()
	versions := c.kinds[kind.GroupKind()]
	s := versions[kind.Version]
	if versions != nil && s == nil {
		c.add(at.Child("apiVersion").String(), "%sthe CRD of %s serves only %s", prefix, kind.Kind, strings.Join(slices.Sorted(maps.Keys(versions)), ", "))
	}
	if s == nil {
		return
	}
	c.checkObjectName(sample, at, prefix)
	object := runtime.DeepCopyJSON(sample)
	delete(object, "status")
	for _, name := range pruning.PruneWithOptions(object, s.structural, true, structuralschema.UnknownFieldPathOptions{TrackUnknownFieldPaths: true}) {
		c.add(at.Child(name).String(), "%s%s has no field %s", prefix, kind.Kind, name)
	}
	defaulting.PruneNonNullableNullsWithoutDefaults(object, s.structural)
	defaulting.Default(object, s.structural)
	uses, open := reference.Uses(written), reference.Uses(sample)
	for _, err := range crvalidation.ValidateCustomResource(nil, object, s.validator) {
		computed := slices.ContainsFunc(uses, func(u reference.Use) bool { return isWithin(err.Field, u.Field.String()) })
		untyped := err.BadValue == "null" || slices.ContainsFunc(open, func(u reference.Use) bool { return u.Name != "" && u.Whole && u.Field.String() == err.Field })
		// A failed oneOf or anyOf names no field, and a placeholder anywhere can be its cause.
		vague := len(uses) > 0 && strings.Contains(err.Detail, "must validate")
		if !vague && (!computed || err.Type == field.ErrorTypeTypeInvalid && !untyped && !strings.Contains(fmt.Sprint(err.BadValue), "!{")) {
			err.BadValue = field.OmitValueType{} // It may be secret.
			c.add(at.Child(err.Field).String(), "%s%s", prefix, strings.Replace(err.Error(), " in body", "", 1))
		}
	}
}

func isWithin(path, parent string) bool {
	rest, found := strings.CutPrefix(path, parent)
	return found && (rest == "" || rest[0] == '.' || rest[0] == '[')
}

func (c *checker) checkPaths(p *plan.Plan, refs []v1.Reference, at *field.Path) {
	for i, ref := range refs {
		if source := slices.IndexFunc(p.Resources, func(r *plan.Resource) bool { return r.Name == ref.Resource }); source >= 0 && ref.Path != "" {
			c.checkPath(p.Resources[source].Kind, ref.Path, at.Index(i).Child("path").String())
		}
	}
}

// checkPath follows a path through the CRD of a kind, if that is known, up to its first index or filter.
func (c *checker) checkPath(kind schema.GroupVersionKind, text, at string) {
	path, err := reference.ParsePath(text)
	known := c.kinds[kind.GroupKind()][kind.Version]
	if err != nil || known == nil {
		return
	}
	s := *known.structural
	for i, name := range path.Fields() {
		inner, found := s.Properties[name]
		switch {
		case i == 0 && slices.Contains([]string{"apiVersion", "kind", "metadata"}, name), !found && (s.XPreserveUnknownFields || s.AdditionalProperties != nil):
			return
		case !found:
			c.add(at, "path %q: %s has no field %s%s", text, kind.Kind, strings.Join(path.Fields()[:i+1], "."), suggest.Near(name, maps.Keys(s.Properties)))
			return
		}
		s = inner
	}
}
