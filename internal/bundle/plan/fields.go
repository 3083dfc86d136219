package plan

import (
	"encoding/json"
	"slices"

	"k8s.io/apimachinery/pkg/runtime"

	"sheaf.dev/sheaf/internal/bundle/limit"
	"sheaf.dev/sheaf/internal/bundle/reference"
	"sheaf.dev/sheaf/internal/status/verdict"
)

// linkStatusFields compiles spec.statusFields.
func (p *Plan) linkStatusFields() {
	spec, at := p.Bundle.Spec.StatusFields, specPath.Child("statusFields")
	if spec == nil {
		return
	}
	p.fields = p.linkOutputs(spec.References, at.Child("references"), "the status's reference")
	for _, ref := range p.fields {
		ref.Optional = true
	}
	if depth, _ := limit.Nesting(reference.Literal(&spec.Value)); depth > limit.Depth || len(spec.Value.Raw) > limit.OutputBytes {
		p.refuse("", at.Child("value"), errOutputSize)
	}
}

// StatusFields returns spec.statusFields with the values that the objects have now, whether or not they are Ready.
// While an informer has not synced, it returns the last ones.
func (p *Plan) StatusFields(outcomes []Outcome, last *runtime.RawExtension, meter *limit.Meter) (_ *runtime.RawExtension, problems []verdict.Verdict) {
	if p.Bundle.Spec.StatusFields == nil {
		return nil, nil
	} else if slices.ContainsFunc(outcomes, func(o Outcome) bool { return o.Unknown }) {
		return last, nil
	}
	values, size := map[string]any{}, 0
	for _, ref := range p.fields {
		values[ref.Name] = nil
		// Which secret values an object holds is known only once it has been rendered.
		if p.anySource(ref.Reference, func(r *Resource) bool { return !outcomes[r.Index].Open && r.mayHoldSecret() }) {
			continue
		}
		value, problem := p.output(ref, outcomes, meter, &size)
		if values[ref.Name] = value; !problem.IsZero() {
			problem.Message = "a field of the status: " + problem.Message
			problems = append(problems, problem)
		}
	}
	fields, err := p.fillFields(values)
	if err != nil {
		return nil, append(problems, verdict.Error(limit.Reason(err), "a field of the status: %v", err))
	}
	data, _ := json.Marshal(fields) // What was decoded from JSON encodes.
	return &runtime.RawExtension{Raw: data}, problems
}

// fillFields puts values into spec.statusFields, and drops each map that is then empty.
func (p *Plan) fillFields(values map[string]any) (map[string]any, error) {
	written, _ := reference.Literal(&p.Bundle.Spec.StatusFields.Value).(map[string]any)
	size := len(p.Bundle.Spec.StatusFields.Value.Raw)
	for _, use := range reference.Uses(written) {
		size += limit.Size(values[use.Name])
	}
	if size > 2*limit.OutputBytes {
		return nil, errOutputSize
	}
	fields, err := reference.Substitute(written, values)
	reference.DropEmptied(fields, written)
	return fields, err
}
