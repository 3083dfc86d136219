package execute

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"sheaf.dev/sheaf/internal/bundle/inventory"
	"sheaf.dev/sheaf/internal/bundle/plan"
	"sheaf.dev/sheaf/internal/bundle/redact"
	"sheaf.dev/sheaf/internal/kube"
	"sheaf.dev/sheaf/internal/kube/podspec"
	"sheaf.dev/sheaf/internal/status/verdict"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	"sheaf.dev/sheaf/pkg/store"
)

// prune removes what the spec no longer declares, once all that it declares is known to be Ready.
func (x *Executor) prune(ctx context.Context) {
	inv := x.Inventory
	ready := !x.Unknown && !slices.ContainsFunc(inv.Resources, func(e *inventory.Entry) bool {
		// A suspended Job is as declared, and may stay suspended for ever.
		return verdict.Of(e.ResourceStatus).Severity() > 0 && e.Reason != v1.ReasonSuspended
	})
	due := func(e *inventory.Entry) bool { return ready && !inv.ReplacementSkipped(e) }
	for _, e := range inv.Pruning {
		if due(e) {
			e.DueSince = cmp.Or(e.DueSince, kube.Timestamp(x.Requests.Now()))
		}
	}
	x.removeAll(ctx, inv.Pruning, due)
}

// removeAll removes entries, dependents first. An entry that stays says what it is waiting for.
func (x *Executor) removeAll(ctx context.Context, entries []*inventory.Entry, due func(*inventory.Entry) bool) {
	if len(entries) == 0 {
		return
	}
	x.survey = x.newSurvey()
	order := x.Inventory.RemovalOrder(entries)
	order.Walk(x.Width, func(i int) {
		e := entries[i]
		if e.Forgotten {
			return
		}
		facts := plan.RemovalFacts{Bundle: x.Plan.Bundle, Record: e.ResourceStatus, Due: due(e), Declared: x.survey.declaredUIDs}
		// Do not wait for a dependent that is InUse if this object could be its user: each would wait for the other.
		mayUse := podspec.CanName(inventory.KindOf(e.ResourceStatus).GroupKind())
		for _, at := range order[i] {
			if d := entries[at]; !d.Forgotten && (!mayUse || d.Reason != v1.ReasonInUse) {
				facts.Dependent = cmp.Or(facts.Dependent, d.Name)
			}
		}
		record(e, x.remove(ctx, &facts))
	})
}

// record puts the last action of a removal into its entry.
func record(e *inventory.Entry, r plan.Removal) {
	e.ResourceStatus, e.Forgotten = r.Why.Into(r.Record), r.Action != plan.Wait
}

// remove carries out the planned actions for one entry. It returns the last, which is Wait, Forget, Leave or Abandon.
// For an object that gives the Bundle its permissions, it returns Delete and leaves the deletion to the caller.
func (x *Executor) remove(ctx context.Context, f *plan.RemovalFacts) plan.Removal {
	t := x.Kinds.LocateAnyVersion(f.Record)
	f.Key, f.KindMissing, f.Unreachable, f.Confined, f.DeclaresAccess = t.Key, t.KindMissing, t.Unreachable, x.Kinds.confined, len(x.access) > 0
	f.Class, f.MarkerMissing, f.Read = x.Kinds.Class(f.Record), x.markerMissing, x.survey.referenced.Has(t.Key)
	if err := x.restoreForRemoval(ctx, t, &f.Record); err != nil {
		return plan.Removal{Action: plan.Wait, Why: verdictOf(err), Record: f.Record}
	}
	for range attempts {
		r := x.planRemoval(ctx, t, f)
		var err error
		switch r.Action {
		case plan.Delete:
			if x.access.Has(t.Key) {
				return r
			}
			err = x.delete(ctx, t, f.Object.Live, ForRemoval)
		case plan.Amend:
			err = x.patch(ctx, t, f.Object.Live, r.Patch)
		case plan.Release:
			err = x.patch(ctx, t, f.Object.Live, r.Patch)
			// If the object has no owner reference, it is safe already. A refusal to label it must not block the Bundle.
			if err != nil && r.Record.Released && verdictOf(err).Stalls() {
				err = nil
			}
			f.Marked = err == nil
		case plan.Leave, plan.Abandon:
			x.noteLeftover(t, r)
			return r
		case plan.Wait, plan.Forget:
			x.Requests.WakeAt(r.Recheck)
			return r
		default:
			err = errors.New("no action was planned")
		}
		before := f.Object.Live
		if err == nil || errors.Is(err, errStale) {
			f.Object = x.read(ctx, t)
			err = x.Requests.unlessChanged(t, err, before, f.Object.Live)
		}
		if err != nil {
			r.Action, r.Why = plan.Wait, verdictOf(err)
			r.Why.Message = redact.In(before).Scrub(r.Why.Message)
			return r
		}
	}
	x.Requests.WakeAt(x.Requests.Now().Add(time.Second))
	return plan.Removal{Action: plan.Wait, Why: verdictOf(errStale), Record: f.Record}
}

