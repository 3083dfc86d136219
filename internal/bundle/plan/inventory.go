package plan

import (
	"slices"

	"sheaf.dev/sheaf/internal/bundle/inventory"
	"sheaf.dev/sheaf/internal/status/verdict"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// Declared returns new records of the resources and their PodDisruptionBudgets.
func (p *Plan) Declared() (s v1.BundleStatus) {
	s.Resources = slices.Grow(s.Resources, len(p.Resources))
	for _, r := range p.Resources {
		s.Resources = append(s.Resources, r.Record())
		if r.GetsPDB() {
			s.DisruptionBudgets = append(s.DisruptionBudgets, r.pdbRecord())
		}
	}
	return s
}

// Records returns the record of every object that a pass with this status may look at.
func (p *Plan) Records(s v1.BundleStatus) []v1.ResourceStatus {
	return slices.Concat(inventory.Records(p.Declared()), inventory.Records(s), inventory.RetainedRecords(s.Retained))
}

// Inventory returns the inventory of a status, brought up to the spec. It adds the errors
// that show only now. With any error, the inventory stays that of the last valid spec.
func (p *Plan) Inventory(s v1.BundleStatus, id inventory.Identity) *inventory.Inventory {
	p.CheckDuplicates(id.Key)
	p.recallKeepMarks(s, id)
	declared := p.Declared()
	resources, pruning := id.Merge(s, declared.Resources)
	if len(p.Errors) == 0 {
		p.checkPruning(pruning)
	}
	next := v1.BundleStatus{Resources: resources, Pruning: pruning, Retained: s.Retained, Outputs: s.Outputs, DisruptionBudgets: id.MergePDBs(s.DisruptionBudgets, declared.DisruptionBudgets)}
	if len(p.Errors) == 0 && !id.Covers(s, next) {
		p.CheckStorage(next)
	}
	if len(p.Errors) > 0 {
		s.Resources = p.stalled(slices.Clone(s.Resources), id)
		return inventory.Load(id, s)
	}
	// A resource that cannot be judged yet must not stall this generation with the last one's error.
	for i, r := range resources {
		if s.ObservedGeneration != p.Bundle.Generation && verdict.Of(r).Severity() > 0 {
			resources[i] = verdict.Verdict{State: v1.StateInProgress}.Into(r)
		}
	}
	return inventory.Load(id, next)
}

// checkPruning adds an error if the spec would delete more objects than spec.maxPrune allows.
func (p *Plan) checkPruning(pruning []v1.ResourceStatus) {
	var deleted []string
	for _, r := range pruning {
		// An object that is already due was within the limit of its own change.
		if r.UID != "" && r.DeletionPolicy != v1.DeletionRetain && r.DueSince == nil && (!IsRollback(p.Bundle) || sparedByRollback(r, nil) == "") {
			deleted = append(deleted, r.Kind+" "+r.ObjectName)
		}
	}
	if limit := p.Bundle.Spec.MaxPrune; limit != nil && len(deleted) > int(*limit) {
		p.Errors = append(p.Errors, SpecError{Field: specPath.Child("maxPrune"), Verdict: verdict.Error(v1.ReasonPruneLimit,
			"this change would delete %s: %d in all, and spec.maxPrune is %d; undo it, or raise that", verdict.List(deleted, mostNames), len(deleted), *limit)})
	}
}

// stalled returns the records of the last valid spec, with the errors of this one.
func (p *Plan) stalled(records []v1.ResourceStatus, id inventory.Identity) []v1.ResourceStatus {
	p.retain(records, id)
	// A record that names no object lasts only as long as its resource.
	records = slices.DeleteFunc(records, func(r v1.ResourceStatus) bool { return r.ObjectName == "" && p.byName[r.Name] == nil })
	position := map[string]int{}
	for i, r := range records {
		records[i], position[r.Name] = verdict.Blocked(v1.ReasonInvalid, "not updated, because the Bundle's spec is invalid").Into(r), i
	}
	for _, r := range p.Resources {
		if _, known := position[r.Name]; !known {
			position[r.Name] = len(records)
			records = append(records, verdict.Blocked(v1.ReasonInvalid, "not applied, because the Bundle's spec is invalid").Into(v1.ResourceStatus{Name: r.Name}))
		}
	}
	for _, err := range slices.Backward(p.Errors) {
		if i, known := position[err.Resource]; known {
			records[i] = err.Into(records[i])
		}
	}
	return records
}

// FinalInventory returns the inventory of a deleted Bundle, whose spec may be invalid.
func (p *Plan) FinalInventory(s v1.BundleStatus, id inventory.Identity) *inventory.Inventory {
	records := slices.Concat(s.Resources, s.Pruning)
	p.retain(records, id)
	s.Resources, s.Pruning = records[:len(s.Resources)], records[len(s.Resources):]
	return inventory.Load(id, s)
}

// retain sets Retain on the records whose objects the spec, valid or not, now says to keep or only to read.
func (p *Plan) retain(records []v1.ResourceStatus, id inventory.Identity) {
	for _, r := range p.Resources {
		if !r.retained() && !r.External() {
			continue
		}
		key := id.Key(r.Record())
		for i, record := range records {
			if !record.External && (id.Key(record) == key || r.ObjectName == "" && record.Name == r.Name) {
				records[i].DeletionPolicy = v1.DeletionRetain
			}
		}
	}
	id.RetainParents(records)
}
