package drain

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"sheaf.dev/sheaf/internal/kube/finalizer"
	"sheaf.dev/sheaf/internal/status/summary"
	"sheaf.dev/sheaf/internal/status/verdict"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// memory is what one pass keeps for the next. Anything that must survive a restart is in the status too.
type memory struct {
	watches map[string]*nodeWatch // by node
	// activeAt is when the drain last made progress.
	activeAt time.Time
	counted  map[v1.NodeState]int
	// blocked holds the last decision about each pod that is still on its node. rechecks limits the rate of requests for deciding again.
	blocked  map[types.UID]*blocked
	rechecks *rate.Limiter
}

// pass is one reconcile of one NodeDrain.
type pass struct {
	*controller
	memory *memory
	now    time.Time

	// drain is the NodeDrain as stored; status is the status that this pass computes.
	drain  *v1.NodeDrain
	status v1.NodeDrainStatus
	// otherScalings are the unexpired scalings of other drains, and moves are all PodMoves.
	otherScalings []v1.Surge
	moves         []v1.PodMove

	rules     Rules
	inspector *inspector
	// failure is the error that stops the whole drain, if any.
	failure verdict.Verdict
	// watched are the nodes whose pods the pass looked at, and present are the Deployments found there.
	watched sets.Set[string]
	present sets.Set[types.NamespacedName]
	// uncertain says that the pods of some node are not known.
	uncertain bool
}

func (p *pass) run(ctx context.Context) error {
	moves, err := p.shared.MovesIn(ctx, "")
	if err != nil {
		return fmt.Errorf("listing the PodMoves: %w", err)
	}
	rules, invalid := Parse(p.drain)
	p.moves, p.rules, p.inspector = moves, rules, newInspector(p.server, p.shared.Cache, rules, p.now)
	switch {
	case p.drain.DeletionTimestamp != nil:
		return p.cancel(ctx)
	case invalid != nil:
		p.failure = verdict.Error(v1.ReasonInvalid, "%v", invalid)
		return errors.Join(p.syncSurges(ctx), p.save(ctx))
	case len(p.status.Nodes) == 0:
		err := p.resolve(ctx)
		if err != nil || !p.failure.IsZero() {
			return errors.Join(err, p.save(ctx))
		}
	}
	if err := finalizer.Set(ctx, p.server, p.drain, controllerutil.AddFinalizer); err != nil {
		return err
	}

	var errs []error
	for i := range p.status.Nodes {
		if n := &p.status.Nodes[i]; n.State == v1.NodeDraining || n.State == v1.NodeFailed || n.State == v1.NodeDrained {
			errs = append(errs, p.advance(ctx, n))
		}
	}
	errs = append(errs, p.syncSurges(ctx), p.beginNext(ctx))
	if err := errors.Join(errs...); err != nil {
		p.failure = verdict.Error(v1.ReasonRequestFailed, "%v; trying again", err)
	}
	return errors.Join(append(errs, p.save(ctx))...)
}

// resolve stores the list of nodes, before any of them is changed.
func (p *pass) resolve(ctx context.Context) error {
	// A selector is resolved once: a node that gains the label later must not be drained by surprise.
	if was := meta.FindStatusCondition(p.status.Conditions, v1.ConditionReady); p.drain.Spec.NodeSelector != nil &&
		was != nil && was.Reason == string(v1.ReasonNodeNotFound) && was.ObservedGeneration == p.drain.Generation {
		p.failure = verdict.Error(v1.ReasonNodeNotFound, "%s", was.Message)
		return nil
	}
	if err := p.recordDefaults(ctx); err != nil {
		return err
	}
	var all corev1.NodeList
	if err := p.server.List(ctx, &all); err != nil {
		return fmt.Errorf("listing the nodes: %w", err)
	}
	nodes, unknown := p.rules.Select(all.Items)
	p.status.Nodes = nodes
	if unknown != nil {
		p.failure = verdict.Error(v1.ReasonNodeNotFound, "%v", unknown)
	}
	return p.save(ctx)
}

// recordDefaults sets status.keepsLocalDataByDefault before the drain begins. Without that field, the
// drain would later look like one from an older release, which may delete local data.
func (p *pass) recordDefaults(ctx context.Context) error {
	if p.status.KeepsLocalDataByDefault {
		return nil
	}
	p.status.KeepsLocalDataByDefault = true
	if err := p.save(ctx); err != nil || p.drain.Status.KeepsLocalDataByDefault {
		return err
	}
	err := errors.New("the NodeDrain CRD does not have the field status.keepsLocalDataByDefault yet; apply the CRD of this version of Sheaf")
	p.failure = verdict.Progressing("%v", err)
	return err
}

func (p *pass) beginNext(ctx context.Context) error {
	for i := range p.status.Nodes {
		if n := &p.status.Nodes[i]; n.State == v1.NodePending && p.rules.hasRoom(p.status.Nodes) {
			if err := p.begin(ctx, n); err != nil {
				return err
			}
			p.watch(n.Name)
		}
	}
	return nil
}

