package plan

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"sheaf.dev/sheaf/internal/bundle/inventory"
	"sheaf.dev/sheaf/internal/bundle/label"
	"sheaf.dev/sheaf/internal/disruption/pdb"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// BudgetFacts are all that bears on one workload's budget.
type BudgetFacts struct {
	Record v1.BudgetStatus
	// Workload is the live workload, or nil if there is none yet.
	Workload *unstructured.Unstructured
	// Namesake is the budget that has the record's name, or nil.
	Namesake *unstructured.Unstructured
	// Others are the rest of the budgets in the namespace.
	Others []*unstructured.Unstructured
	// Neighbours are the pod labels of the managed workloads there.
	Neighbours []map[string]string
	Server     pdb.Server
	Now        time.Time
}

// SetBudgets sorts all the budgets of the namespace into Namesake and Others.
func (f *BudgetFacts) SetBudgets(all []*unstructured.Unstructured) {
	f.Namesake, f.Others = nil, nil
	for _, budget := range all {
		if budget.GetName() == f.Record.Name {
			f.Namesake = budget
		} else {
			f.Others = append(f.Others, budget)
		}
	}
}

// BudgetStep is what a workload's budget needs next. If Record has another name
// than before, that is to be stored, and the budget planned again.
type BudgetStep struct {
	Record v1.BudgetStatus
	// Live is the Bundle's budget, if there is one.
	Live *unstructured.Unstructured
	// Write, if any, is to be applied. Otherwise Live is to be deleted unless the state is Managed.
	Write *Write
}

// Guarded reports whether the resource is a workload that gets a budget.
func (r *Resource) Guarded() bool { return !r.External() && pdb.AppliesTo(r.Kind.GroupKind()) }

func (r *Resource) budgetSettings() v1.DisruptionBudget {
	return *cmp.Or(r.DisruptionBudget, r.plan.Bundle.Spec.DisruptionBudget, &v1.DisruptionBudget{})
}

func (r *Resource) checkBudgetSettings() {
	at := r.field("disruptionBudget")
	if err := checkBudget(r.DisruptionBudget); err != nil {
		r.fault(at, "disruptionBudget: %v", err)
	} else if r.DisruptionBudget != nil && r.ObjectName != "" && !r.Guarded() {
		r.fault(at, "disruptionBudget is only for a Deployment or StatefulSet that the Bundle writes")
	}
}

// budgetRecord returns a fresh inventory entry for the workload's budget.
func (r *Resource) budgetRecord() v1.BudgetStatus {
	record := v1.BudgetStatus{
		Resource: r.Name, Workload: inventory.Workload(r.Kind.Kind, r.ObjectName),
		Name: pdb.Name(r.ObjectName), Namespace: r.Namespace, State: v1.BudgetManaged,
	}
	if r.budgetSettings().Disabled {
		record.State = v1.BudgetDisabled
	}
	return record
}

// NextBudget plans the budget of a workload.
func (r *Resource) NextBudget(f BudgetFacts) (BudgetStep, error) {
	s := BudgetStep{Record: r.budgetRecord()}
	others := f.Others
	switch budget := f.Namesake; {
	case budget == nil:
	case r.generated(f.Record, budget) && inventory.Owns(r.plan.Bundle, inventory.OfBudget(f.Record), budget):
		s.Live, s.Record.Name, s.Record.UID, s.Record.Tracking = budget, budget.GetName(), budget.GetUID(), f.Record.Tracking
	default:
		others = append(slices.Clip(others), budget)
	}
	if s.Record.State == v1.BudgetDisabled {
		return s, nil
	}
	if f.Workload == nil {
		s.Record.Message = "waiting for the workload"
		return s, nil
	}

	workload, err := pdb.ReadWorkload(f.Workload)
	if err != nil {
		return s, err
	}
	live := s.Live
	switch rivals := pdb.Overlapping(workload.WithPodLabels(f.Neighbours), s.Record.Name, others); {
	case len(rivals) == 1 && s.Live == nil && r.mayAdopt(workload, rivals[0]):
		live, s.Record.Name = rivals[0], rivals[0].GetName()
	case len(rivals) > 0:
		s.Record.State = v1.BudgetDeferred
		s.Record.Message = fmt.Sprintf("PodDisruptionBudget %s covers these pods or has the name, and a pod under two budgets cannot be evicted", rivals[0].GetName())
		return s, nil
	}
	if s.Record.Name != f.Record.Name {
		return s, nil
	}

	s.Record.Message = pdb.WhyBlocking(workload, r.budgetSettings(), r.plan.jobsIn(r.Namespace), live)
	wanted, err := pdb.For(workload, s.Record.Name, r.budgetSettings(), f.Server)
	if err != nil {
		return s, err
	}
	if err := r.plan.mark(wanted, live, false); err != nil {
		return s, err
	}
	if s.Write = decide(wanted, live, s.Record.Tracking, holds{}, f.Now); s.Write != nil && live != nil {
		s.Write.Adopts = s.Live == nil
		pdb.ClearOtherLimit(wanted, live)
	}
	return s, nil
}

// generated reports whether a budget is the workload's, also if it has lost its annotation.
func (r *Resource) generated(record v1.BudgetStatus, budget *unstructured.Unstructured) bool {
	return pdb.GeneratedFor(budget, r.Kind.Kind, r.ObjectName) || record.UID != "" && budget.GetUID() == record.UID && !r.declaredBeside(budget)
}

// declaredBeside reports whether the Bundle has a resource for a budget in the workload's namespace.
func (r *Resource) declaredBeside(budget *unstructured.Unstructured) bool {
	return slices.ContainsFunc(r.plan.Resources, func(other *Resource) bool {
		return other.Kind.GroupKind() == pdb.Kind && other.ObjectName == budget.GetName() && other.Namespace == r.Namespace
	})
}

func (r *Resource) mayAdopt(w pdb.Workload, budget *unstructured.Unstructured) bool {
	held := metav1.GetControllerOfNoCopy(budget) != nil || budget.GetAnnotations()[v1.AnnotationOwner] != "" || budget.GetDeletionTimestamp() != nil
	return r.budgetSettings().Adopt && !r.declaredBeside(budget) && !held && pdb.SameSelector(w, budget)
}

// jobsIn returns the Jobs and CronJobs that the Bundle declares in a namespace.
func (p *Plan) jobsIn(namespace string) (jobs []pdb.Job) {
	for _, r := range p.Resources {
		if path := label.Template(r.Kind.GroupKind(), "metadata", "labels"); path != nil && r.Kind.Group == JobKind.Group && r.Namespace == namespace {
			own, _, _ := unstructured.NestedStringMap(r.template, path...)
			spec := p.Bundle.Spec
			jobs = append(jobs, pdb.Job{Name: r.ObjectName, PodLabels: labels.Merge(labels.Merge(spec.CommonLabels, spec.PodLabels), own)})
		}
	}
	return jobs
}
