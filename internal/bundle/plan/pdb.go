package plan

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"sheaf.dev/sheaf/internal/bundle/inventory"
	"sheaf.dev/sheaf/internal/disruption/pdb"
	"sheaf.dev/sheaf/internal/kube"
	"sheaf.dev/sheaf/internal/kube/podspec"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// PDBFacts are all that one workload's PodDisruptionBudget (PDB) depends on.
type PDBFacts struct {
	Record v1.BudgetStatus
	// Workload is the live workload, or nil if there is none yet.
	Workload *unstructured.Unstructured
	// SameName is the PDB that has the record's name, or nil.
	SameName *unstructured.Unstructured
	// Others include each other PDB of the namespace that can overlap with the workload's own.
	Others []pdb.Budget
	// PodLabels include the pod labels of each managed workload on whose pods such an overlap can occur.
	PodLabels []map[string]string
	Server    pdb.Server
	Now       time.Time
}

// Observe takes SameName, Others and PodLabels from the index of the namespace.
func (f *PDBFacts) Observe(namespace *pdb.Index) {
	f.SameName = namespace.Budget(f.Record.Name)
	if f.Workload != nil {
		f.Others, f.PodLabels = namespace.Near(f.Workload)
		f.Others = slices.DeleteFunc(f.Others, func(b pdb.Budget) bool { return b.Unstructured == f.SameName })
	}
}

// PDBStep is what a workload's PDB needs next. If Record has another name
// than before, that must be stored, and the PDB planned again.
type PDBStep struct {
	Record v1.BudgetStatus
	// Write, if there is one, is to be applied.
	Write *Write
	// Remove says that the Bundle has a PDB for the workload, and must not have one.
	Remove bool
}

// GetsPDB reports whether the resource is a workload that gets a PDB.
func (r *Resource) GetsPDB() bool { return !r.External() && pdb.AppliesTo(r.Kind.GroupKind()) }

func (r *Resource) pdbSettings() v1.DisruptionBudget {
	return *cmp.Or(r.DisruptionBudget, r.plan.Bundle.Spec.DisruptionBudget, &v1.DisruptionBudget{})
}

// checkPDB repeats the schema's rule for servers that do not run it.
func checkPDB(b *v1.DisruptionBudget) error {
	if b != nil && b.MinAvailable != nil && b.MaxUnavailable != nil {
		return errors.New("set minAvailable or maxUnavailable, not both")
	}
	return nil
}

func (r *Resource) checkPDBSettings() {
	at := r.field("disruptionBudget")
	if err := checkPDB(r.DisruptionBudget); err != nil {
		r.invalid(at, "disruptionBudget: %v", err)
	} else if r.DisruptionBudget != nil && r.ObjectName != "" && !r.GetsPDB() {
		r.invalid(at, "disruptionBudget is only for a Deployment or StatefulSet that the Bundle writes")
	}
}

// pdbRecord returns a new inventory entry for the workload's PDB.
func (r *Resource) pdbRecord() v1.BudgetStatus {
	record := v1.BudgetStatus{
		Resource: r.Name, Workload: r.Kind.Kind + "/" + r.ObjectName,
		Name: pdb.Name(r.ObjectName), Namespace: r.Namespace, State: v1.BudgetManaged,
	}
	if r.retained() {
		record.DeletionPolicy = v1.DeletionRetain
	}
	if r.pdbSettings().Disabled {
		record.State = v1.BudgetDisabled
	}
	return record
}

