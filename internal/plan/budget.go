package plan

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"sheaf.dev/sheaf/internal/budget"
	"sheaf.dev/sheaf/internal/inventory"
	"sheaf.dev/sheaf/internal/label"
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
	Server     budget.Server
	Now        time.Time
}

// SetBudgets sorts all the budgets of the namespace into Namesake and Others.
func (f *BudgetFacts) SetBudgets(all []*unstructured.Unstructured) {
	f.Namesake, f.Others = nil, nil
	for _, pdb := range all {
		if pdb.GetName() == f.Record.Name {
			f.Namesake = pdb
		} else {
			f.Others = append(f.Others, pdb)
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
func (r *Resource) Guarded() bool { return !r.External() && budget.Guards(r.Kind.GroupKind()) }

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
		Name: budget.Name(r.ObjectName), Namespace: r.Namespace, State: v1.BudgetManaged,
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
	switch pdb := f.Namesake; {
	case pdb == nil:
	case r.generated(f.Record, pdb) && inventory.Owns(r.plan.Bundle, inventory.OfBudget(f.Record), pdb):
		s.Live, s.Record.Name, s.Record.UID, s.Record.Tracking = pdb, pdb.GetName(), pdb.GetUID(), f.Record.Tracking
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
	live := s.Live
	switch rivals := budget.Rivals(workload.Among(f.Neighbours), s.Record.Name, others); {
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

	s.Record.Message = budget.Wedge(workload, r.budgetSettings(), r.plan.jobsIn(r.Namespace), live)
	wanted, err := budget.For(workload, s.Record.Name, r.budgetSettings(), f.Server)
	if err != nil {
		return s, err
	}
	if err := r.plan.mark(wanted, live, false); err != nil {
		return s, err
	}
	if s.Write = decide(wanted, live, s.Record.Tracking, holds{}, f.Now); s.Write != nil && live != nil {
		s.Write.Adopts = s.Live == nil
		budget.ClearOtherLimit(wanted, live)
	}
	return s, nil
}

// generated reports whether a budget is the workload's, also if it has lost its annotation.
func (r *Resource) generated(record v1.BudgetStatus, pdb *unstructured.Unstructured) bool {
	return budget.GeneratedFor(pdb, r.Kind.Kind, r.ObjectName) || record.UID != "" && pdb.GetUID() == record.UID && !r.declaredBeside(pdb)
}

// declaredBeside reports whether the Bundle has a resource for a budget in the workload's namespace.
func (r *Resource) declaredBeside(pdb *unstructured.Unstructured) bool {
	return slices.ContainsFunc(r.plan.Resources, func(other *Resource) bool {
		return other.Kind.GroupKind() == budget.Kind && other.ObjectName == pdb.GetName() && other.Namespace == r.Namespace
	})
}

func (r *Resource) mayAdopt(w budget.Workload, pdb *unstructured.Unstructured) bool {
	held := metav1.GetControllerOfNoCopy(pdb) != nil || pdb.GetAnnotations()[v1.AnnotationOwner] != "" || pdb.GetDeletionTimestamp() != nil
	return r.budgetSettings().Adopt && !r.declaredBeside(pdb) && !held && budget.SameSelector(w, pdb)
}

// jobsIn returns the Jobs and CronJobs that the Bundle declares in a namespace.
func (p *Plan) jobsIn(namespace string) (jobs []budget.Job) {
	for _, r := range p.Resources {
		if path := label.Template(r.Kind.GroupKind(), "metadata", "labels"); path != nil && r.Kind.Group == JobKind.Group && r.Namespace == namespace {
			own, _, _ := unstructured.NestedStringMap(r.template, path...)
			spec := p.Bundle.Spec
			jobs = append(jobs, budget.Job{Name: r.ObjectName, PodLabels: labels.Merge(labels.Merge(spec.CommonLabels, spec.PodLabels), own)})
		}
	}
	return jobs
}
