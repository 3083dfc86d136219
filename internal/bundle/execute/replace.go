package execute

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/runtime"

	"sheaf.dev/sheaf/internal/bundle/data"
	"sheaf.dev/sheaf/internal/bundle/inventory"
	"sheaf.dev/sheaf/internal/bundle/plan"
	"sheaf.dev/sheaf/internal/kube"
	"sheaf.dev/sheaf/internal/status/summary"
	"sheaf.dev/sheaf/internal/status/verdict"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// removeReplaced removes the undeclared objects that a resource replaces. It fails until they are gone.
func (x *Executor) removeReplaced(ctx context.Context, r *plan.Resource, w *plan.Write) error {
	if len(r.Replaces) == 0 || w.Action == plan.Repair {
		return nil
	}
	x.replacing.Lock()
	defer x.replacing.Unlock()
	var waiting error
	for _, e := range x.Inventory.Pruning {
		if e.Forgotten || !slices.Contains(r.Replaces, e.Name) || e.DeletionPolicy == v1.DeletionRetain {
			continue
		}
		e.DueSince = cmp.Or(e.DueSince, kube.Timestamp(x.Requests.Now()))
		facts := plan.RemovalFacts{Bundle: x.Plan.Bundle, Record: e.ResourceStatus, Due: true, Declared: x.survey.declaredUIDs}
		removal := x.remove(ctx, &facts)
		record(e, removal)
		if !e.Forgotten && waiting == nil {
			why := verdict.Blocked(removal.Why.Reason, "waiting until %s %s, which it replaces, is gone: %s", e.Kind, e.ObjectName, e.Message)
			if why.Reason == v1.ReasonDeletionDelayed {
				why.Reason = v1.ReasonPruning // A delay alone does not make a Bundle unready, but this wait does.
			}
			waiting = Refusal{why}
		}
	}
	return waiting
}

// suggestReplaces adds advice to the server's refusal of a new object, if an object that is no longer declared may conflict with it.
func (x *Executor) suggestReplaces(r *plan.Resource, refusal verdict.Verdict) verdict.Verdict {
	if refusal.Reason != v1.ReasonInvalid && refusal.Reason != v1.ReasonForbidden {
		return refusal
	}
	x.replacing.Lock()
	defer x.replacing.Unlock()
	// The likeliest is one that had the resource's name, and then one of its kind.
	for _, likely := range []func(*inventory.Entry) bool{
		func(e *inventory.Entry) bool { return e.Name == r.Name },
		func(e *inventory.Entry) bool { return e.Kind == r.Kind.Kind },
	} {
		for _, e := range x.Inventory.Pruning {
			if likely(e) && !e.Forgotten && e.UID != "" && e.DeletionPolicy != v1.DeletionRetain && !e.HoldsData {
				refusal.Message += fmt.Sprintf("; if it cannot exist beside %s %s, which is pruned only afterwards, set replaces: [%s]", e.Kind, e.ObjectName, e.Name)
				return refusal
			}
		}
	}
	return refusal
}

// suggestReplacingChild adds advice to the verdict on a child whose objects belong to another Bundle, as after a
// rename. The old child is pruned only when the new one is Ready, so without replaces each would wait for the other.
func (x *Executor) suggestReplacingChild(o plan.Outcome) plan.Outcome {
	if o.Record.State != v1.StateError || o.Live == nil || x.Kinds.Class(o.Record) != data.Child {
		return o
	}
	var child v1.Bundle
	if runtime.DefaultUnstructuredConverter.FromUnstructured(map[string]any{"status": o.Live.Object["status"]}, &child) != nil ||
		summary.VerdictOf(child.Status).Reason != v1.ReasonNotOwned {
		return o
	}
	x.replacing.Lock()
	defer x.replacing.Unlock()
	for _, e := range x.Inventory.Pruning {
		if !e.Forgotten && x.Kinds.Class(e.ResourceStatus) == data.Child {
			advice := fmt.Sprintf("if it takes the place of %s %s, which is pruned only afterwards, set replaces: [%s]. ", e.Kind, e.ObjectName, e.Name)
			o.Record.Message = verdict.Shorten(advice+o.Record.Message, verdict.MaxMessage)
			break
		}
	}
	return o
}