// cancel undoes what a deleted drain did, then removes its finalizer.
func (p *pass) cancel(ctx context.Context) error {
	if !controllerutil.ContainsFinalizer(p.drain, v1.Finalizer) {
		return nil
	}
	p.moves = nil
	errs := []error{p.syncSurges(ctx)}
	begun := true
	for _, n := range p.status.Nodes {
		// The first pending node may have been cordoned just before a crash.
		if n.State != v1.NodePending || begun {
			errs = append(errs, p.release(ctx, n))
		}
		begun = begun && n.State != v1.NodePending
	}
	if err := errors.Join(errs...); err != nil || len(p.status.Surges) > 0 {
		return errors.Join(err, p.save(ctx))
	}
	return finalizer.Set(ctx, p.server, p.drain, controllerutil.RemoveFinalizer)
}

// watch returns the watch on a node's pods, which lasts as long as each pass asks for it.
func (p *pass) watch(node string) *nodeWatch {
	p.watched.Insert(node)
	if p.memory.watches[node] == nil {
		p.memory.watches[node] = p.startWatch(p.drain.Name, node)
	}
	return p.memory.watches[node]
}

// keepOnly stops the other watches.
func (m *memory) keepOnly(watched sets.Set[string]) {
	for node, watch := range m.watches {
		if !watched.Has(node) {
			watch.stop()
			delete(m.watches, node)
		}
	}
}

// count replaces the drain's share of sheaf_drain_nodes.
func (m *memory) count(nodes []v1.NodeStatus) {
	for state, count := range m.counted {
		nodeStates.WithLabelValues(string(state)).Sub(float64(count))
	}
	m.counted = countStates(nodes)
	for state, count := range m.counted {
		nodeStates.WithLabelValues(string(state)).Add(float64(count))
	}
}

// retryAfter returns the delay before the next reconcile, or zero if only an event can advance the drain. No event says
// that an eviction would now be allowed, so an active drain polls, less often the longer it waits.
func (p *pass) retryAfter() time.Duration {
	count := countStates(p.status.Nodes)
	if count[v1.NodeDraining]+count[v1.NodeFailed]+len(p.status.Surges) == 0 && !p.uncertain {
		return 0
	}
	return min(max(p.now.Sub(p.memory.activeAt)/4, 250*time.Millisecond), 5*time.Second)
}

// save writes the status if it has changed, and records an event for each node whose state has changed.
func (p *pass) save(ctx context.Context) error {
	s := &p.status
	count := countStates(s.Nodes)
	s.ObservedGeneration = p.drain.Generation
	s.Drained = fmt.Sprintf("%d/%d", count[v1.NodeDrained]+count[v1.NodeCompleted], len(s.Nodes))
	root := p.failure
	if root.IsZero() {
		root = conclude(*s)
	}
	s.Conditions = summary.Conditions(s.Conditions, root, p.drain.Generation, p.now)

	before := p.drain.Status
	if equality.Semantic.DeepEqual(before, *s) {
		return nil
	}
	next := p.drain.DeepCopy()
	next.Status = *s.DeepCopy()
	if err := p.server.Status().Update(ctx, next); err != nil {
		return fmt.Errorf("writing the status: %w", err)
	}
	p.drain, p.memory.activeAt = next, p.now

	for i, n := range s.Nodes {
		if i < len(before.Nodes) && before.Nodes[i].State != n.State {
			kind := corev1.EventTypeNormal
			if n.State == v1.NodeFailed || n.State == v1.NodeCancelled {
				kind = corev1.EventTypeWarning
			}
			log.FromContext(ctx).Info("Node changed state", "node", n.Name, "state", n.State)
			p.recorder.Event(p.drain, kind, string(n.State), describe(n))
		}
	}
	return nil
}

// conclude names the node that most needs attention.
func conclude(s v1.NodeDrainStatus) verdict.Verdict {
	first := func(state v1.NodeState) int {
		return slices.IndexFunc(s.Nodes, func(n v1.NodeStatus) bool { return n.State == state })
	}
	switch failed, draining, drained, cancelled := first(v1.NodeFailed), first(v1.NodeDraining), first(v1.NodeDrained), first(v1.NodeCancelled); {
	case failed >= 0:
		return verdict.Error(v1.ReasonFailed, "%s", describe(s.Nodes[failed]))
	case draining >= 0:
		return verdict.Progressing("%s", describe(s.Nodes[draining]))
	case first(v1.NodePending) >= 0 && drained >= 0:
		return verdict.Progressing("node %s is drained; the next node begins when this one is uncordoned and Ready, or deleted", s.Nodes[drained].Name)
	case first(v1.NodePending) >= 0, len(s.Nodes) == 0:
		return verdict.Progressing("starting")
	case slices.ContainsFunc(s.Surges, isScaling):
		return verdict.Progressing("restoring the replica count of Deployment %s/%s", s.Surges[0].Namespace, s.Surges[0].Name)
	case cancelled >= 0:
		return verdict.Error(v1.ReasonCancelled, "node %s was uncordoned while it was draining; create another NodeDrain for it", s.Nodes[cancelled].Name)
	}
	return verdict.Verdict{State: v1.StateReady, Reason: v1.ReasonDrained, Message: "all nodes are drained"}
}

func describe(n v1.NodeStatus) string {
	text := fmt.Sprintf("node %s is %s", n.Name, n.State)
	if len(n.Blockers) > 0 {
		b := n.Blockers[0]
		text += fmt.Sprintf(": pod %s/%s: %s", b.Namespace, b.Pod, b.Message)
	}
	return text
}
