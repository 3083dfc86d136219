package plan

import (
	"sheaf.dev/sheaf/internal/bundle/inventory"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// Declared returns fresh records of the resources and their budgets.
func (p *Plan) Declared() (s v1.BundleStatus) {
	for _, r := range p.Resources {
		s.Resources = append(s.Resources, r.Record())
		if r.Guarded() {
			s.DisruptionBudgets = append(s.DisruptionBudgets, r.budgetRecord())
		}
	}
	return s
}

// Inventory returns the status with its inventory brought up to the spec. It
// adds the faults that show only now, and with any it returns the status as it is.
func (p *Plan) Inventory(s v1.BundleStatus, id inventory.Identity) v1.BundleStatus {
	if p.CheckDuplicates(id.Key); len(p.Errors) > 0 {
		return s
	}
	declared := p.Declared()
	resources, pruning := id.Merge(s, declared.Resources)
	if p.checkPruning(pruning); len(p.Errors) > 0 {
		return s
	}
	s.Resources, s.Pruning = resources, pruning
	s.DisruptionBudgets = id.MergeBudgets(s.DisruptionBudgets, declared.DisruptionBudgets)
	return s
}
