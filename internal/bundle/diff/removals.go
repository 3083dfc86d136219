package diff

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"sheaf.dev/sheaf/internal/bundle/data"
	"sheaf.dev/sheaf/internal/bundle/execute"
	"sheaf.dev/sheaf/internal/bundle/inventory"
	"sheaf.dev/sheaf/internal/bundle/plan"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// describeRemovals adds the removals for which the executor has sent no request, because they come later or keep the object.
func (d *dryRun) describeRemovals(ctx context.Context, x *execute.Executor) {
	for _, e := range x.Inventory.Pruning {
		t := x.Kinds.LocateAnyVersion(e.ResourceStatus)
		c := d.change(t)
		if t.Kind.Resource != "" && !t.KindMissing && c.before == nil {
			_, _ = d.Get(ctx, t) // Get stores the object and the error in d.
		}
		switch {
		case c.before == nil || !inventory.Owns(d.plan.Bundle, e.ResourceStatus, c.before) || x.Inventory.ReplacementSkipped(e):
			continue
		case e.Reason == v1.ReasonRolledBack:
			c.Action, c.after, c.Notes = Wait, nil, []string{e.Message}
			continue
		case e.DeletionPolicy == v1.DeletionRetain && e.HoldsData:
			c.Action, c.after, c.Notes = Release, nil, []string{"the object is kept, because it holds data"}
		case e.DeletionPolicy == v1.DeletionRetain:
			c.Action, c.after, c.Notes = Release, nil, []string{"the object is kept"}
		case e.Reason == v1.ReasonInUse && e.State == v1.StateError:
			c.Action, c.Notes = Fail, []string{e.Message}
		case !e.Forgotten:
			c.Action, c.Notes = Prune, []string{e.Message}
		}
		if budget := x.Inventory.PDBOf(e.ResourceStatus); budget != nil && budget.UID != "" && !e.Forgotten && budget.DeletionPolicy != v1.DeletionRetain {
			d.change(x.Kinds.Locate(inventory.OfPDB(budget.BudgetStatus))).Action = Prune
		}
	}
	// An object that is retained with its workload only gets a label, so show it as released and not as changed.
	for _, left := range x.Left {
		if c := d.change(left.Target); c.Action == Update {
			c.Action, c.after, c.Notes = Release, nil, []string{"the object is kept"}
		}
	}
}

// describeLosses marks each deletion that takes data with it.
func (d *dryRun) describeLosses(ctx context.Context, x *execute.Executor) {
	for _, e := range slices.Concat(x.Inventory.Resources, x.Inventory.Pruning) {
		t := x.Kinds.LocateAnyVersion(e.ResourceStatus)
		c, class := d.change(t), x.Kinds.Class(e.ResourceStatus)
		var loses bool
		var err error
		switch {
		case c.Action == Update && c.before != nil && plan.ScalingDeletesClaims(c.before, c.after):
			c.LosesData = true
			c.note("DATA LOSS: the claims of the pods that go are deleted; to keep them, set whenScaled: Retain")
			continue
		case c.Action != Prune && c.Action != Replace:
			continue
		case inventory.DeletesContents(t.Key.Kind):
			c.note("everything in it is deleted with it")
		case class == data.Child:
			c.note("its objects are deleted or kept by their own policies")
			loses, err = d.childLosesData(ctx, d.plan.Bundle, e.ResourceStatus, x.Kinds.Identity, 0)
		}
		if loses || class == data.Data || c.before != nil && plan.DeletesClaims(c.before) {
			c.LosesData = true
			c.note("DATA LOSS: data is deleted with it, as the spec has asked; to keep it, set deletionPolicy: Retain first")
		} else if err != nil {
			d.markUnchecked(c, err)
		}
	}
}

// markUnchecked counts a child that could not be checked as a loss, since silence would say that its data is safe.
func (d *dryRun) markUnchecked(c *Change, err error) {
	c.LosesData = true
	c.note("DATA LOSS is possible, since its own objects could not be checked: %s", d.secrets.Scrub(err.Error()))
}

// childLosesData reports whether deleting a parent's nested Bundle, or its instance, would delete data.
func (d *dryRun) childLosesData(ctx context.Context, parent *v1.Bundle, record v1.ResourceStatus, id inventory.Identity, depth int) (bool, error) {
	var child v1.Bundle
	key := client.ObjectKey{Namespace: cmp.Or(record.Namespace, parent.Namespace), Name: record.ObjectName}
	if err := d.reader.Get(ctx, key, &child); err != nil || depth > inventory.MaxDepth {
		return false, client.IgnoreNotFound(err)
	}
	if patch := inventory.WithdrawDelete(parent, record, &child); patch != nil {
		delete(child.Annotations, v1.AnnotationDeletionPolicy)
	}
	var unread error
	for _, r := range inventory.Entries(child.Status) {
		switch {
		case r.External || r.DeletionPolicy == v1.DeletionRetain:
		case r.HoldsData && cmp.Or(r.DeletionPolicy, inventory.DataPolicy(&child)) == v1.DeletionDelete:
			return true, nil
		case id.Class(r) == data.Child:
			loses, err := d.childLosesData(ctx, &child, r, id, depth+1)
			if loses {
				return true, nil
			}
			unread = cmp.Or(unread, err)
		}
	}
	return false, unread
}

// describeChildren marks each nested Bundle whose change would delete data, at any depth.
func (d *dryRun) describeChildren(ctx context.Context) {
	for _, c := range d.changes {
		if c.Action != Update || c.before == nil || c.after.GroupVersionKind() != v1.BundleKind {
			continue
		}
		var stored, next v1.Bundle
		convert := runtime.DefaultUnstructuredConverter.FromUnstructured
		d.fail(errors.Join(convert(c.before.Object, &stored), convert(c.after.Object, &next)))
		child := d.run(ctx, &stored, &next)
		child.describeChildren(ctx)
		d.secrets.Merge(child.secrets)
		if child.err != nil {
			d.markUnchecked(c, child.err)
		}
		for _, inner := range child.changes {
			if inner.LosesData {
				c.LosesData = true
				c.note("DATA LOSS: data is deleted with the change of its %s %s", inner.Kind, inner.Name)
			}
		}
	}
}