// NextPDB plans the PDB of a workload.
func (r *Resource) NextPDB(f PDBFacts) (PDBStep, error) {
	s := PDBStep{Record: r.pdbRecord()}
	var live *unstructured.Unstructured
	others := f.Others
	switch budget := f.SameName; {
	case budget == nil:
	case r.isGeneratedPDB(f.Record, budget) && inventory.Owns(r.plan.Bundle, inventory.OfPDB(f.Record), budget):
		live, s.Record.Name, s.Record.UID, s.Record.Tracking = budget, budget.GetName(), budget.GetUID(), f.Record.Tracking
		s.Record.Adopted = f.Record.Adopted
	default:
		others = append(slices.Clip(others), pdb.ReadBudget(budget))
	}
	if s.Record.State == v1.BudgetDisabled {
		s.Remove = live != nil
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
	owned := live != nil
	switch overlapping := pdb.Overlapping(workload.WithPodLabels(f.PodLabels), s.Record.Name, others); {
	case len(overlapping) == 1 && !owned && r.mayAdopt(workload, overlapping[0]):
		live, s.Record.Name = overlapping[0], overlapping[0].GetName()
		s.Record.Adopted = !pdb.GeneratedFor(live, r.Kind.Kind, r.ObjectName)
	case len(overlapping) > 0:
		s.Record.State, s.Remove = v1.BudgetDeferred, owned
		s.Record.Message = fmt.Sprintf("PodDisruptionBudget %s covers these pods or has the name, and a pod with two PodDisruptionBudgets cannot be evicted", overlapping[0].GetName())
		return s, nil
	}
	if s.Record.Name != f.Record.Name {
		return s, nil
	}

	s.Record.Message = pdb.WhyBlocking(workload, r.pdbSettings(), r.plan.jobsIn(r.Namespace), live)
	s.Record.Blocking = s.Record.Message != ""
	wanted, err := pdb.For(workload, s.Record.Name, r.pdbSettings(), f.Server)
	if err != nil {
		return s, err
	}
	if err := r.plan.labelAndOwn(wanted, live, r.retained()); err != nil {
		return s, err
	}
	s.Write = decide(wanted, live, s.Record.Tracking, preserved{}, f.Now)
	if s.Write != nil && live != nil {
		s.Write.Adopts = !owned
		pdb.ClearOtherLimit(wanted, live)
	}
	return s, nil
}

// isGeneratedPDB reports whether a PDB is the workload's, also if it has lost its annotation.
func (r *Resource) isGeneratedPDB(record v1.BudgetStatus, budget *unstructured.Unstructured) bool {
	return pdb.GeneratedFor(budget, r.Kind.Kind, r.ObjectName) || record.UID != "" && budget.GetUID() == record.UID && !r.declaredBeside(budget)
}

// declaredBeside reports whether the Bundle has a resource for a PDB in the workload's namespace.
func (r *Resource) declaredBeside(budget *unstructured.Unstructured) bool {
	return slices.ContainsFunc(r.plan.Resources, func(other *Resource) bool {
		return other.Kind.GroupKind() == pdb.Kind && other.ObjectName == budget.GetName() && other.Namespace == r.Namespace
	})
}

func (r *Resource) mayAdopt(w pdb.Workload, budget *unstructured.Unstructured) bool {
	if metav1.GetControllerOfNoCopy(budget) != nil || budget.GetDeletionTimestamp() != nil || r.declaredBeside(budget) || !pdb.SameSelector(w, budget) {
		return false
	}
	if kube.NamedBundle(budget).Name != "" || (r.plan.Bundle.Spec.Adopt || r.plan.restoredWith(budget)) && pdb.GeneratedFor(budget, r.Kind.Kind, r.ObjectName) {
		// One that was retained or restored with this workload follows the workload into its new Bundle.
		return pdb.GeneratedFor(budget, r.Kind.Kind, r.ObjectName)
	}
	return r.pdbSettings().Adopt
}

// jobsIn returns the Jobs and CronJobs that the Bundle declares in a namespace.
func (p *Plan) jobsIn(namespace string) (jobs []pdb.Job) {
	for _, r := range p.Resources {
		if r.Kind.Group != inventory.JobKind.Group || r.Namespace != namespace {
			continue
		}
		if path := podspec.Template(r.Kind.GroupKind(), "metadata", "labels"); path != nil {
			own, _, _ := unstructured.NestedStringMap(r.template, path...)
			spec := p.Bundle.Spec
			jobs = append(jobs, pdb.Job{Name: r.ObjectName, PodLabels: labels.Merge(labels.Merge(spec.CommonLabels, spec.PodLabels), own)})
		}
	}
	return jobs
}
