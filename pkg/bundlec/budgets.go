package bundlec

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"sheaf.dev/sheaf/internal/bundle/inventory"
	"sheaf.dev/sheaf/internal/bundle/plan"
	"sheaf.dev/sheaf/internal/disruption/pdb"
	"sheaf.dev/sheaf/internal/status/verdict"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// applyBudgets keeps the budget of each declared workload. It goes one by one,
// so that each sees those before it.
func (p *pass) applyBudgets(ctx context.Context, outcomes []plan.Outcome) error {
	for _, r := range p.plan.Resources {
		if !r.Guarded() {
			continue
		}
		record := &p.status.DisruptionBudgets[p.guarded]
		p.guarded++
		o, before := outcomes[r.Index], *record
		if o.Unknown {
			continue
		}
		v := p.applyBudget(ctx, r, o.Live, record)
		if record.Name != before.Name {
			// An adopted budget keeps its name, which is recorded before it is written.
			if err := p.recordAhead(ctx); err != nil {
				return err
			}
			p.subscribe()
			v = p.applyBudget(ctx, r, o.Live, record)
		}
		if p.budgetTrouble(record, v); record.Message != before.Message && strings.HasPrefix(record.Message, pdb.BlockingPrefix) {
			p.recorder.Eventf(p.bundle, corev1.EventTypeWarning, string(v1.ReasonDisruptionBudget), "budget %s: %s", record.Name, record.Message)
		}
	}
	return nil
}

func (p *pass) applyBudget(ctx context.Context, r *plan.Resource, workload *unstructured.Unstructured, record *v1.BudgetStatus) verdict.Verdict {
	t := p.locate(inventory.OfBudget(*record))
	if !t.barred.IsZero() {
		return t.barred
	}
	var all []*unstructured.Unstructured
	v, err := p.authorize(ctx, t, true)
	if v.IsZero() && err == nil {
		all, err = p.store.List(p.whole(t), t.key.Namespace)
		v, err = unreadable(t, err)
	}
	var neighbours []map[string]string
	if err == nil {
		neighbours, err = p.neighboursOf(t)
	}
	if p.unknown = p.unknown || err != nil; !v.IsZero() || err != nil {
		return v
	}
	facts := plan.BudgetFacts{Record: *record, Workload: workload, Neighbours: neighbours,
		Server: pdb.Server{Version: t.kind.Version, HasEvictionPolicy: pdb.HasEvictionPolicy(p.serverVersion)}}
	facts.SetBudgets(all)
	return p.persist(ctx, t, facts.Namesake, func(namesake *unstructured.Unstructured) (verdict.Verdict, error) {
		facts.Namesake, facts.Now = namesake, p.clock.Now()
		step, err := r.NextBudget(facts)
		if err != nil {
			return verdict.Error(v1.ReasonInvalid, "%v", err), nil
		}
		switch *record = step.Record; {
		case p.bundle.Spec.Suspend && (step.Write != nil || step.Live != nil && record.State != v1.BudgetManaged):
			return plan.Suspended, nil
		case step.Write != nil:
			answer, v, err := p.apply(ctx, t, namesake, step.Write)
			if answer != nil {
				record.UID, record.Tracking = answer.GetUID(), step.Write.Annotations.Track(answer)
			}
			return v, err
		case step.Live != nil && record.State != v1.BudgetManaged:
			return p.discard(ctx, t, new(inventory.OfBudget(*record)), step.Live)
		}
		return verdict.Verdict{}, nil
	})
}

// removeIdleBudgets deletes the budgets whose workloads have left the inventory.
func (p *pass) removeIdleBudgets(ctx context.Context) {
	workloads := slices.Concat(p.status.Resources, p.status.Pruning)
	kept := slices.Clone(p.status.DisruptionBudgets[:p.guarded])
	for _, record := range p.status.DisruptionBudgets[p.guarded:] {
		if slices.ContainsFunc(workloads, func(w v1.ResourceStatus) bool {
			return !w.External && pdb.AppliesTo(inventory.KindOf(w).GroupKind()) && inventory.Workload(w.Kind, w.ObjectName) == record.Workload && w.Namespace == record.Namespace
		}) {
			kept = append(kept, record)
		} else if v := p.remove(ctx, new(inventory.OfBudget(record)), func(budget *unstructured.Unstructured) bool {
			kind, name, _ := strings.Cut(record.Workload, "/")
			return pdb.GeneratedFor(budget, kind, name) || budget.GetUID() == record.UID && p.undeclared(budget)
		}); !v.IsZero() {
			p.budgetTrouble(&record, v)
			kept = append(kept, record)
		}
	}
	p.status.DisruptionBudgets = kept
}

func (p *pass) budgetTrouble(record *v1.BudgetStatus, v verdict.Verdict) {
	if !v.IsZero() {
		record.Message = v.Brief()
		v.Message = fmt.Sprintf("budget %s of resource %q: %s", record.Name, record.Resource, record.Message)
		p.causes = append(p.causes, v)
	}
}
