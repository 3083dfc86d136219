package plan

import (
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/ptr"

	"sheaf.dev/sheaf/internal/budget"
	"sheaf.dev/sheaf/internal/inventory"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// BudgetFacts are all that bears on one workload's budget.
type BudgetFacts struct {
	Record v1.BudgetStatus
	// Workload is the live workload, or nil if there is none yet.
	Workload *unstructured.Unstructured
	// Namesake is the budget that has the name of the workload's, or nil.
	Namesake *unstructured.Unstructured
	// Others are the rest of the budgets in the namespace.
	Others []*unstructured.Unstructured
	Server budget.Server
	Now    time.Time
}

// BudgetStep is what a workload's budget needs next.
type BudgetStep struct {
	Record v1.BudgetStatus
	// Live is the Bundle's generated budget, if there is one.
	Live *unstructured.Unstructured
	// Write, if any, is to be applied. Otherwise Live is to be deleted unless the state is Managed.
	Write *Write
}

// Guarded reports whether the resource is a workload that gets a budget.
func (r *Resource) Guarded() bool { return !r.External() && budget.Guards(r.Kind.GroupKind()) }

func (r *Resource) budgetSettings() v1.DisruptionBudget {
	return ptr.Deref(r.plan.Bundle.Spec.DisruptionBudget, v1.DisruptionBudget{})
}

// BudgetRecord returns a fresh inventory entry for the workload's budget.
func (r *Resource) BudgetRecord() v1.BudgetStatus {
	record := v1.BudgetStatus{Resource: r.Name, Name: budget.Name(r.ObjectName), Namespace: r.Namespace, State: v1.BudgetManaged}
	if r.budgetSettings().Disabled {
		record.State = v1.BudgetDisabled
	}
	return record
}

// NextBudget plans the budget of a workload.
func (r *Resource) NextBudget(f BudgetFacts) (BudgetStep, error) {
	s := BudgetStep{Record: r.BudgetRecord()}
	others := f.Others
	switch pdb := f.Namesake; {
	case pdb == nil:
	case budget.GeneratedFor(pdb, r.Kind.Kind) && inventory.Owns(r.plan.Bundle, inventory.OfBudget(f.Record), pdb):
		s.Live, s.Record.UID, s.Record.Tracking = pdb, pdb.GetUID(), f.Record.Tracking
	default:
		others = append(slices.Clip(others), pdb)
	}
	if s.Record.State == v1.BudgetDisabled {
		return s, nil
	}
	if f.Workload == nil {
		s.Record.Message = "waiting for the workload"
		return s, nil
	}

	workload, err := budget.ReadWorkload(f.Workload)
	if err != nil {
		return s, err
	}
	if rivals := budget.Rivals(workload, others); len(rivals) > 0 {
		s.Record.State = v1.BudgetDeferred
		s.Record.Message = fmt.Sprintf("PodDisruptionBudget %s covers these pods or has the name, and a pod under two budgets cannot be evicted", rivals[0].GetName())
		return s, nil
	}
	wanted, err := budget.For(workload, r.budgetSettings(), f.Server)
	if err != nil {
		return s, err
	}
	if err := r.plan.mark(wanted, s.Live, false); err != nil {
		return s, err
	}
	s.Write = decide(wanted, s.Live, s.Record.Tracking, holds{}, f.Now)
	return s, nil
}
