package crd

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	structuralschema "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	schemacel "k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/listtype"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/pruning"
	crvalidation "k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"
	celconfig "k8s.io/apiserver/pkg/apis/cel"

	"sheaf.dev/sheaf/internal/bundle/limit"
	"sheaf.dev/sheaf/internal/bundle/reference"
	"sheaf.dev/sheaf/internal/bundle/suggest"
	"sheaf.dev/sheaf/internal/kube"
)

// Inputs is the schema of an instance's spec. It is safe for concurrent use.
type Inputs struct {
	Schema     *apiextv1.JSONSchemaProps
	structural *structuralschema.Structural
	validator  crvalidation.SchemaValidator
	rules      func() *schemacel.Validator
}

// ParseInputs reads and checks a template's inputs, which may be nil.
func ParseInputs(raw *runtime.RawExtension, at *field.Path) (*Inputs, field.ErrorList) {
	invalid := func(err error) field.ErrorList {
		return field.ErrorList{field.Invalid(at, field.OmitValueType{}, err.Error())}
	}
	in := &Inputs{Schema: &apiextv1.JSONSchemaProps{}}
	if depth, _ := limit.Nesting(reference.Literal(raw)); depth > limit.Depth {
		return nil, invalid(fmt.Errorf("it is nested deeper than the limit of %d levels", limit.Depth))
	}
	if raw != nil {
		if err := json.Unmarshal(raw.Raw, in.Schema); err != nil {
			return nil, invalid(err)
		}
	}
	in.Schema.Type = cmp.Or(in.Schema.Type, "object")
	if in.Schema.Type != "object" {
		return nil, invalid(errors.New("its type must be object"))
	}
	var internal apiextensions.JSONSchemaProps
	err := apiextv1.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps(in.Schema, &internal, nil)
	if err == nil {
		in.structural, err = structuralschema.NewStructural(&internal)
	}
	if err == nil {
		in.validator, _, err = crvalidation.NewSchemaValidator(&internal)
	}
	if err != nil {
		return nil, invalid(err)
	}
	in.rules = sync.OnceValue(func() *schemacel.Validator {
		return schemacel.NewValidator(in.structural, false, celconfig.PerCallLimit)
	})
	if errs := in.check(raw, at); len(errs) > 0 {
		return nil, errs
	}
	if in.Schema.Default == nil {
		in.setDefault()
	}
	return in, nil
}

// setDefault lets an instance omit its spec, if the defaults alone are valid. The API server applies defaults only inside an object that
// exists, and validates the default of spec as it is written. So that default must contain the defaults of the fields.
func (in *Inputs) setDefault() {
	trial := *in.structural
	trial.Default.Object, _ = in.Read(nil)
	if errs, err := defaulting.ValidateDefaults(context.Background(), nil, &trial, false, true); err == nil && len(errs) == 0 {
		data, _ := json.Marshal(trial.Default.Object) // It holds only JSON values.
		in.Schema.Default = &apiextv1.JSON{Raw: data}
	}
}

// NeedsSpec reports whether the server refuses an instance that has no spec.
func (in *Inputs) NeedsSpec() bool { return in.Schema.Default == nil }

func (in *Inputs) check(raw *runtime.RawExtension, at *field.Path) field.ErrorList {
	errs := unknownKeywords(reference.Literal(raw), at)
	// The schema is checked as a field, since a root may not have one named metadata or kind.
	root := &structuralschema.Structural{Generic: structuralschema.Generic{Type: "object"}, Properties: map[string]structuralschema.Structural{"spec": *in.structural}}
	for _, err := range structuralschema.ValidateStructural(nil, root) {
		err.Field = strings.Replace(err.Field, "properties[spec]", at.String(), 1)
		errs = append(errs, err)
	}
	if len(errs) > 0 {
		return errs
	}
	errs, err := defaulting.ValidateDefaults(context.Background(), at, in.structural, false, true)
	if err != nil {
		errs = append(errs, field.InternalError(at, err))
	}
	return errs
}

