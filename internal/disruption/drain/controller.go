// Package drain is the NodeDrain controller.
//
// It has one worker, which handles one pod at a time and reads from the API server before each
// eviction. So two drains cannot each evict one of a Deployment's last two ready pods.
package drain

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/record"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	ctrlcontroller "sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"sheaf.dev/sheaf/internal/disruption/surge"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

var (
	registered = promauto.With(metrics.Registry)

	nodeStates = registered.NewGaugeVec(prometheus.GaugeOpts{
		Name: "sheaf_drain_nodes", Help: "Nodes of all NodeDrains, by state."}, []string{"state"})
	actions = registered.NewCounterVec(prometheus.CounterOpts{
		Name: "sheaf_drain_actions_total", Help: "Evictions and forced actions, by strategy and result."}, []string{"strategy", "result"})
	surges = registered.NewCounter(prometheus.CounterOpts{
		Name: "sheaf_drain_surges_total", Help: "Extra pods that NodeDrains started so that a pod could be evicted."})
)

// CountEviction counts the eviction that ends a move, if a NodeDrain started the move.
func CountEviction(move *v1.PodMove) {
	if move.Spec.NodeDrain != "" {
		actions.WithLabelValues(evictName, "success").Inc()
	}
}

// batchTime lets a burst of pod events share one pass.
const batchTime = 100 * time.Millisecond

type controller struct {
	cache    client.Reader
	shared   surge.Clients
	server   client.Client
	actor    actor
	recorder record.EventRecorder
	clock    clock.PassiveClock

	// lifetime and queue are for the pod watches. They are set when the controller starts.
	lifetime context.Context
	queue    workqueue.TypedRateLimitingInterface[reconcile.Request]

	// Only the worker uses these. memories are by NodeDrain, and requests by pod.
	memories map[types.UID]*memory
	requests map[types.UID]*request
}

// Add adds the controller to a manager. The NodeDrain CRD must be installed.
func Add(mgr manager.Manager, clients surge.Clients) error {
	c := &controller{
		cache: mgr.GetCache(), shared: clients, server: clients.Server, actor: actor{clients.Evictor}, recorder: clients.Recorder,
		clock: clock.RealClock{}, memories: map[types.UID]*memory{}, requests: map[types.UID]*request{},
	}
	return builder.ControllerManagedBy(mgr).
		// The controller's own status writes need no reconcile. A deletion raises the generation too.
		For(&v1.NodeDrain{}, builder.WithPredicates(predicate.GenerationChangedPredicate{})).
		Watches(&corev1.Node{}, handler.EnqueueRequestsFromMapFunc(c.drainsOf), builder.WithPredicates(predicate.Funcs{UpdateFunc: nodeChanged})).
		WatchesRawSource(source.Func(c.connectPods)).
		WatchesRawSource(source.Kind[client.Object](clients.Cache, &v1.PodMove{}, handler.EnqueueRequestsFromMapFunc(c.drainsOfMove))).
		WithOptions(ctrlcontroller.Options{
			RateLimiter:           workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](50*time.Millisecond, 10*time.Second),
			ReconciliationTimeout: 2 * time.Minute,
		}).
		Complete(c)
}

func (c *controller) connectPods(ctx context.Context, queue workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
	c.lifetime, c.queue = ctx, queue
	return nil
}

func nodeChanged(e event.UpdateEvent) bool {
	a, b := e.ObjectOld.(*corev1.Node), e.ObjectNew.(*corev1.Node)
	return a.UID != b.UID || a.Spec.Unschedulable != b.Spec.Unschedulable || nodeReady(a) != nodeReady(b) || !slices.Equal(cordonedBy(a), cordonedBy(b))
}

func (c *controller) drainsOfMove(ctx context.Context, move client.Object) []reconcile.Request {
	return c.drainsOf(ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: move.(*v1.PodMove).Spec.NodeName}})
}

// drainsOf returns the drains that name a node.
func (c *controller) drainsOf(ctx context.Context, node client.Object) (requests []reconcile.Request) {
	var drains v1.NodeDrainList
	_ = c.cache.List(ctx, &drains) // This fails only during shutdown.
	for _, d := range drains.Items {
		if slices.Contains(d.Spec.NodeNames, node.GetName()) ||
			slices.ContainsFunc(d.Status.Nodes, func(n v1.NodeStatus) bool { return n.Name == node.GetName() }) {
			requests = append(requests, reconcile.Request{NamespacedName: client.ObjectKeyFromObject(&d)})
		}
	}
	return requests
}

// Reconcile makes one pass over a NodeDrain. It reads them all from the server,
// since acting on a stale status could cordon a node twice, or too early.
func (c *controller) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	var drains v1.NodeDrainList
	if err := c.server.List(ctx, &drains); err != nil {
		return reconcile.Result{}, fmt.Errorf("listing the NodeDrains: %w", err)
	}
	c.forgetAllBut(drains.Items)
	p := &pass{controller: c, now: c.clock.Now(), watched: sets.New[string](), present: sets.New[types.NamespacedName]()}
	for i, d := range drains.Items {
		if d.Name == req.Name {
			p.drain, p.status = &drains.Items[i], *d.Status.DeepCopy()
			continue
		}
		for _, s := range d.Status.Surges {
			if s.State != v1.SurgeExpired && isScaling(s) {
				p.otherScalings = append(p.otherScalings, s)
			}
		}
	}
	if p.drain == nil {
		return reconcile.Result{}, nil
	}
	p.memory = c.memories[p.drain.UID]
	if p.memory == nil {
		p.memory = &memory{watches: map[string]*nodeWatch{}, activeAt: p.now, blocked: map[types.UID]*blocked{}, rechecks: newRecheckLimiter()}
		c.memories[p.drain.UID] = p.memory
	}

	p.forgetOldRequests()
	p.memory.pickRechecks(p.now)
	err := p.run(ctx)
	p.memory.count(p.status.Nodes)
	if err != nil {
		return reconcile.Result{}, err
	}
	p.memory.keepOnly(p.watched)
	return reconcile.Result{RequeueAfter: p.retryAfter()}, nil
}

func (c *controller) forgetAllBut(drains []v1.NodeDrain) {
	for uid, m := range c.memories {
		if !slices.ContainsFunc(drains, func(d v1.NodeDrain) bool { return d.UID == uid }) {
			m.keepOnly(nil)
			m.count(nil)
			delete(c.memories, uid)
		}
	}
}

// TrimNode is a cache transform that keeps what the controller reads of a node.
func TrimNode(obj any) (any, error) {
	if node, ok := obj.(*corev1.Node); ok {
		node.ManagedFields, node.Status = nil, corev1.NodeStatus{Conditions: node.Status.Conditions}
	}
	return obj, nil
}