// planRemoval gathers facts for as long as the planner asks for them.
func (x *Executor) planRemoval(ctx context.Context, t Target, f *plan.RemovalFacts) plan.Removal {
	for {
		f.Now = x.Requests.Now()
		r := plan.NextRemoval(*f)
		switch r.Needs {
		case plan.FactObject:
			x.lookUp(ctx, t, f)
		case plan.FactNamespace:
			f.NamespaceGone = new(x.namespaceGone(ctx, t.Key.Namespace))
		case plan.FactKind:
			f.KindGone = new(x.survey.kindGone(ctx, t, f.Record))
		case plan.FactLabelled:
			f.Labelled = new(x.survey.labelled(ctx, t))
		case plan.FactUsage:
			f.Usage = new(x.survey.usage(ctx, t, x.Kinds.Class(r.Record), f.Object.Live))
		case plan.FactClaims:
			f.Claims = new(x.survey.ownedClaim(ctx, t, f.Object.Live))
		default:
			return r
		}
	}
}

// lookUp trusts the cache only for an object that exists. One that looks absent may just have lost its label.
func (x *Executor) lookUp(ctx context.Context, t Target, f *plan.RemovalFacts) {
	if t.Kind.Resource == "" {
		f.Object = &plan.Lookup{Failure: t.Unreachable}
		return
	}
	if !t.Unreachable.IsZero() {
		f.Object = x.read(ctx, t)
		return
	}
	switch err := x.Cluster.Authorize(ctx, t); {
	case errors.As(err, new(NoAccount)):
		f.Unreachable = verdictOf(err)
	case errors.Is(err, store.ErrUnknown):
		f.Object = &plan.Lookup{Failure: verdict.Deleting("waiting for watches to start")}
	case err != nil:
		f.Object = &plan.Lookup{Failure: verdictOf(err)}
	default:
		var cached plan.Facts
		if errors.As(x.Cluster.Observe(ctx, t, &cached), new(Refusal)) {
			x.Requests.WakeAt(x.Requests.Now().Add(plan.UnwatchedRecheck)) // No event will say that it is gone.
		}
		f.Object = &plan.Lookup{Live: cached.Live}
		if cached.Live == nil {
			f.Object = x.read(ctx, t)
		}
	}
}

func (x *Executor) read(ctx context.Context, t Target) *plan.Lookup {
	live, err := x.get(ctx, t)
	if err != nil {
		return &plan.Lookup{Failure: verdictOf(err)}
	}
	return &plan.Lookup{Live: live}
}

// namespaceGone reports that a namespace is known to be deleted or terminating.
func (x *Executor) namespaceGone(ctx context.Context, name string) bool {
	var found corev1.NamespaceList
	// The controller may list namespaces, but it may not get them.
	if name == "" || x.Reader.List(ctx, &found, client.MatchingFields{metav1.ObjectNameField: name}) != nil {
		return false
	}
	return len(found.Items) == 0 || found.Items[0].DeletionTimestamp != nil
}
