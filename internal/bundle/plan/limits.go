package plan

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"sheaf.dev/sheaf/internal/bundle/limit"
	"sheaf.dev/sheaf/internal/bundle/readiness"
	"sheaf.dev/sheaf/internal/bundle/reference"
	"sheaf.dev/sheaf/internal/kube/shallow"
	"sheaf.dev/sheaf/internal/status/summary"
	"sheaf.dev/sheaf/internal/status/verdict"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// checkExpressions refuses a Bundle whose expressions would take long to compile. It reports whether they are within the limits.
func (p *Plan) checkExpressions() bool {
	count, size := Expressions(p.Bundle)
	if count > limit.Expressions || size > limit.ExpressionBytes {
		p.refuse("", specPath.Child("resources"), limit.Errorf("it has %d different expressions of %d KiB in all, and the limits are %d and %d KiB; use paths, or split the Bundle",
			count, size>>10, limit.Expressions, limit.ExpressionBytes>>10))
	}
	return len(p.Errors) == 0
}

// Expressions returns the number and the total length of a Bundle's different CEL expressions.
func Expressions(b *v1.Bundle) (count, size int) {
	sources := sets.New[string]()
	for _, r := range b.Spec.Resources {
		sources.Insert(r.ReadyWhen, r.FailedWhen)
		for _, ref := range r.References {
			sources.Insert(ref.Expression)
		}
	}
	for _, output := range b.Spec.Outputs {
		sources.Insert(output.Expression)
	}
	for _, ref := range ptr.Deref(b.Spec.StatusFields, v1.StatusFields{}).References {
		sources.Insert(ref.Expression)
	}
	for source := range sources.Delete("") {
		size += len(source)
	}
	return len(sources), size
}

// checkNesting reports whether a manifest, default or example is within the limits.
func (r *Resource) checkNesting(at *field.Path, value any) bool {
	switch depth, path := limit.Nesting(value); {
	case depth > limit.Depth:
		r.plan.refuse(r.Name, at, limit.Errorf("it is nested deeper than the limit of %d levels", limit.Depth))
	case path > limit.PathBytes:
		r.plan.refuse(r.Name, at, limit.Errorf("the keys that lead to one of its fields are longer than the limit of %d KiB", limit.PathBytes>>10))
	default:
		return true
	}
	return false
}

// tooDeep is the verdict on a live object that Sheaf may have got only in part, or the zero verdict.
func tooDeep(live *unstructured.Unstructured) (v verdict.Verdict) {
	if live == nil {
		return v
	}
	if depth, _ := limit.Nesting(live.Object); depth > shallow.Intact {
		return verdict.Error(v1.ReasonLimitExceeded, "%s %s is nested deeper than %d levels, so Sheaf cannot read it; fix or delete that object", live.GetKind(), live.GetName(), shallow.Intact)
	}
	return v
}

// valueID is the same for references that take the same value.
type valueID struct {
	resource, path, expression string
	modifier                   v1.Modifier
}

func idOf(ref *reference.Reference) valueID {
	return valueID{strings.Join(reference.Sources(ref.Reference), " "), ref.Path, ref.Expression, ref.Modifier}
}

// rendering counts the size of a Bundle's rendered objects before they are built.
type rendering struct {
	// uses counts each value's placeholders in the whole Bundle. A value is charged for all of them
	// as soon as it is known, so that a Bundle which is too large stops at its first object.
	uses map[valueID]int

	// mu guards what follows against resources that are rendered concurrently.
	mu    sync.Mutex
	sizes map[valueID]int
	total int
}

// countLiterals adds up the sizes that are known from the spec alone: the manifests, and the labels that each gets.
func (p *Plan) countLiterals() {
	labels := 0
	for _, set := range []map[string]string{p.Bundle.Spec.CommonLabels, p.Bundle.Spec.PodLabels} {
		for key, value := range set {
			labels += len(key) + limit.Size(value)
		}
	}
	for _, r := range p.Resources {
		if r.Spec.Object != nil {
			p.rendering.total += len(r.Spec.Object.Raw) + labels
		}
	}
	if p.rendering.total > limit.BundleBytes {
		p.refuse("", specPath.Child("commonLabels"), errBundleSize)
	}
}

