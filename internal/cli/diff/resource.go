package diff

import (
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"sheaf.dev/sheaf/internal/bundle/access"
	"sheaf.dev/sheaf/internal/bundle/plan"
	"sheaf.dev/sheaf/internal/bundle/reference"
	"sheaf.dev/sheaf/internal/kube/apierror"
	"sheaf.dev/sheaf/internal/status/verdict"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// forecast is the preview of one resource.
type forecast struct {
	*preview
	resource *plan.Resource
	facts    plan.Facts
	Change
	// guessed says that the object holds a stand-in, which the server may refuse.
	guessed bool
}

func (p *preview) resource(ctx context.Context, r *plan.Resource) (err error) {
	record := p.status.Resources[r.Index]
	found := p.kinds[r.Kind]
	f := &forecast{preview: p, resource: r, Change: newChange("", record)}
	f.facts = plan.Facts{Kind: found.kind, Key: p.identity.Key(record), Record: record, Outcomes: p.outcomes, Now: p.now, Guess: f.guess}
	if f.facts.Live, err = p.get(ctx, record); err != nil {
		return err
	}
	f.before = f.facts.Live

	var o plan.Outcome
	if found.barred.IsZero() {
		o, err = f.run(ctx)
	} else {
		o = r.Barred(f.facts, found.barred)
	}
	p.secrets.Merge(o.Secrets)
	f.conclude(&o)
	p.outcomes[r.Index] = o
	return err
}

// conclude records the change, and lets dependents be previewed whatever holds this resource up.
func (f *forecast) conclude(o *plan.Outcome) {
	switch v := verdict.Of(o.Record); {
	case v.State == v1.StateSkipped:
		return
	case f.Action != "" || o.Current || o.Record.Job.Outcome != "" && f.before == nil:
	case v.Stalls():
		f.Action, f.Notes = Fail, append(f.Notes, v.Message)
	default:
		f.Action, f.Notes = Wait, append(f.Notes, v.Message)
	}
	if !o.Open {
		f.unsettled.Insert(f.resource.Name)
	}
	if o.Open = true; o.Live == nil {
		o.Live = &unstructured.Unstructured{Object: map[string]any{}}
	}
	if b := f.plan.Bundle; f.Action != "" && b.Spec.ServiceAccountName == "" && f.facts.Kind.Resource != "" {
		if v := access.Confine(b.Namespace, f.facts.Kind, f.facts.Key.Namespace); !v.IsZero() {
			f.Notes = append(f.Notes, "forbidden unless the controller has a default account: "+v.Message)
		}
	}
	if f.Action != "" {
		f.changes = append(f.changes, f.Change)
	}
}

// run takes the planner's steps, as the controller does.
func (f *forecast) run(ctx context.Context) (plan.Outcome, error) {
	for {
		f.Notes, f.guessed = nil, false
		step := f.resource.Next(f.facts)
		switch {
		case step.Release:
			f.facts.Live = f.facts.Live.DeepCopy()
			f.facts.Live.SetOwnerReferences(step.Owners)
			f.Action, f.after = Update, f.facts.Live
			continue
		case step.Rerun:
			f.Action, f.Notes = Replace, []string{"the failed Job runs again"}
			return step.Outcome, nil
		case step.Write == nil:
			if !step.Current && verdict.Of(step.Record).Stalls() {
				f.Action, f.after = "", nil // The stall matters more than a release before it.
			}
			return step.Outcome, nil
		}
		return f.write(ctx, step)
	}
}

func (f *forecast) write(ctx context.Context, step plan.Step) (plan.Outcome, error) {
	w, o := step.Write, step.Outcome
	if f.Action = Update; f.before == nil {
		f.Action = Create
	}
	if w.Adopts && o.Live == nil {
		f.Notes = append(f.Notes, "the existing object is adopted")
	}

	answer, err := f.apply(ctx, w)
	if w.Replacement != nil && apierror.Immutable(err) {
		if !w.Unsafe.IsZero() {
			f.Action = ""
			return o.With(w.Unsafe), nil
		}
		if err = f.cluster.Create(ctx, w.Replacement.DeepCopy()); apierrors.IsAlreadyExists(err) {
			f.Action, answer, err = Replace, w.Replacement, nil
			// Against the live object, the server's defaults would show as removed.
			f.before, f.Notes = nil, append(f.Notes, "an immutable field changes, so the object is deleted and created again")
		}
	}
	switch {
	case err == nil:
	case f.guessed, apierrors.IsNotFound(err): // Its namespace is still to be created.
		f.before, answer = nil, w.Object
		f.Notes = append(f.Notes, "the server cannot check it yet; this is the whole object as declared")
	case errors.As(err, new(apierrors.APIStatus)) && apierror.Verdict(err).Reason == v1.ReasonInvalid:
		f.Action = ""
		return o.With(apierror.Verdict(err)), nil
	default:
		return o, fmt.Errorf("resource %q: %w", f.resource.Name, err)
	}

	f.after, o.Live, o.Current, o.Open = answer, answer, true, o.Record.Tracking.WasReady
	if f.Action != Update {
		// What a dry run assigns, such as a UID or an address, will be different.
		if o.Live, o.Open = w.Object, false; f.Action == Replace {
			o.Live = w.Replacement
		}
		o.Live = o.Live.DeepCopy()
		plan.RemoveServerFields(o.Live.Object)
		f.after = o.Live
	}
	return o, nil
}

func (p *preview) apply(ctx context.Context, w *plan.Write) (*unstructured.Unstructured, error) {
	answer := w.Object.DeepCopy()
	if w.Patch != nil {
		return answer, p.cluster.Patch(ctx, answer, client.RawPatch(types.MergePatchType, w.Patch))
	}
	// The object's status may have moved on since it was read, and a dry run can harm nothing.
	if answer.GetUID() != "" {
		answer.SetResourceVersion("")
	}
	return answer, p.cluster.Apply(ctx, client.ApplyConfigurationFromUnstructured(answer), client.FieldOwner(v1.FieldManager), client.ForceOwnership)
}

// guess stands in for a value that its source does not hold yet.
func (f *forecast) guess(ref *reference.Reference, source plan.Outcome) (any, bool) {
	probe := *ref
	probe.Default = nil
	if _, err := probe.Resolve(source.Live.Object); !f.unsettled.Has(ref.Resource) || !errors.Is(err, reference.ErrNoValue) {
		return nil, false
	}
	f.guessed = true
	note := fmt.Sprintf("!{%s} is not known until %s is Ready", ref.Name, ref.Resource)
	value := reference.Literal(ref.Example)
	if value != nil {
		note += "; its example stands in"
	} else {
		value = fmt.Sprintf("(%s: not yet known)", ref.Name)
	}
	f.Notes = append(f.Notes, note)
	return value, true
}
