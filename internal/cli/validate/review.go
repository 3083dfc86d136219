package validate

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"sheaf.dev/sheaf/internal/bundle/limit"
	"sheaf.dev/sheaf/internal/cel"
	"sheaf.dev/sheaf/internal/template/crd"
	"sheaf.dev/sheaf/internal/template/expand"
)

var inObject = regexp.MustCompile(`^spec\.bundle\.resources\[\d+\](\.spec\.(object|reference))?\.`)

// Review returns the mistakes that reject a new revision, and warnings. It tries the template on instances that it makes up.
func (t Template) Review(ctx context.Context) (mistakes, warnings []Error) {
	kind := crd.Kind(t.Spec.API).GroupKind()
	for _, refusal := range t.Compiled.Refusals(kind) {
		mistakes = append(mistakes, t.locate(refusal.Field, "%s: %v", inObject.ReplaceAllString(refusal.Field, ""), refusal.Err))
	}
	for _, warning := range slices.Concat(t.Compiled.Recursions(kind), t.Compiled.Leftovers()) {
		if !slices.ContainsFunc(mistakes, func(m Error) bool { return m.Field == warning.Field }) {
			warnings = append(warnings, t.locate(warning.Field, "warning: %v", warning.Err))
		}
	}
	if !t.sound || len(mistakes) > 0 {
		return mistakes, warnings
	}
	smallest := t.Compiled.Inputs.Smallest()
	found, certain := t.try(ctx, smallest)
	if certain && len(smallest) == 0 {
		return found, warnings // The sample has no inputs, so an invented value cannot be the cause.
	}
	for _, problem := range slices.Concat(found, t.tryOptionalInputs(ctx)) {
		if !slices.ContainsFunc(warnings, func(w Error) bool { return w.Field == problem.Field }) {
			problem.Message = "warning: " + problem.Message
			warnings = append(warnings, problem)
		}
	}
	return nil, warnings
}

func (t Template) locate(at, format string, args ...any) Error {
	return Error{t.doc.File, t.doc.Line(at), at, fmt.Sprintf(format, args...)}
}

func sampleInstance(inputs map[string]any) expand.Instance {
	return expand.Instance{Namespace: metav1.NamespaceDefault, Name: "sample", Inputs: inputs}
}

// try expands the template with the inputs, if they are valid. certain says that the expansion has succeeded, and its Bundle has mistakes.
func (t Template) try(ctx context.Context, inputs map[string]any) (found []Error, certain bool) {
	if len(t.Compiled.Inputs.Validate(ctx, inputs)) > 0 {
		return nil, false
	}
	text, _ := json.Marshal(inputs) // It holds only JSON values.
	_, mistakes, err := expandAndCheck(ctx, t.doc, crd.Kind(t.Spec.API).GroupKind(), sampleInstance(inputs), t.Compiled, t.kinds)
	if err != nil {
		return []Error{t.locate(placeOf(err), "an instance with the spec %.200s is valid, and fails: %v", text, err)}, false
	}
	for _, m := range mistakes {
		found = append(found, t.locate("spec.bundle.resources", "an instance with the spec %.200s is valid, and its Bundle is not: %s", text, m.Message))
	}
	return found, len(found) > 0
}

// tryOptionalInputs finds each input that an instance may leave out, and that an expression then reads without ?.
func (t Template) tryOptionalInputs(ctx context.Context) (found []Error) {
	fullest := t.Compiled.Inputs.Fullest()
	if _, err := t.Compiled.Expand(sampleInstance(fullest), limit.Alone(ctx)); err != nil {
		return nil // The sample's invented values may be the cause.
	}
	smaller := crd.Without(fullest)
	for _, name := range slices.Sorted(maps.Keys(smaller)) {
		if len(t.Compiled.Inputs.Validate(ctx, smaller[name])) > 0 {
			continue
		}
		if _, err := t.Compiled.Expand(sampleInstance(smaller[name]), limit.Alone(ctx)); errors.Is(err, cel.ErrMissing) {
			found = append(found, t.locate(placeOf(err), "an instance may leave out %s, and then fails here; make that input required, give it a default, or read it with .?", name))
		}
	}
	return found
}

// placeOf returns the field of the template at which an expansion has failed, as far as that is known.
func placeOf(err error) string {
	located, _ := errors.AsType[expand.Error](err)
	return cmp.Or(located.Field, "spec.bundle.resources")
}
