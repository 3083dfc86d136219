package execute

import (
	"context"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"sheaf.dev/sheaf/internal/bundle/inventory"
	"sheaf.dev/sheaf/internal/bundle/plan"
	"sheaf.dev/sheaf/internal/status/verdict"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	"sheaf.dev/sheaf/pkg/store"
)

// ApplyPDBs applies the PodDisruptionBudget of each declared workload. It takes
// them one by one, so that each sees those before it.
func (x *Executor) ApplyPDBs(ctx context.Context) error {
	for _, r := range x.Plan.Resources {
		o := x.outcomes[r.Index]
		if !r.GetsPDB() || o.Unknown {
			continue
		}
		entry := x.Inventory.PDBOf(o.Record)
		name := entry.Name
		err := x.applyPDB(ctx, r, o.Live, entry)
		if entry.Name != name {
			// An adopted PodDisruptionBudget keeps its name, which is recorded before the write.
			if err := x.Cluster.RecordAhead(ctx); err != nil {
				return err
			}
			err = x.applyPDB(ctx, r, o.Live, entry)
		}
		if errors.Is(err, store.ErrUnknown) {
			x.Unknown = true
		} else if err != nil {
			x.reportPDB(entry, verdictOf(err))
		}
	}
	return nil
}

func (x *Executor) applyPDB(ctx context.Context, r *plan.Resource, workload *unstructured.Unstructured, entry *inventory.PDB) error {
	t := x.Kinds.Locate(inventory.OfPDB(entry.BudgetStatus))
	all := t
	all.Key.Name = ""
	if err := x.authorize(ctx, all); err != nil {
		return err
	}
	facts := plan.PDBFacts{Record: entry.BudgetStatus, Workload: workload}
	if err := x.Cluster.ObservePDBs(ctx, t, &facts); err != nil {
		return err
	}
	return x.retryOnConflict(ctx, t, facts.SameName, func(live *unstructured.Unstructured) (bool, error) {
		facts.SameName, facts.Now = live, x.Requests.Now()
		step, err := r.NextPDB(facts)
		if err != nil {
			return false, Refusal{verdict.Error(v1.ReasonInvalid, "%v", err)}
		}
		entry.BudgetStatus = step.Record
		switch {
		case x.Plan.Bundle.Spec.Suspend && (step.Write != nil || step.Remove):
			return false, Refusal{plan.Suspended}
		case step.Write != nil:
			answer, err := x.apply(ctx, t, live, step.Write)
			if err == nil {
				entry.UID, entry.Tracking = answer.GetUID(), step.Write.Track(nil, answer, v1.Tracking{})
			}
			return false, err
		case step.Remove:
			if removal := x.removePDB(ctx, entry, "", &plan.Lookup{Live: live}); removal.Action == plan.Wait {
				return false, Refusal{removal.Why}
			}
			entry.UID, entry.Tracking = "", v1.Tracking{}
		}
		return false, nil
	})
}

func (x *Executor) removeUnusedPDBs(ctx context.Context) {
	for _, entry := range x.Inventory.UnusedPDBs() {
		removal := x.removePDB(ctx, entry, entry.DeletionPolicy, nil)
		entry.Forgotten = removal.Action != plan.Wait
		if !entry.Forgotten {
			x.reportPDB(entry, removal.Why)
		}
	}
}

func (x *Executor) removePDB(ctx context.Context, entry *inventory.PDB, policy v1.DeletionPolicy, known *plan.Lookup) plan.Removal {
	f := plan.RemovalFacts{
		Bundle: x.Plan.Bundle, Record: inventory.OfPDB(entry.BudgetStatus), Workload: x.Inventory.WorkloadKey(entry.BudgetStatus),
		Due: true, Declared: x.Inventory.DeclaredUIDs(), Object: known,
	}
	f.Record.DeletionPolicy = policy
	return x.remove(ctx, &f)
}

func (x *Executor) reportPDB(entry *inventory.PDB, v verdict.Verdict) {
	entry.Message = v.Brief()
	v.Message = fmt.Sprintf("PodDisruptionBudget %s of resource %q: %s", entry.Name, entry.Resource, entry.Message)
	x.Causes = append(x.Causes, v)
}
