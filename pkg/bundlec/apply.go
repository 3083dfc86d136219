package bundlec

import (
	"context"
	"errors"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"sheaf.dev/sheaf/internal/plan"
	"sheaf.dev/sheaf/internal/verdict"
	"sheaf.dev/sheaf/pkg/store"
)

// applyResources brings each resource as far as it can go, dependencies first.
func (p *pass) applyResources(ctx context.Context) []plan.Outcome {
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
	if !t.barred.IsZero() {
		return o.With(t.barred)
	}
	facts, err := p.gather(t)
	if o.Unknown = errors.Is(err, store.ErrUnknown); o.Unknown {
		return o
	} else if err != nil {
		return o.With(watchFailed(t, err))
	}
	facts.Record, facts.Outcomes = o.Record, outcomes

	v := p.persist(ctx, t, facts.Live, func(live *unstructured.Unstructured) (verdict.Verdict, error) {
		facts.Live, facts.Now = live, p.clock.Now()
		step := r.Next(facts)
		p.saw(t, live)
		if o = step.Outcome; step.Write == nil {
			return verdict.Verdict{}, nil
		}
		answer, v, err := p.apply(ctx, t, live, step.Write)
		if answer != nil {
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

// gather reads what the store knows about a target.
func (p *pass) gather(t target) (plan.Facts, error) {
	facts := plan.Facts{Kind: t.kind, Key: t.key}
	if t.key.Kind == claimKind {
		if _, err := p.store.Get(storageClasses, "", ""); errors.Is(err, store.ErrUnknown) {
			return facts, err
		}
		facts.BindsLate = p.bindsLate
	}
	var err error
	facts.Live, err = p.cached(t)
	return facts, err
}
