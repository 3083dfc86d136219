package plan

import (
	"cmp"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"sheaf.dev/sheaf/internal/bundle/inventory"
	"sheaf.dev/sheaf/internal/status/summary"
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

// Kinds returns the kind of every object that a pass with this status may look at.
func (p *Plan) Kinds(s v1.BundleStatus) sets.Set[schema.GroupVersionKind] {
	kinds := sets.New[schema.GroupVersionKind]()
	for _, status := range []v1.BundleStatus{p.Declared(), s, {Resources: inventory.RetainedRecords(s.Retained)}} {
		for r := range inventory.Objects(status) {
			kinds.Insert(inventory.KindOf(r))
		}
	}
	return kinds
}

// Inventory returns the inventory of a status, updated to match the spec. It adds to p.Errors the errors that
// Compile cannot see. If there is any error, the inventory stays that of the last valid spec.
func (p *Plan) Inventory(s v1.BundleStatus, id inventory.Identity) *inventory.Inventory {
	p.CheckDuplicates(id.Key)
	s, p.succeededRuns, p.releasedAt = p.recall(s, id), s.SucceededRuns, ptr.Deref(s.ReleasedAt, metav1.Time{}).Time
	declared := p.Declared()
	resources, pruning := id.Merge(s, declared.Resources)
	keepGuards(id, pruning)
	if len(p.Errors) == 0 {
		p.checkPruning(s, pruning, id)
	}
	next := v1.BundleStatus{
		Resources: resources, Pruning: pruning, Retained: id.NotIn(resources, s.Retained), Outputs: s.Outputs, Fields: s.Fields,
		DisruptionBudgets: id.MergePDBs(s.DisruptionBudgets, declared.DisruptionBudgets), MaxPrune: p.Bundle.Spec.MaxPrune, Salt: p.keepSalt(s.Salt),
	}
	if IsRollback(p.Bundle) {
		next.MaxPrune = cmp.Or(next.MaxPrune, s.MaxPrune)
	}
	if len(p.Errors) == 0 && !id.Covers(s, next) {
		p.CheckStorage(next)
	}
	if len(p.Errors) > 0 {
		s.Resources = p.stalled(s.Resources)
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

// checkPruning adds an error if the spec would delete more objects than its maxPrune allows. The previous spec's maxPrune applies too,
// because a truncated file may have lost the field. A maxPrune that is set after this error was reported overrides the previous one.
func (p *Plan) checkPruning(s v1.BundleStatus, pruning []v1.ResourceStatus, id inventory.Identity) {
	var deleted []string
	for _, r := range pruning {
		// An object that is already due was within the limit of its own change.
		if r.UID != "" && r.DeletionPolicy != v1.DeletionRetain && r.DueSince == nil && (!IsRollback(p.Bundle) || sparedByRollback(r, id.Class(r), nil) == "") {
			deleted = append(deleted, r.Kind+" "+r.ObjectName)
		}
	}
	exceeds := func(limit *int32) bool { return limit != nil && len(deleted) > int(*limit) }
	refuse := func(format string, args ...any) {
		p.Errors = append(p.Errors, SpecError{Field: specPath.Child("maxPrune"), Verdict: verdict.Error(v1.ReasonPruneLimit,
			"this change would delete %s: %d in all, and %s", verdict.List(deleted, mostNames), len(deleted), fmt.Sprintf(format, args...))})
	}
	own, ready := p.Bundle.Spec.MaxPrune, summary.Ready(s)
	raised := own != nil && ready.Reason == string(v1.ReasonPruneLimit) && ready.ObservedGeneration != p.Bundle.Generation
	switch {
	case exceeds(own):
		refuse("spec.maxPrune is %d; undo it, or raise that", *own)
	case exceeds(s.MaxPrune) && !raised && !IsRollback(p.Bundle):
		refuse("the maxPrune of the spec before it is %d; undo it, or give spec.maxPrune a new value of at least %d", *s.MaxPrune, len(deleted))
	}
}

// stalled returns the records of the last valid spec, with the errors of this one.
func (p *Plan) stalled(records []v1.ResourceStatus) []v1.ResourceStatus {
	// A record that names no object lasts only as long as its resource.
	records = slices.DeleteFunc(records, func(r v1.ResourceStatus) bool { return r.ObjectName == "" && p.byName[r.Name] == nil })
	position := map[string]int{}
	for i, r := range records {
		records[i], position[r.Name] = verdict.Blocked(v1.ReasonInvalid, "not updated, because Sheaf has refused the Bundle's spec").Into(r), i
	}
	for _, r := range p.Resources {
		if _, known := position[r.Name]; !known {
			position[r.Name] = len(records)
			records = append(records, verdict.Blocked(v1.ReasonInvalid, "not applied, because Sheaf has refused the Bundle's spec").Into(v1.ResourceStatus{Name: r.Name}))
		}
	}
	for _, err := range slices.Backward(p.Errors) {
		if i, known := position[err.Resource]; known {
			records[i] = err.Into(records[i])
		}
	}
	return records
}

// StoredInventory returns the inventory of a Bundle whose spec is not applied, because the Bundle is deleted or its revision cannot be read.
func (p *Plan) StoredInventory(s v1.BundleStatus, id inventory.Identity) *inventory.Inventory {
	s = p.recall(s, id)
	if p.Bundle.DeletionTimestamp != nil {
		records := slices.Concat(s.Resources, s.Pruning)
		keepGuards(id, records, inventory.RetainedRecords(s.Retained)...)
		s.Resources, s.Pruning = records[:len(s.Resources)], records[len(s.Resources):]
	}
	return inventory.Load(id, s)
}
