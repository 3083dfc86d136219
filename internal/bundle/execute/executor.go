// Package execute carries out a Bundle's plan. The controller gives it the live
// cluster and "sheaf diff" gives it a dry run, so the two cannot disagree.
package execute

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"sheaf.dev/sheaf/internal/bundle/inventory"
	"sheaf.dev/sheaf/internal/bundle/limit"
	"sheaf.dev/sheaf/internal/bundle/plan"
	"sheaf.dev/sheaf/internal/kube"
	"sheaf.dev/sheaf/internal/status/verdict"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	"sheaf.dev/sheaf/pkg/store"
)

// Cluster is where a plan is carried out. Its own methods fail with a Refusal,
// or with store.ErrUnknown while the answer is not known yet.
type Cluster interface {
	Objects
	// Direct returns the server itself, for dry runs and for objects that are not in the inventory.
	Direct() Server
	// FromExtensionServer reports whether an extension API server serves the kind. See the function FromExtensionServer.
	FromExtensionServer(gvk schema.GroupVersionKind) bool
	// Authorize checks that the Bundle may read the target or, if that has no name, list its kind.
	Authorize(ctx context.Context, t Target) error
	// Observe adds to the facts what is known of the target. An object that has lost Sheaf's label may look absent.
	Observe(ctx context.Context, t Target, facts *plan.Facts) error
	// ObservePDBs adds to the facts what is known of the target's namespace.
	ObservePDBs(ctx context.Context, t Target, facts *plan.PDBFacts) error
	// Review may change a resource's outcome before its dependents see it.
	Review(ctx context.Context, t Target, o plan.Outcome) plan.Outcome
	// RecordAhead writes the inventory to the status before an object that it names is written.
	RecordAhead(ctx context.Context) error
}

// Executor makes one pass over one Bundle. It records its progress in the inventory.
type Executor struct {
	Plan      *plan.Plan
	Inventory *inventory.Inventory
	Kinds     *Kinds
	Cluster   Cluster
	Requests  *Requests
	Meter     *limit.Meter
	// Reader asks the server about objects that are not the Bundle's. It does not act as the Bundle's service account.
	Reader client.Reader
	// Accounts name the service accounts that the Bundle acts as.
	Accounts []string
	// Width is how many objects are handled concurrently.
	Width int
	// Preview is set for a dry run. It records the final result of a change that would take several passes, and returns that result.
	Preview func(t Target, result *unstructured.Unstructured, note string) *unstructured.Unstructured

	// Unknown says that something which the Bundle needs is not known yet.
	Unknown bool
	// Causes are the problems that no resource's entry records.
	Causes []verdict.Verdict
	// Abandoned are the objects that a deleted Bundle is not allowed to delete. Left are those that the Bundle has
	// retained. mu guards both, and also Reclaimed, Notices and Inventory.Retained.
	Abandoned, Left []Leftover
	// Reclaimed are the objects that were left behind, and that the Bundle has taken back.
	Reclaimed []kube.Key
	// Notices are the repairs that were made or postponed.
	Notices []Notice
	mu      sync.Mutex

	outcomes []plan.Outcome
	// replacing keeps resources that are handled concurrently from changing one entry of Inventory.Pruning.
	replacing sync.Mutex
	// access are the objects that a deleted Bundle removes last, because its service account may need them.
	access sets.Set[kube.Key]
	// markerMissing says that a deleted Bundle needs a marker, and has none.
	markerMissing bool
	// survey is shared by the removals of one phase of the pass.
	survey *survey
}

// Notice is the content of an event.
type Notice struct {
	Reason  v1.Reason
	Message string
}

