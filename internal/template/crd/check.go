package crd

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/client-go/util/jsonpath"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// CheckColumns finds the paths that cannot be parsed. The API server takes such a column, and then prints none.
func CheckColumns(api v1.TemplateAPI) (errs field.ErrorList) {
	for i, c := range api.Columns {
		if _, err := jsonpath.Parse("", "{"+c.Path+"}"); err != nil {
			errs = append(errs, field.Invalid(field.NewPath("spec", "api", "columns").Index(i).Child("path"), c.Path, err.Error()))
		}
	}
	return errs
}

var (
	inInputs = regexp.MustCompile(`^spec\.validation\.openAPIV3Schema(\.properties\[spec\])?`)
	inNames  = regexp.MustCompile(`^(spec\.names|status\.acceptedNames)`)
)

// Check runs the API server's own checks on a generated CRD. Each error names a field of the template.
func Check(ctx context.Context, generated *apiextv1.CustomResourceDefinition) field.ErrorList {
	var internal apiextensions.CustomResourceDefinition
	if err := apiextv1.Convert_v1_CustomResourceDefinition_To_apiextensions_CustomResourceDefinition(generated, &internal, nil); err != nil {
		return field.ErrorList{field.InternalError(field.NewPath("spec", "inputs"), err)}
	}
	errs := validation.ValidateCustomResourceDefinition(ctx, &internal)
	for _, err := range errs {
		err.Field = inNames.ReplaceAllString(inInputs.ReplaceAllString(err.Field, "spec.inputs"), "spec.api")
		if _, isText := err.BadValue.(string); !isText {
			err.BadValue = field.OmitValueType{} // It is a whole rule or schema, in Go's syntax.
		}
	}
	slices.SortStableFunc(errs, func(a, b *field.Error) int { return strings.Compare(a.Field, b.Field) })
	return errs
}
