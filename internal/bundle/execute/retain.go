package execute

import (
	"context"
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"sheaf.dev/sheaf/internal/bundle/data"
	"sheaf.dev/sheaf/internal/bundle/inventory"
	"sheaf.dev/sheaf/internal/bundle/plan"
	"sheaf.dev/sheaf/internal/kube"
	"sheaf.dev/sheaf/internal/status/verdict"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	"sheaf.dev/sheaf/pkg/store"
)

// Leftover is an object that has left the inventory, and still exists.
type Leftover struct {
	Target
	// Record is its last entry.
	Record v1.ResourceStatus
	// Why has no message if the object's policy is the cause.
	Why verdict.Verdict
}

// Safeguard makes the only writes of a Bundle that is suspended or invalid. They keep data from being deleted with the Bundle.
func (x *Executor) Safeguard(ctx context.Context) {
	x.withdrawDelete(ctx)
	x.releaseRetained(ctx)
}

// withdrawDelete removes the inherited Delete policy from each child to which the Bundle no longer passes it. It
// does not wait for the child's dependencies.
func (x *Executor) withdrawDelete(ctx context.Context) {
	b := x.Plan.Bundle
	for _, e := range slices.Concat(x.Inventory.Resources, x.Inventory.Pruning) {
		if e.External || e.ObjectName == "" || inventory.PassesDelete(b, e.ResourceStatus) || x.Kinds.Class(e.ResourceStatus) != data.Child {
			continue
		}
		var facts plan.Facts
		t := x.Kinds.LocateAnyVersion(e.ResourceStatus)
		if x.authorize(ctx, t) != nil || x.Cluster.Observe(ctx, t, &facts) != nil {
			continue // The entry's own step reports it, and deletes nothing.
		}
		_, err := x.patchOwned(ctx, t, e.ResourceStatus, facts.Live, func(live *unstructured.Unstructured) *kube.MetadataPatch {
			return inventory.WithdrawDelete(b, e.ResourceStatus, live)
		})
		x.notSafe(e, "may still delete its data", err)
	}
}

// releaseRetained takes the Bundle's owner reference off each retained object.
func (x *Executor) releaseRetained(ctx context.Context) {
	for _, e := range slices.Concat(x.Inventory.Resources, x.Inventory.Pruning) {
		if e.DeletionPolicy != v1.DeletionRetain || e.Released || e.External || e.ObjectName == "" {
			continue
		}
		released, err := x.release(ctx, e.ResourceStatus)
		if budget := x.Inventory.PDBOf(e.ResourceStatus); budget != nil && err == nil {
			_, err = x.release(ctx, inventory.OfPDB(budget.BudgetStatus))
		}
		e.Released = released && err == nil
		x.notSafe(e, "is to be retained, but may still carry the Bundle's owner reference", err)
	}
}

// notSafe reports the error, if any, of a write that protects an entry's data.
func (x *Executor) notSafe(e *inventory.Entry, danger string, err error) {
	if err != nil && !errors.Is(err, store.ErrUnknown) {
		why := verdictOf(err)
		why.Message = e.Kind + " " + e.ObjectName + " " + danger + ": " + why.Message
		x.Causes = append(x.Causes, why)
	}
}

// release reports whether a record's object is the Bundle's, and has no owner reference to it any more.
func (x *Executor) release(ctx context.Context, r v1.ResourceStatus) (bool, error) {
	t, b := x.Kinds.LocateAnyVersion(r), x.Plan.Bundle
	if t.KindMissing || t.Key.Namespace != b.Namespace || r.UID == "" && !t.Unreachable.IsZero() {
		return false, nil
	}
	var facts plan.Facts
	err := x.authorize(ctx, t)
	if err == nil {
		err = x.Cluster.Observe(ctx, t, &facts)
	}
	if err == nil && facts.Live == nil && r.UID != "" {
		facts.Live, err = x.get(ctx, t)
	}
	if err != nil {
		return false, err
	}
	return x.patchOwned(ctx, t, r, facts.Live, func(live *unstructured.Unstructured) *kube.MetadataPatch {
		if !inventory.HasOwnerReference(b, live) {
			return nil
		}
		return inventory.Release(b, live)
	})
}

// patchOwned sends the patch that an object needs, if it needs one. It reports whether the object is the Bundle's.
func (x *Executor) patchOwned(ctx context.Context, t Target, r v1.ResourceStatus, live *unstructured.Unstructured, needed func(*unstructured.Unstructured) *kube.MetadataPatch) (owned bool, err error) {
	err = x.retryOnConflict(ctx, t, live, func(live *unstructured.Unstructured) (bool, error) {
		if owned = live != nil && inventory.Owns(x.Plan.Bundle, r, live); !owned {
			return false, nil
		}
		if patch := needed(live); patch != nil {
			return false, x.patch(ctx, t, live, patch)
		}
		return false, nil
	})
	return owned, err
}

// takeCustody sends the patch of a step. It adds the object to Reclaimed if the patch removes v1.LabelRetained.
func (x *Executor) takeCustody(ctx context.Context, t Target, live *unstructured.Unstructured, patch *kube.MetadataPatch) error {
	err := x.patch(ctx, t, live, patch)
	if _, unlabels := patch.Labels[v1.LabelRetained]; err == nil && unlabels {
		x.mu.Lock()
		defer x.mu.Unlock()
		x.Reclaimed = append(x.Reclaimed, t.Key)
	}
	return err
}

// noteLeftover remembers an object whose removal has ended with Leave or Abandon.
func (x *Executor) noteLeftover(t Target, r plan.Removal) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if r.Action == plan.Abandon {
		x.Abandoned = append(x.Abandoned, Leftover{t, r.Record, r.Why})
		return
	}
	x.Left = append(x.Left, Leftover{t, r.Record, r.Why})
	x.Inventory.NoteRetained(r.Record)
}

// retained returns the records of what the Bundle has left behind, also in this pass.
func (x *Executor) retained() []v1.ResourceStatus {
	x.mu.Lock()
	defer x.mu.Unlock()
	return inventory.RetainedRecords(x.Inventory.Retained)
}

// forgetRetained drops from status.retained what is gone, or now belongs to another Bundle.
func (x *Executor) forgetRetained(ctx context.Context) {
	if x.Preview != nil {
		return
	}
	x.Inventory.Retained = slices.DeleteFunc(x.Inventory.Retained, func(ref v1.ObjectReference) bool {
		r := inventory.RetainedRecord(ref)
		t := x.Kinds.LocateAnyVersion(r)
		var facts plan.Facts
		switch {
		case t.KindMissing:
		case ref.Name == "", x.authorize(ctx, t) != nil, x.Cluster.Observe(ctx, t, &facts) != nil:
			return false
		case facts.Live != nil:
			owner := inventory.BundleUID(facts.Live)
			return owner != "" && owner != string(x.Plan.Bundle.UID) && !inventory.IsLeft(facts.Live)
		}
		return !x.survey.mayExist(ctx, r)
	})
}
