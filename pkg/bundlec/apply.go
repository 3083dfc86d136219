package bundlec

import (
	"context"
	"errors"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"sheaf.dev/sheaf/internal/plan"
	"sheaf.dev/sheaf/internal/verdict"
	"sheaf.dev/sheaf/pkg/store"
)

// applyResources brings each resource as far as it can go, dependencies first.
func (p *pass) applyResources(ctx context.Context) []plan.Outcome {
	p.markerKept = sync.OnceValues(func() (verdict.Verdict, error) { return p.keepMarker(ctx) })
	outcomes := make([]plan.Outcome, len(p.plan.Resources))
	p.plan.Graph.Walk(width, func(i int) {
		outcomes[i] = p.applyResource(ctx, p.plan.Resources[i], outcomes)
	})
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
	facts := plan.Facts{Kind: t.kind, Key: t.key, Record: o.Record, Outcomes: outcomes}
	v, err := p.gather(ctx, t, &facts)
	if o.Unknown = err != nil; o.Unknown {
		return o
	} else if !v.IsZero() {
		return o.With(v)
	}

	v = p.persist(ctx, t, facts.Live, func(live *unstructured.Unstructured) (verdict.Verdict, error) {
		facts.Live, facts.Now = live, p.clock.Now()
		step := r.Next(facts)
		p.saw(t, live)
		if o = step.Outcome; step.Write == nil {
			return verdict.Verdict{}, nil
		}
		answer, v, err := p.apply(ctx, t, live, step.Write)
		if answer != nil {
			if step.Write.Action == plan.Repair || live == nil && facts.Record.UID != "" {
				driftRepairs.Inc()
			}
			p.saw(t, answer)
			o = r.Written(facts, step, answer)
		}
		return v, err
	})
	if !v.IsZero() {
		return o.With(v)
	}
	return o
}

// gather adds what the store knows about a target to facts, or says why it
// cannot. The error is store.ErrUnknown or nil.
func (p *pass) gather(ctx context.Context, t target, facts *plan.Facts) (v verdict.Verdict, err error) {
	if !t.barred.IsZero() {
		return t.barred, nil
	}
	if v, err = p.authorize(ctx, t, false); v.IsZero() && err == nil && p.abroad(t) {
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
	return unreadable(t, err)
}
