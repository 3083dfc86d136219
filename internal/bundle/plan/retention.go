package plan

import (
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"

	"sheaf.dev/sheaf/internal/bundle/data"
	"sheaf.dev/sheaf/internal/bundle/installer"
	"sheaf.dev/sheaf/internal/bundle/inventory"
	"sheaf.dev/sheaf/internal/kube"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// settle sets a record's HoldsData. If the record has no deletion policy, it sets Retain for an object that is marked to keep, and for data
// unless the Bundle's default is Delete. Only settle decides this default, also for a status that was stored when the default was Delete.
func settle(b *v1.Bundle, r v1.ResourceStatus, class data.Class) v1.ResourceStatus {
	r.HoldsData = class == data.Data && !r.External
	if r.DeletionPolicy == "" && (r.MarkedToKeep || r.HoldsData && inventory.DataPolicy(b) != v1.DeletionDelete) {
		r.DeletionPolicy = v1.DeletionRetain
	}
	return r
}

// retained reports whether the object is kept when it is removed from the Bundle, or when the Bundle is deleted.
func (r *Resource) retained() bool { return r.retention().DeletionPolicy == v1.DeletionRetain }

// retention returns the fields of the resource's record that say what becomes of its object.
func (r *Resource) retention() v1.ResourceStatus {
	record := v1.ResourceStatus{External: r.External(), DeletionPolicy: r.DeletionPolicy, MarkedToKeep: r.markedToKeep}
	if r.staysRetained {
		record.DeletionPolicy = v1.DeletionRetain
	}
	return settle(r.plan.Bundle, record, r.class)
}

// classify sets the resource's class, markedToKeep and staysRetained, from its manifest and its earlier record, which may be the zero value.
func (r *Resource) classify(id inventory.Identity, earlier v1.ResourceStatus) {
	record := v1.ResourceStatus{HoldsData: earlier.HoldsData || len(r.Generate) > 0, Generated: earlier.Generated}
	record.APIVersion, record.Kind = r.Kind.ToAPIVersionAndKind()
	r.class = id.Class(record)
	r.markedToKeep = r.heedsMarks() && (earlier.MarkedToKeep || installer.Keeps(&unstructured.Unstructured{Object: r.template}))
	r.staysRetained = IsRollback(r.plan.Bundle) && !r.External() && earlier.DeletionPolicy == v1.DeletionRetain
}

// heedsMarks reports whether another tool's mark against pruning retains the object. A Job that Sheaf may
// recreate ignores the mark, because a retained Job could not run again.
func (r *Resource) heedsMarks() bool {
	return r.DeletionPolicy == "" && !r.External() && (!r.isJob() || r.UpdatePolicy != "" && r.UpdatePolicy != v1.UpdateRecreate)
}

// noteKeepMark retains an object that another tool was told to keep.
func (r *Resource) noteKeepMark(f Facts, o *Outcome) {
	if r.heedsMarks() && installer.Keeps(f.Live) {
		r.markedToKeep, o.Record.MarkedToKeep, o.Record.DeletionPolicy = true, true, v1.DeletionRetain
	}
}

// recall classifies each resource with the help of its record in a status, and returns that status after calling settle on each record. A
// Retain in the spec, or a spec.reference to an object, takes effect at once, even if the spec is invalid or the Bundle is being deleted.
func (p *Plan) recall(s v1.BundleStatus, id inventory.Identity) v1.BundleStatus {
	records := slices.Concat(s.Resources, s.Pruning)
	byKey, byName := map[kube.Key]*v1.ResourceStatus{}, map[string]*v1.ResourceStatus{}
	for i, r := range slices.Backward(records) {
		if !r.External {
			byKey[id.Key(r)], byName[r.Name] = &records[i], &records[i]
		}
	}
	for _, r := range p.Resources {
		earlier := byKey[id.Key(r.Record())]
		if r.ObjectName == "" {
			earlier = byName[r.Name] // Its manifest cannot be read.
		}
		if earlier == nil {
			r.classify(id, v1.ResourceStatus{})
			continue
		}
		r.classify(id, *earlier)
		if r.retained() || r.External() {
			earlier.DeletionPolicy = v1.DeletionRetain
		} else if earlier.DeletionPolicy == "" {
			earlier.DeletionPolicy = r.DeletionPolicy
		}
	}
	for i, r := range records {
		records[i] = settle(p.Bundle, r, id.Class(r))
	}
	s.Resources, s.Pruning = slices.Clip(records[:len(s.Resources)]), records[len(s.Resources):]
	return s
}

// keepGuards retains the network policies, quotas and limit ranges that leave the Bundle together with
// their Namespace. They are then deleted with that Namespace, or go on restricting its pods.
func keepGuards(id inventory.Identity, leaving []v1.ResourceStatus, left ...v1.ResourceStatus) {
	parents := sets.New[kube.Key]()
	for _, r := range slices.Concat(leaving, left) {
		if !r.External {
			parents.Insert(id.Key(r))
		}
	}
	for i, r := range leaving {
		if key := id.Key(r); !r.External && r.DeletionPolicy == "" && inventory.GuardsPods(key.Kind) && parents.Has(inventory.NamespaceKey(key.Namespace)) {
			leaving[i].DeletionPolicy = v1.DeletionRetain
		}
	}
}
