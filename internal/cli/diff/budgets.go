package diff

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"sheaf.dev/sheaf/internal/bundle/inventory"
	"sheaf.dev/sheaf/internal/bundle/plan"
	"sheaf.dev/sheaf/internal/disruption/pdb"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// budgets previews each workload's budget, and the removal of those whose workloads go.
func (p *preview) budgets(ctx context.Context) error {
	next := 0
	for _, r := range p.plan.Resources {
		if r.Guarded() {
			if err := p.budget(ctx, r, p.status.DisruptionBudgets[next]); err != nil {
				return err
			}
			next++
		}
	}
	for _, b := range p.status.DisruptionBudgets[next:] {
		if b.UID != "" {
			p.status.Pruning = append(p.status.Pruning, inventory.OfBudget(b))
		}
	}
	return nil
}

func (p *preview) budget(ctx context.Context, r *plan.Resource, record v1.BudgetStatus) error {
	facts := plan.BudgetFacts{Record: record, Workload: p.outcomes[r.Index].Live, Server: p.server, Now: p.now}
	if facts.Workload == nil || facts.Workload.GetName() == "" {
		facts.Workload = nil
	} else if facts.Workload.GetUID() == "" {
		facts.Workload = facts.Workload.DeepCopy()
		facts.Workload.SetCreationTimestamp(metav1.NewTime(p.now))
	}
	facts.Server.Version = p.kinds[inventory.KindOf(inventory.OfBudget(record))].kind.Version
	all, err := p.budgetsIn(ctx, inventory.OfBudget(record))
	if err != nil {
		return err
	}

	if facts.Neighbours, err = p.neighboursIn(ctx, p.identity.Key(inventory.OfBudget(record)).Namespace); err != nil {
		return err
	}

	var step plan.BudgetStep
	for range 2 { // Once more if it takes another name.
		facts.SetBudgets(all)
		if step, err = r.NextBudget(facts); err != nil {
			return fmt.Errorf("the budget of resource %q: %w", r.Name, err)
		}
		facts.Record.Name = step.Record.Name
	}
	c := newChange(Create, inventory.OfBudget(step.Record))
	if step.Record.Message != "" {
		c.Notes = []string{step.Record.Message}
	}
	switch {
	case step.Write != nil && facts.Namesake == nil:
		c.after = step.Write.Object
	case step.Write != nil:
		c.Action, c.before = Update, facts.Namesake
		if c.after, err = p.apply(ctx, step.Write); err != nil {
			return fmt.Errorf("the budget of resource %q: %w", r.Name, err)
		}
	case step.Live != nil && step.Record.State != v1.BudgetManaged:
		c.Action = Prune
	default:
		return nil
	}
	p.changes = append(p.changes, c)
	return nil
}

// budgetsIn returns the budgets of a record's namespace as the changes so far would leave them.
func (p *preview) budgetsIn(ctx context.Context, r v1.ResourceStatus) (all []*unstructured.Unstructured, err error) {
	var list unstructured.UnstructuredList
	list.SetGroupVersionKind(p.kinds[inventory.KindOf(r)].kind.GroupVersionKind)
	if err := p.cluster.List(ctx, &list, client.InNamespace(p.identity.Key(r).Namespace)); err != nil {
		return nil, err
	}
	for i := range list.Items {
		all = append(all, &list.Items[i])
	}
	for _, c := range p.changes {
		if c.Kind == r.Kind && c.Namespace == r.Namespace && (c.after != nil || c.Action == Prune) {
			if all = slices.DeleteFunc(all, func(budget *unstructured.Unstructured) bool { return budget.GetName() == c.Name }); c.after != nil {
				all = append(all, c.after)
			}
		}
	}
	return all, nil
}

// neighboursIn returns the pod labels of a namespace's managed workloads, as far as the user may list them.
func (p *preview) neighboursIn(ctx context.Context, namespace string) (all []map[string]string, err error) {
	for _, kind := range pdb.Workloads {
		var list unstructured.UnstructuredList
		list.SetGroupVersionKind(kind)
		if err := p.cluster.List(ctx, &list, client.InNamespace(namespace), client.HasLabels{v1.LabelBundleUID}); err != nil && !apierrors.IsForbidden(err) {
			return nil, err
		}
		for i := range list.Items {
			all = append(all, pdb.PodLabels(&list.Items[i]))
		}
	}
	for _, c := range p.changes {
		if c.after != nil && pdb.AppliesTo(c.after.GroupVersionKind().GroupKind()) && c.after.GetNamespace() == namespace {
			all = append(all, pdb.PodLabels(c.after))
		}
	}
	return all, nil
}