var (
	keywords  = sets.KeySet(kube.FieldsOf(reflect.TypeFor[apiextv1.JSONSchemaProps]()))
	typeNames = []string{"object", "array", "string", "integer", "number", "boolean"}
)

// unknownKeywords finds the typos that a decoder would drop.
func unknownKeywords(node any, at *field.Path) (errs field.ErrorList) {
	schema, _ := node.(map[string]any)
	for _, key := range slices.Sorted(maps.Keys(schema)) {
		switch text, _ := schema[key].(string); {
		case !keywords.Has(key):
			errs = append(errs, field.Forbidden(at.Child(key), "a schema has no such keyword"+suggest.Near(key, maps.Keys(keywords))))
		case key == "type" && !slices.Contains(typeNames, text):
			errs = append(errs, field.NotSupported(at.Child(key), schema[key], typeNames))
		case key == "items", key == "additionalProperties":
			errs = append(errs, unknownKeywords(schema[key], at.Child(key))...)
		case key == "properties":
			properties, _ := schema[key].(map[string]any)
			for _, name := range slices.Sorted(maps.Keys(properties)) {
				errs = append(errs, unknownKeywords(properties[name], at.Child(key, name))...)
			}
		}
	}
	return errs
}

// Read returns a copy of a spec, which may be nil, as the server would serve it, and the fields that the schema drops.
func (in *Inputs) Read(spec map[string]any) (read map[string]any, dropped []string) {
	if spec == nil {
		spec, _ = in.structural.Default.Object.(map[string]any)
	}
	read, dropped = in.prune(spec)
	defaulting.PruneNonNullableNullsWithoutDefaults(read, in.structural)
	defaulting.Default(read, in.structural)
	return read, dropped
}

func (in *Inputs) prune(spec map[string]any) (pruned map[string]any, dropped []string) {
	pruned = runtime.DeepCopyJSON(spec)
	if pruned == nil {
		pruned = map[string]any{}
	}
	return pruned, pruning.PruneWithOptions(pruned, in.structural, false, structuralschema.UnknownFieldPathOptions{TrackUnknownFieldPaths: true})
}

// Values is Read for expressions: each value of a field of type number is a float and, unless keepNulls, a field that is null is absent.
func (in *Inputs) Values(spec map[string]any, keepNulls bool) map[string]any {
	read, _ := in.Read(spec)
	normalize(read, in.structural, keepNulls)
	return read
}

func normalize(node any, s *structuralschema.Structural, keepNulls bool) any {
	s = cmp.Or(s, &structuralschema.Structural{})
	switch node := node.(type) {
	case int64:
		if s.Type == "number" {
			return float64(node)
		}
	case []any:
		for i := range node {
			node[i] = normalize(node[i], s.Items, keepNulls)
		}
	case map[string]any:
		for key, value := range node {
			switch property := s.Properties[key]; {
			case s.AdditionalProperties != nil: // The keys of a map are data, whatever their values are.
				node[key] = normalize(value, s.AdditionalProperties.Structural, keepNulls)
			case value == nil && !keepNulls:
				delete(node, key)
			default:
				node[key] = normalize(value, &property, keepNulls)
			}
		}
	}
	return node
}

// Validate returns what the server would refuse in a spec. It does not mind fields that the schema drops.
func (in *Inputs) Validate(ctx context.Context, spec map[string]any) field.ErrorList {
	at := field.NewPath("spec")
	read, _ := in.Read(spec)
	errs := crvalidation.ValidateCustomResource(at, read, in.validator)
	errs = append(errs, listtype.ValidateListSetsAndMaps(at, in.structural, read)...)
	if len(errs) == 0 {
		errs, _ = in.rules().Validate(ctx, at, in.structural, read, nil, celconfig.RuntimeCELCostBudget)
	}
	slices.SortFunc(errs, func(a, b *field.Error) int { return strings.Compare(a.Error(), b.Error()) })
	return errs
}
