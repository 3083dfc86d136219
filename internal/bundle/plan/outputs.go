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
	"sheaf.dev/sheaf/internal/bundle/redact"
	"sheaf.dev/sheaf/internal/bundle/reference"
	"sheaf.dev/sheaf/internal/status/verdict"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

var errOutputSize = limit.Errorf("the outputs would be larger than the limit of %d KiB in all, or nested too deeply", limit.OutputBytes>>10)

// linkOutputs compiles references whose values appear in the status. noun is what a message calls one.
func (p *Plan) linkOutputs(specs []v1.Reference, list *field.Path, noun string) (outputs []*reference.Reference) {
	names := sets.New[string]()
	for i, spec := range specs {
		at, sources := list.Index(i), reference.Sources(spec)
		switch unknown := slices.IndexFunc(sources, func(name string) bool { return p.byName[name] == nil }); {
		case spec.Name == "" || names.Has(spec.Name):
			p.invalid(at, "each %s needs a name of its own", noun)
		case unknown >= 0:
			p.invalid(at.Child("resource"), "%s %q refers to resource %q, which the Bundle does not have%s", noun, spec.Name, sources[unknown], p.near(sources[unknown], maps.Keys(p.byName)))
		case p.compilesCEL:
			switch ref, err := reference.Compile(spec, p.anySource(spec, (*Resource).isSecret)); {
			case err != nil:
				p.refuse("", at, fmt.Errorf("%s %q: %w", noun, spec.Name, err))
			// An expression could disguise a secret value, which a path can only copy.
			case ref.Secret, spec.Expression != "" && p.anySource(spec, (*Resource).mayHoldSecret):
				p.addError(SpecError{"", at, verdict.Error(v1.ReasonSecretExposure, "%s %q could expose a Secret's value in the status; give out the Secret's name instead", noun, spec.Name)})
			default:
				outputs = append(outputs, ref)
			}
		}
		names.Insert(spec.Name)
	}
	return outputs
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
		if p.anySource(ref.Reference, func(r *Resource) bool { return !outcomes[r.Index].Open }) {
			skipped := p.anySource(ref.Reference, func(r *Resource) bool { return outcomes[r.Index].Record.State == v1.StateSkipped })
			if value, known := last[ref.Name]; known && !skipped {
				values[ref.Name], size = value, size+len(value.Raw)
			}
			continue
		}
		if value, problem := p.output(ref, outcomes, meter, &size); !problem.IsZero() {
			problem.Message = fmt.Sprintf("output %q: %s", ref.Name, problem.Message)
			problems = append(problems, problem)
		} else if value != nil {
			data, _ := json.Marshal(value) // What was decoded from JSON encodes.
			values[ref.Name] = runtime.RawExtension{Raw: data}
		}
	}
	return values, problems
}

// output returns a value for the status, or why there is none. It adds the value's bytes to size.
func (p *Plan) output(ref *reference.Reference, outcomes []Outcome, meter *limit.Meter, size *int) (_ any, problem verdict.Verdict) {
	var secrets redact.Secrets
	value, err := ref.Resolve(meter, p.self(ref, outcomes, &secrets))
	data, _ := json.Marshal(value) // What was decoded from JSON encodes.
	switch depth, _ := limit.Nesting(value); {
	case errors.Is(err, reference.ErrNoValue):
		problem = verdict.Blocked(v1.ReasonReferenceUnresolved, "%v in resource %q; correct it, or give it a default", err, ref.Resource)
	case err != nil:
		problem = verdict.Error(limit.Reason(err), "%v", err)
	case *size+len(data) > limit.OutputBytes, depth > limit.Depth:
		problem = verdict.Error(v1.ReasonLimitExceeded, "%v", errOutputSize)
	case secrets.Scrub(string(data)) != string(data) && p.anySource(ref.Reference, (*Resource).mayHoldSecret):
		problem = verdict.Error(v1.ReasonSecretExposure, "it would expose a Secret's value in the status")
	default:
		*size += len(data)
		return value, problem
	}
	problem.Message = secrets.Scrub(problem.Message)
	return nil, problem
}

// rehearseOutputs adds an error if the outputs that the manifests give exceed a limit.
func (p *Plan) rehearseOutputs(meter *limit.Meter, objects Objects) {
	size := 0
	for _, ref := range p.outputs {
		value, err := ref.Resolve(meter, ref.Self(objects.of))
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