func (x *Executor) notify(t Target, o plan.Outcome, reason v1.Reason, message string) {
	if message == "" {
		return
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	x.Notices = append(x.Notices, Notice{reason, verdict.Shorten(t.Key.Kind.Kind+" "+t.Key.Name+": "+o.Secrets.Scrub(message), verdict.MaxMessage)})
}

// Reconcile applies the resources and their PodDisruptionBudgets, and then prunes.
func (x *Executor) Reconcile(ctx context.Context) error {
	x.withdrawDelete(ctx)
	if x.Plan.Bundle.Spec.Suspend {
		x.releaseRetained(ctx)
	}
	x.applyResources(ctx)
	if plan.IsRollback(x.Plan.Bundle) && !x.Plan.Bundle.Spec.Suspend {
		x.cancelRuns(ctx)
	}
	if x.Preview == nil {
		outputs, problems := x.Plan.Outputs(x.outcomes, x.Inventory.Outputs, x.Meter)
		fields, more := x.Plan.StatusFields(x.outcomes, x.Inventory.Fields, x.Meter)
		x.Inventory.Outputs, x.Inventory.Fields, x.Causes = outputs, fields, slices.Concat(x.Causes, problems, more)
	}
	if err := x.ApplyPDBs(ctx); err != nil || x.Plan.Bundle.Spec.Suspend {
		return err
	}
	x.forgetRetained(ctx)
	x.prune(ctx)
	x.removeUnusedPDBs(ctx)
	return nil
}

// applyResources takes each resource as far as it can go, dependencies first.
func (x *Executor) applyResources(ctx context.Context) {
	// The inventory is read here, because its entries change concurrently during the walk.
	markerTarget, needsMarker := x.Kinds.Marker(x.Inventory.Render(v1.BundleStatus{}))
	marker := sync.OnceValue(func() error {
		if !needsMarker || x.Plan.Bundle.Spec.Suspend {
			return nil
		}
		return x.applyMarker(ctx, markerTarget)
	})
	x.outcomes = make([]plan.Outcome, len(x.Plan.Resources))
	x.survey = x.newSurvey()
	x.Plan.Graph.Walk(x.Width, func(i int) {
		r := x.Plan.Resources[i]
		entry := x.Inventory.Resource(r.Name)
		t := x.Kinds.Locate(entry.ResourceStatus)
		o := x.Cluster.Review(ctx, t, x.applyResource(ctx, r, t, marker))
		if o.Record.State == v1.StateReady && t.Kind.Deprecation != "" {
			o.Record.Message = cmp.Or(o.Record.Message, t.Kind.Deprecation)
		}
		x.outcomes[i], entry.ResourceStatus = o, o.Record
		x.Requests.WakeAt(o.Recheck)
	})
	x.Unknown = slices.ContainsFunc(x.outcomes, func(o plan.Outcome) bool { return o.Unknown })

	// An object outside the namespace also needs the marker while it waits to be pruned.
	if slices.ContainsFunc(x.Inventory.Pruning, func(e *inventory.Entry) bool { return e.UID != "" }) {
		if err := marker(); err != nil && !errors.Is(err, store.ErrUnknown) {
			x.Causes = append(x.Causes, verdictOf(err))
		}
	}
}

func (x *Executor) applyResource(ctx context.Context, r *plan.Resource, t Target, marker func() error) plan.Outcome {
	facts := plan.Facts{Kind: t.Kind, Key: t.Key, Record: x.Inventory.Resource(r.Name).ResourceStatus, Outcomes: x.outcomes, Meter: x.Meter, Now: x.Requests.Now()}
	if facts.Record.UID != "" && t.Unreachable.State == v1.StateBlocked && !t.KindMissing {
		return x.outOfReach(ctx, r, t, facts)
	}
	err := x.authorize(ctx, t)
	if t.KindMissing && t.Kind.CRD == "" && !kube.BuiltinGroup(r.Kind.Group) && x.Cluster.FromExtensionServer(r.Kind) {
		err = Refusal{verdict.Blocked(v1.ReasonKindNotFound,
			"an extension API server serves %s, and Sheaf supports only built-in kinds and those of CustomResourceDefinitions; manage this object with another tool", r.Kind.GroupKind())}
	}
	if err == nil && !t.External && t.Key.Namespace != x.Inventory.Namespace {
		err = marker()
	}
	if err == nil {
		err = x.Cluster.Observe(ctx, t, &facts)
	}
	if err == nil && r.NeedsLiveRead(facts) {
		facts.Live, err = x.get(ctx, t)
	}
	switch {
	case errors.Is(err, store.ErrUnknown):
		return plan.Outcome{Record: facts.Record, Unknown: true}
	case err != nil:
		return r.Unreachable(facts, verdictOf(err))
	}
	return x.takeSteps(ctx, r, t, facts)
}

// outOfReach plans an existing object whose kind is no longer opted in, or no longer served at its version. If
// only the opt-in is missing, it still reads an object that the Bundle owns, so that the dependents can continue.
func (x *Executor) outOfReach(ctx context.Context, r *plan.Resource, t Target, facts plan.Facts) plan.Outcome {
	if t.Unreachable.Reason == v1.ReasonKindNotEnabled && !t.External && x.Cluster.Authorize(ctx, t) == nil {
		facts.Live, _ = x.get(ctx, t) // If the read fails, the dependents wait.
	}
	return r.OutOfReach(facts, t.Unreachable)
}

// takeSteps plans a resource and acts, until the plan has nothing more to do or a request fails.
func (x *Executor) takeSteps(ctx context.Context, r *plan.Resource, t Target, facts plan.Facts) plan.Outcome {
	o := plan.Outcome{Record: facts.Record}
	var write *plan.Write
	err := x.retryOnConflict(ctx, t, facts.Live, func(live *unstructured.Unstructured) (again bool, err error) {
		if !x.Plan.Bundle.Spec.Suspend {
			live, err = x.restore(ctx, t, &facts.Record, live)
		}
		if err != nil {
			return false, err
		}
		facts.Live, facts.Now = live, x.Requests.Now()
		step := r.Next(facts)
		o, write, facts.Record.ChangedIn = step.Outcome, step.Write, step.Record.ChangedIn
		switch {
		case step.Patch != nil:
			if err := x.takeCustody(ctx, t, live, step.Patch); err != nil {
				o.Record = facts.Record // The step's record is true only after the patch.
				return true, err
			}
			facts.Record = step.Record
			return true, nil
		case step.Rerun:
			facts.Record.Missing = step.Record.Missing
			return true, x.delete(ctx, t, live, ForRerun)
		case step.Write == nil:
			x.notify(t, o, v1.ReasonRepairPostponed, o.Postponed)
			return false, nil
		}
		if err := x.removeReplaced(ctx, r, step.Write); err != nil {
			return false, err
		}
		answer, err := x.apply(ctx, t, live, step.Write)
		if answer == nil && err == nil {
			facts.Record.Job = step.Record.Job
			if step.Write.Running {
				facts.Record.ChangedIn = 0 // The Job was deleted before it started.
			}
		}
		if g := step.Write.Growth; g != nil && g.Record.CopyVersion != "" {
			o.Record.Expansion, facts.Record.Expansion = g.Record, g.Record
		}
		if answer != nil {
			o = r.Written(facts, step, answer)
			x.notify(t, o, v1.ReasonRepaired, x.Requests.describeRepair(t.Key, live, step.Write))
		}
		if answer != nil && step.Write.Empty {
			x.notify(t, o, v1.ReasonDataLost, "it was gone, and Sheaf has created an empty one in its place")
		}
		return answer == nil, err
	})
	if err == nil && o.Current {
		err = x.endExpansion(ctx, &o.Record)
	}
	switch {
	case err == nil:
		return x.Requests.reportConflict(t.Key, x.suggestReplacingChild(o))
	case facts.Live == nil:
		return r.Refused(facts, o, write, x.suggestReplaces(r, verdictOf(err)))
	}
	return r.Refused(facts, o, write, verdictOf(err))
}

func (x *Executor) authorize(ctx context.Context, t Target) error {
	if !t.Unreachable.IsZero() {
		return Refusal{t.Unreachable}
	}
	return x.Cluster.Authorize(ctx, t)
}

func (x *Executor) applyMarker(ctx context.Context, t Target) error {
	var facts plan.Facts
	if err := x.Cluster.Observe(ctx, t, &facts); err != nil {
		return err
	}
	err := x.retryOnConflict(ctx, t, facts.Live, func(live *unstructured.Unstructured) (_ bool, err error) {
		if w := x.Plan.Marker(t.Key, live, x.Requests.Now()); w != nil {
			_, err = x.apply(ctx, t, live, w)
		}
		return false, err
	})
	if err != nil {
		v := verdictOf(err)
		v.Message = "the Bundle's marker ConfigMap cannot be written: " + v.Message
		return Refusal{v}
	}
	return nil
}
