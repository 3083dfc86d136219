package plan

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"sheaf.dev/sheaf/internal/bundle/limit"
	"sheaf.dev/sheaf/internal/bundle/reference"
	"sheaf.dev/sheaf/internal/status/verdict"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

var errOutputSize = limit.Errorf("the outputs would be larger than the limit of %d KiB in all, or nested too deeply", limit.OutputBytes>>10)

// linkOutputs compiles spec.outputs.
func (p *Plan) linkOutputs() {
	names := sets.New[string]()
	for i, spec := range p.Bundle.Spec.Outputs {
		at, source := specPath.Child("outputs").Index(i), p.byName[spec.Resource]
		switch {
		case spec.Name == "" || names.Has(spec.Name):
			p.invalid(at, "each output needs a name of its own")
		case source == nil:
			p.invalid(at.Child("resource"), "output %q refers to resource %q, which the Bundle does not have%s", spec.Name, spec.Resource, p.near(spec.Resource, maps.Keys(p.byName)))
		case p.compilesCEL:
			p.linkOutput(at, spec, source)
		}
		names.Insert(spec.Name)
	}
}

func (p *Plan) linkOutput(at *field.Path, spec v1.Reference, source *Resource) {
	ref, err := reference.Compile(spec, source.isSecret())
	switch {
	case err != nil:
		p.refuse("", at, fmt.Errorf("output %q: %w", spec.Name, err))
	// An expression could disguise a secret value, which a path can only copy.
	case ref.Secret, spec.Expression != "" && source.mayHoldSecret():
		p.addError(SpecError{"", at, verdict.Error(v1.ReasonSecretExposure, "output %q could expose a Secret's value in the status; give out the Secret's name instead", spec.Name)})
	default:
		p.outputs = append(p.outputs, ref)
	}
}

// mayHoldSecret reports whether allowSecret can have let a Secret's value into the resource's object.
func (r *Resource) mayHoldSecret() bool {
	for i, needed := range r.plan.Graph.Reach(r.Index) {
		if needed && slices.ContainsFunc(r.plan.Resources[i].values, func(ref *reference.Reference) bool { return ref.Secret && ref.AllowSecret }) {
			return true
		}
	}
	return false
}

// Outputs returns the values of spec.outputs, and the problem of each that has none. An output
// keeps its last value until its resource has been Ready at its current spec.
func (p *Plan) Outputs(outcomes []Outcome, last map[string]runtime.RawExtension, meter *limit.Meter) (values map[string]runtime.RawExtension, problems []verdict.Verdict) {
	values, size := map[string]runtime.RawExtension{}, 0
	for _, ref := range p.outputs {
		r := p.byName[ref.Resource]
		source := outcomes[r.Index]
		if !source.Open {
			if value, known := last[ref.Name]; known && source.Record.State != v1.StateSkipped {
				values[ref.Name] = value
			}
			continue
		}
		value, err := ref.Resolve(meter, source.Live.Object)
		data, _ := json.Marshal(value) // What was decoded from JSON encodes.
		var problem verdict.Verdict
		switch depth, _ := limit.Nesting(value); {
		case errors.Is(err, reference.ErrNoValue):
			problem = verdict.Blocked(v1.ReasonReferenceUnresolved, "%v in resource %q; correct it, or give it a default", err, ref.Resource)
		case err != nil:
			problem = verdict.Error(limit.Reason(err), "%v", err)
		case size+len(data) > limit.OutputBytes, depth > limit.Depth:
			problem = verdict.Error(v1.ReasonLimitExceeded, "%v", errOutputSize)
		case source.Secrets.Scrub(string(data)) != string(data) && r.mayHoldSecret():
			problem = verdict.Error(v1.ReasonSecretExposure, "it would expose a Secret's value in the status")
		default:
			values[ref.Name], size = runtime.RawExtension{Raw: data}, size+len(data)
			continue
		}
		problem.Message = fmt.Sprintf("output %q: %s", ref.Name, source.Secrets.Scrub(problem.Message))
		problems = append(problems, problem)
	}
	return values, problems
}

// rehearseOutputs adds an error if the outputs that the manifests give exceed a limit.
func (p *Plan) rehearseOutputs(meter *limit.Meter, objects []map[string]any) {
	size := 0
	for _, ref := range p.outputs {
		value, err := ref.Resolve(meter, objects[p.byName[ref.Resource].Index])
		if err == nil {
			data, _ := json.Marshal(value) // What was decoded from JSON encodes.
			if size += len(data); size > limit.OutputBytes {
				err = errOutputSize
			}
		}
		if errors.Is(err, limit.ErrExceeded) {
			p.refuse("", specPath.Child("outputs"), fmt.Errorf("output %q: %w", ref.Name, err))
			return
		}
	}
}