var errBundleSize = limit.Errorf("the Bundle's rendered objects would be larger than the limit of %d MiB in all; use large values less often, or split the Bundle", limit.BundleBytes>>20)

// countValue adds a value to the size of the resource's object, and fails if that or the Bundle gets too large.
func (r *Resource) countValue(ref *reference.Reference, value any, objectSize *int) error {
	size, id, c := limit.Size(value), idOf(ref), &r.plan.rendering
	*objectSize += size * max(r.placeholders[ref.Name], 1)
	if *objectSize+len(r.Spec.Object.Raw) > limit.ObjectBytes {
		return limit.Errorf("the rendered object would be larger than the limit of %d MiB: a value of %d bytes is used %d times", limit.ObjectBytes>>20, size, r.placeholders[ref.Name])
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if size > c.sizes[id] {
		c.total += (size - c.sizes[id]) * c.uses[id]
		c.sizes[id] = size
	}
	if c.total > limit.BundleBytes {
		return errBundleSize
	}
	return nil
}

// CheckStorage adds an error if the Bundle could not be stored together with the status of this inventory.
func (p *Plan) CheckStorage(s v1.BundleStatus) {
	// An entry is largest when it has an object, and waits for a dependency.
	const uid, digest = "00000000-0000-0000-0000-000000000000", "00000000000000000000"
	tracking := v1.Tracking{Revision: time.RFC3339Nano, Fields: digest, WasReady: true}
	full := s.DeepCopy()
	for _, records := range [][]v1.ResourceStatus{full.Resources, full.Pruning} {
		for i := range records {
			r := &records[i]
			r.UID, r.Tracking, r.State, r.Reason, r.Message = uid, tracking, v1.StateBlocked, v1.ReasonDependenciesNotReady, ""
		}
	}
	for i := range full.DisruptionBudgets {
		full.DisruptionBudgets[i].UID, full.DisruptionBudgets[i].Tracking = uid, tracking
	}
	if room, need := summary.Room(p.Bundle), summary.Size(*full); need > room {
		p.refuse("", specPath.Child("resources"), limit.Errorf("the Bundle takes %d KiB and its status would take %d KiB, but the API server stores only %d KiB in one object; split the Bundle, use fewer references, or keep large CRDs beside it, as sheaf pack --crds=separate does",
			(limit.StoredBytes-room)>>10, need>>10, limit.StoredBytes>>10))
	}
}

// Rehearse adds an error for each limit that the Bundle would exceed, as far as that can be seen with no
// cluster. A value comes from the manifest of its source, or else from its default or its example.
func (p *Plan) Rehearse(meter *limit.Meter) {
	objects := Objects{}
	p.Graph.Walk(1, func(i int) {
		if len(p.Errors) > 0 {
			return
		}
		r := p.Resources[i]
		var err error
		objects[r.Name], err = r.rehearse(meter, objects)
		if errors.Is(err, limit.ErrExceeded) {
			p.refuse(r.Name, r.field("spec"), err)
		}
	})
	if len(p.Errors) == 0 {
		p.rehearseOutputs(meter, objects)
		p.CheckStorage(p.Declared())
	}
}

func (r *Resource) rehearse(meter *limit.Meter, objects Objects) (map[string]any, error) {
	values, size := map[string]any{}, 0
	for _, ref := range r.values {
		value, err := ref.Resolve(meter, ref.Self(objects.of))
		if err != nil && !errors.Is(err, limit.ErrExceeded) {
			value, err = reference.Literal(ref.Example), nil
		}
		if err == nil && value != nil && !r.External() {
			values[ref.Name], err = value, r.countValue(ref, value, &size)
		}
		if err != nil {
			return nil, fmt.Errorf("reference %q: %w", ref.Name, err)
		}
	}
	object, err := reference.Substitute(r.template, values)
	if err == nil && r.isSecret() {
		err = FoldStringData(object)
	}
	if err != nil {
		return nil, err
	}
	subject := readiness.Subject{Object: &unstructured.Unstructured{Object: object}, Rules: readiness.Rules{Ready: r.ReadyWhen, Failed: r.FailedWhen}, Meter: meter}
	if j := readiness.Judge(subject); j.Reason == v1.ReasonLimitExceeded {
		return nil, limit.Errorf("%s", j.Message)
	}
	return object, nil
}
