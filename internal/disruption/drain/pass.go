package drain

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"sheaf.dev/sheaf/internal/status/verdict"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// memory is what one pass leaves for the next. All that matters is in status as well.
type memory struct {
	watches map[string]*nodeWatch // by node
	// activeAt is when something last moved.
	activeAt time.Time
	counted  map[v1.NodeState]int
}

// pass is one reconcile of one NodeDrain.
type pass struct {
	*controller
	memory *memory
	now    time.Time

	// drain is the NodeDrain as stored; status is the one being worked out.
	drain       *v1.NodeDrain
	status      v1.NodeDrainStatus
	otherSurges []v1.Surge

	rules  Rules
	survey *survey
	// fault is what keeps the drain from doing anything.
	fault verdict.Verdict
	// watched are the nodes whose pods the pass looked at; present, the Deployments found there.
	watched sets.Set[string]
	present sets.Set[types.NamespacedName]
	// uncertain says that the pods of some node are not known.
	uncertain bool
}

func (p *pass) run(ctx context.Context) error {
	rules, invalid := Parse(p.drain.Spec)
	p.rules, p.survey = rules, newSurvey(p.server, rules, p.now)
	switch {
	case p.drain.DeletionTimestamp != nil:
		return p.cancel(ctx)
	case invalid != nil:
		p.fault = verdict.Error(v1.ReasonInvalid, "%v", invalid)
		return errors.Join(p.tendSurges(ctx, func(types.NamespacedName) bool { return false }), p.save(ctx))
	case len(p.status.Nodes) == 0:
		if err := p.resolve(ctx); err != nil || !p.fault.IsZero() {
			return errors.Join(err, p.save(ctx))
		}
	}
	if err := p.setFinalizer(ctx, controllerutil.AddFinalizer); err != nil {
		return err
	}

	var errs []error
	for i := range p.status.Nodes {
		if n := &p.status.Nodes[i]; n.State == v1.NodeDraining || n.State == v1.NodeFailed || n.State == v1.NodeDrained {
			errs = append(errs, p.advance(ctx, n))
		}
	}
	errs = append(errs, p.tendSurges(ctx, func(d types.NamespacedName) bool { return p.uncertain || p.present.Has(d) }))
	errs = append(errs, p.beginNext(ctx))
	if err := errors.Join(errs...); err != nil {
		p.fault = verdict.Error(v1.ReasonRequestFailed, "%v; trying again", err)
	}
	return errors.Join(append(errs, p.save(ctx))...)
}

// resolve fixes the list of nodes, before any is touched.
func (p *pass) resolve(ctx context.Context) error {
	// A selector is resolved once: a node that gains the label later must not be drained by surprise.
	if was := meta.FindStatusCondition(p.status.Conditions, v1.ConditionReady); p.drain.Spec.NodeSelector != nil &&
		was != nil && was.Reason == string(v1.ReasonNodeNotFound) && was.ObservedGeneration == p.drain.Generation {
		p.fault = verdict.Error(v1.ReasonNodeNotFound, "%s", was.Message)
		return nil
	}
	var all corev1.NodeList
	if err := p.server.List(ctx, &all); err != nil {
		return fmt.Errorf("listing the nodes: %w", err)
	}
	nodes, unknown := p.rules.Select(all.Items)
	if p.status.Nodes = nodes; unknown != nil {
		p.fault = verdict.Error(v1.ReasonNodeNotFound, "%v", unknown)
	}
	return p.save(ctx)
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

// cancel undoes what a deleted drain did, then lets it go.
func (p *pass) cancel(ctx context.Context) error {
	if !controllerutil.ContainsFinalizer(p.drain, v1.Finalizer) {
		return nil
	}
	errs := []error{p.tendSurges(ctx, func(types.NamespacedName) bool { return false })}
	begun := true
	for _, n := range p.status.Nodes {
		// The first pending node may have been cordoned just before a crash.
		if n.State != v1.NodePending || begun {
			_, err := p.changeNode(ctx, n, release)
			errs = append(errs, err)
		}
		begun = begun && n.State != v1.NodePending
	}
	if err := errors.Join(errs...); err != nil || len(p.status.Surges) > 0 {
		return errors.Join(err, p.save(ctx))
	}
	return p.setFinalizer(ctx, controllerutil.RemoveFinalizer)
}

func (p *pass) setFinalizer(ctx context.Context, change func(client.Object, string) bool) error {
	before := p.drain.DeepCopy()
	if !change(p.drain, v1.Finalizer) {
		return nil
	}
	return p.server.Patch(ctx, p.drain, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
}

// watch returns the watch on a node's pods, which lasts as long as each pass asks for it.
func (p *pass) watch(node string) *nodeWatch {
	if p.watched.Insert(node); p.memory.watches[node] == nil {
		p.memory.watches[node] = p.pods.start(p.drain.Name, node)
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

// retryAfter is zero if only an event can move the drain. No event says that an
// eviction would now be allowed, so a busy drain looks again, less often as it waits.
func (p *pass) retryAfter() time.Duration {
	count := countStates(p.status.Nodes)
	if count[v1.NodeDraining]+count[v1.NodeFailed]+len(p.status.Surges) == 0 && !p.uncertain {
		return 0
	}
	return min(max(p.now.Sub(p.memory.activeAt)/4, 250*time.Millisecond), 5*time.Second)
}
