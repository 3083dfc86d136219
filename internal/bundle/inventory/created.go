package inventory

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// CreatedBetween returns a status with only the objects that the Bundle has created between two statuses: those whose UIDs only later has.
func CreatedBetween(earlier, later v1.BundleStatus) v1.BundleStatus {
	known := sets.New[types.UID]("")
	for r := range Objects(earlier) {
		known.Insert(r.UID)
	}
	return v1.BundleStatus{
		Resources:         slices.DeleteFunc(slices.Concat(later.Resources, later.Pruning), func(r v1.ResourceStatus) bool { return r.External || known.Has(r.UID) }),
		DisruptionBudgets: slices.DeleteFunc(slices.Clone(later.DisruptionBudgets), func(b v1.BudgetStatus) bool { return known.Has(b.UID) }),
	}
}

// AddCreated adds the result of CreatedBetween to a status. An object that the status lacks is added for pruning. One that
// it already names gets its UID, so that the status write of a pass which has found the object absent fails with a conflict.
func (id Identity) AddCreated(s *v1.BundleStatus, created v1.BundleStatus) {
	declared, undeclared := id.index(s.Resources), id.index(s.Pruning)
	var lacking []v1.ResourceStatus
	for _, r := range created.Resources {
		if named := cmp.Or(declared[id.entryKey(r)], undeclared[id.entryKey(r)]); named != nil {
			named.UID = cmp.Or(named.UID, r.UID)
		} else {
			lacking = append(lacking, pruneLater.Into(r))
		}
	}
	s.Pruning = append(s.Pruning, lacking...)
	for _, b := range created.DisruptionBudgets {
		if at := slices.IndexFunc(s.DisruptionBudgets, func(named v1.BudgetStatus) bool { return id.WorkloadKey(named) == id.WorkloadKey(b) }); at >= 0 {
			s.DisruptionBudgets[at].UID = cmp.Or(s.DisruptionBudgets[at].UID, b.UID)
		} else {
			s.DisruptionBudgets = append(s.DisruptionBudgets, b)
		}
	}
}
