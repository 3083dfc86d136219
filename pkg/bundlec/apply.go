package bundlec

import (
	"context"
	"errors"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"

	"sheaf.dev/sheaf/internal/bundle/plan"
	"sheaf.dev/sheaf/internal/status/verdict"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	"sheaf.dev/sheaf/pkg/store"
)

// applyResources brings each resource as far as it can go, dependencies first.
func (p *pass) applyResources(ctx context.Context) []plan.Outcome {
	p.markerKept = sync.OnceValues(func() (verdict.Verdict, error) { return p.keepMarker(ctx) })
	outcomes := make([]plan.Outcome, len(p.plan.Resources))
	p.plan.Graph.Walk(width, func(i int) {
		outcomes[i] = p.applyResource(ctx, p.plan.Resources[i], outcomes)
	})
	// An object abroad needs the marker for as long as it waits to be pruned.
	if !p.bundle.Spec.Suspend && p.needsMarker() && slices.ContainsFunc(p.status.Pruning, func(r v1.ResourceStatus) bool { return r.UID != "" }) {
		if v, _ := p.markerKept(); !v.IsZero() {
			p.causes = append(p.causes, v)
		}
	}
	for i, o := range outcomes {
		p.status.Resources[i] = o.Record
		p.unknown = p.unknown || o.Unknown
		p.wakeAt(o.Recheck)
	}
	return outcomes
}

func (p *pass) applyResource(ctx context.Context, r *plan.Resource, outcomes []plan.Outcome) plan.Outcome {
	o := plan.Outcome{Record: p.status.Resources[r.Index]}
	t := p.locate(o.Record)
	facts := plan.Facts{Kind: t.kind, Key: t.key, Record: o.Record, Outcomes: outcomes, Now: p.clock.Now()}
	v, err := p.gather(ctx, t, &facts)
	if v.IsZero() && err == nil && r.Seeks(facts) {
		facts.Live, v = p.fetch(ctx, t)
	}
	switch o.Unknown = err != nil; {
	case o.Unknown:
		return o
	case !v.IsZero():
		return r.Barred(facts, v)
	case r.External():
		return p.checkCircle(ctx, t, r.Next(facts).Outcome)
	}

	v = p.persist(ctx, t, facts.Live, func(live *unstructured.Unstructured) (v verdict.Verdict, err error) {
		facts.Live, facts.Now = live, p.clock.Now()
		p.saw(t, live)
		o, v, err = p.take(ctx, r, t, facts)
		return v, err
	})
	if v.IsZero() {
		return p.checkCircle(ctx, t, p.simmering(t, o))
	}
	// An object under dispute is there to be used all the same.
	o.Open = v.Reason == v1.ReasonFieldConflict && o.Record.Tracking.WasReady
	return o.With(v)
}

// take plans a resource's next step, and takes it. A verdict or errStale says that it did not go through.
func (p *pass) take(ctx context.Context, r *plan.Resource, t target, facts plan.Facts) (o plan.Outcome, v verdict.Verdict, err error) {
	step := r.Next(facts)
	switch o = step.Outcome; {
	case step.Release:
		v, err = p.release(ctx, t, facts.Live, step.Owners)
	case step.Rerun:
		v, err = p.request(ctx, t, "rerun", func(ctx context.Context, objects dynamic.ResourceInterface) error {
			return p.delete(ctx, objects, facts.Live)
		})
	case step.Write != nil:
		var answer *unstructured.Unstructured
		if answer, v, err = p.apply(ctx, t, facts.Live, step.Write); answer != nil {
			p.saw(t, answer)
			o = r.Written(facts, step, answer)
		}
	}
	return o, v, err
}

// gather adds what the store knows about a target to facts, or says why it
// cannot. The error is store.ErrUnknown or nil.
func (p *pass) gather(ctx context.Context, t target, facts *plan.Facts) (v verdict.Verdict, err error) {
	if !t.barred.IsZero() {
		return t.barred, nil
	}
	if v, err = p.authorize(ctx, t, false); v.IsZero() && err == nil && p.abroad(t) && !t.external && !p.bundle.Spec.Suspend {
		v, err = p.markerKept()
	}
	if !v.IsZero() || err != nil {
		return v, err
	}
	if t.key.Kind == claimKind {
		if _, err := p.store.Get(storageClasses, "", ""); errors.Is(err, store.ErrUnknown) {
			return v, err
		}
		facts.BindsLate = p.bindsLate
	}
	facts.Live, err = p.cached(t)
	if last, ok := p.expiring.Get(facts.Record.UID); ok {
		facts.Expired = last.(*unstructured.Unstructured)
	}
	return unreadable(t, err)
}
