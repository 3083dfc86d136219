package surge

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"
	"k8s.io/utils/keymutex"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	ctrlcontroller "sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"sheaf.dev/sheaf/internal/kube"
	"sheaf.dev/sheaf/internal/kube/apierror"
	"sheaf.dev/sheaf/internal/status/verdict"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

var moves = promauto.With(metrics.Registry).NewCounterVec(prometheus.CounterOpts{
	Name: "sheaf_surge_moves_total", Help: "PodMoves that have ended or expired, by result."}, []string{"result"})

const (
	workers = 8
	// batchTime lets a burst of events share one pass.
	batchTime = 50 * time.Millisecond
)

type queue = workqueue.TypedRateLimitingInterface[reconcile.Request]

// controller carries out PodMoves. Events only start a pass: it decides on what it reads from the server.
type controller struct {
	Clients
	clock clock.PassiveClock
	// onEviction is called after each eviction.
	onEviction func(*v1.PodMove)
	// maxPerRequester is checked while the mutex beginning is held. A move that counts against the limit holds it until its first phase is stored.
	maxPerRequester int
	beginning       sync.Mutex
	// conflicts gives the wait after a conflict, unless an event brings the next pass sooner.
	conflicts workqueue.TypedRateLimiter[reconcile.Request]
	// deployments has a lock for each Deployment, so that two of its moves cannot each assume that the other's pod stays.
	deployments keymutex.KeyMutex

	// lifetime and queue are for the pod watches. They are set when the controller starts.
	lifetime context.Context
	queue    queue
	watches  sync.Map // a move's types.NamespacedName to the context.CancelFunc of its watch
}

// AddController adds the PodMove controller to a manager. The PodMove CRD must be installed.
func AddController(mgr manager.Manager, clients Clients, maxPerRequester int, onEviction func(*v1.PodMove)) error {
	for _, r := range []result{resultMoved, resultExpired, resultCancelled} {
		moves.WithLabelValues(string(r))
	}
	c := &controller{
		Clients: clients, clock: clock.RealClock{}, onEviction: onEviction, maxPerRequester: maxPerRequester, deployments: keymutex.NewHashed(16 * workers),
		conflicts: workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](time.Second, 30*time.Second),
	}
	ofDeployment := func(move *v1.PodMove, d client.Object) bool { return kube.OwningDeployment(move).UID == d.GetUID() }
	evicting := func(move *v1.PodMove, _ client.Object) bool { return move.Status.Phase == v1.MoveEvicting }
	return builder.ControllerManagedBy(mgr).Named("podmove").
		WatchesRawSource(source.Func(func(ctx context.Context, q queue) error {
			c.lifetime, c.queue = ctx, q
			return nil
		})).
		WatchesRawSource(source.Kind[client.Object](c.Cache, &v1.PodMove{}, &handler.EnqueueRequestForObject{}, predicate.GenerationChangedPredicate{})).
		WatchesRawSource(source.Kind[client.Object](c.Cache, &appsv1.Deployment{}, c.enqueueMoves(ofDeployment))).
		WatchesRawSource(source.Kind[client.Object](c.Cache, c.PDBMetadata(), c.enqueueMoves(evicting))).
		WithOptions(ctrlcontroller.Options{
			MaxConcurrentReconciles: workers,
			RateLimiter:             workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](100*time.Millisecond, 30*time.Second),
			ReconciliationTimeout:   time.Minute,
		}).
		Complete(c)
}

func (c *controller) enqueueMoves(concerns func(*v1.PodMove, client.Object) bool) handler.EventHandler {
	return handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, obj client.Object) (requests []reconcile.Request) {
		all, _ := c.MovesIn(ctx, obj.GetNamespace()) // This fails only during shutdown.
		for _, move := range all {
			if concerns(&move, obj) {
				requests = append(requests, reconcile.Request{NamespacedName: client.ObjectKeyFromObject(&move)})
			}
		}
		return requests
	})
}

// Reconcile takes one step of a move.
func (c *controller) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	result, err := c.takeStep(ctx, req)
	// Pods change and moves are deleted all the time, so that is no error.
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		log.FromContext(ctx).V(1).Info("An object has changed during the pass", "cause", err.Error())
		return reconcile.Result{RequeueAfter: c.conflicts.When(req)}, nil
	}
	c.conflicts.Forget(req)
	return result, err
}

func (c *controller) takeStep(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	var move v1.PodMove
	if err := c.Server.Get(ctx, req.NamespacedName, &move); apierrors.IsNotFound(err) {
		return reconcile.Result{}, c.afterDeletion(ctx, req.NamespacedName)
	} else if err != nil {
		return reconcile.Result{}, err
	}
	owner := string(kube.OwningDeployment(&move).UID)
	c.deployments.LockKey(owner)
	defer func() { _ = c.deployments.UnlockKey(owner) }() // It never fails.

	if move.Status.Phase == "" && isLimited(&move) {
		c.beginning.Lock()
		defer c.beginning.Unlock()
	}
	f, err := c.gather(ctx, &move)
	if err == nil {
		err = c.gatherRequester(ctx, &f)
	}
	if err != nil {
		return reconcile.Result{}, err
	}
	s := next(f)
	if err := c.carryOut(ctx, f, &s); err != nil || s.recheck.IsZero() {
		return reconcile.Result{}, err
	}
	return reconcile.Result{RequeueAfter: max(s.recheck.Sub(c.clock.Now()), time.Millisecond)}, nil
}

// afterDeletion returns the pod of a deleted PodMove to its ReplicaSet. The garbage collector would do that too, but later.
func (c *controller) afterDeletion(ctx context.Context, name types.NamespacedName) error {
	stop, running := c.watches.Load(name)
	if !running {
		return nil
	}
	var pod corev1.Pod
	err := c.Server.Get(ctx, name, &pod)
	if err == nil && ControlledByMove(&pod) {
		err = c.setController(ctx, &pod, nil)
	}
	if client.IgnoreNotFound(err) != nil {
		return err
	}
	moves.WithLabelValues(string(resultCancelled)).Inc()
	stop.(context.CancelFunc)()
	c.watches.Delete(name)
	return nil
}

func (c *controller) gather(ctx context.Context, move *v1.PodMove) (facts, error) {
	f := facts{move: move, now: c.clock.Now()}
	var d appsv1.Deployment
	if owner := kube.OwningDeployment(move); owner.Name != "" {
		if err := c.Server.Get(ctx, client.ObjectKey{Namespace: move.Namespace, Name: owner.Name}, &d); client.IgnoreNotFound(err) != nil {
			return f, err
		}
		if d.UID == owner.UID && d.DeletionTimestamp == nil {
			f.deployment = &d
		}
	}
	if f.deployment != nil {
		var err error
		f.pods, err = PodsOf(ctx, c.Server, &d)
		if err != nil {
			return f, err
		}
	}
	if at := slices.IndexFunc(f.pods, func(pod corev1.Pod) bool { return pod.UID == move.Spec.Pod.UID }); at >= 0 {
		f.pod = &f.pods[at]
		return f, nil
	}
	var pod corev1.Pod
	err := c.Server.Get(ctx, client.ObjectKey{Namespace: move.Namespace, Name: move.Spec.Pod.Name}, &pod)
	if pod.UID == move.Spec.Pod.UID {
		f.pod = &pod
	}
	return f, client.IgnoreNotFound(err)
}

// gatherRequester sets f.overLimit and f.nodeStays, which say whether the eviction that started the move still justifies it.
func (c *controller) gatherRequester(ctx context.Context, f *facts) error {
	if f.move.Status.Phase == "" && isLimited(f.move) {
		var all v1.PodMoveList
		err := c.Server.List(ctx, &all, client.InNamespace(c.namespace))
		begun := slices.DeleteFunc(all.Items, func(m v1.PodMove) bool { return m.Status.Phase == "" })
		f.overLimit = len(rivalsOf(f.move, begun)) >= c.maxPerRequester
		return err
	}
	if !f.move.Spec.NodeLeaving || f.pod == nil {
		return nil
	}
	var node corev1.Node
	err := c.Server.Get(ctx, client.ObjectKey{Name: f.move.Spec.NodeName}, &node)
	f.nodeStays = err == nil && !isLeaving(&node, f.pod)
	return client.IgnoreNotFound(err)
}

func (c *controller) carryOut(ctx context.Context, f facts, s *step) error {
	starts := f.move.Status.Serving == 0 && s.action == actionTake
	if err := c.setStatus(ctx, f.move, s.status); err != nil {
		return err
	}
	c.watchPods(f, s.action != actionEnd && s.status.Phase != v1.MoveExpired)
	switch {
	case starts:
		c.announce(f.pod, f.deployment, corev1.EventTypeNormal, v1.ReasonMoving, "pod %s is replaced before it is evicted from node %s", f.pod.Name, f.pod.Spec.NodeName)
	case s.result == resultExpired:
		moves.WithLabelValues(string(s.result)).Inc()
		c.announce(f.pod, f.deployment, corev1.EventTypeWarning, v1.ReasonMoveExpired, "%s; pod %s stays, and its next eviction is left to its PodDisruptionBudget", s.status.Message, f.pod.Name)
	}

	switch s.action {
	case actionTake:
		return c.take(ctx, f, s)
	case actionGiveBack:
		return c.setController(ctx, f.pod, nil)
	case actionEvict:
		return c.evict(ctx, f, s)
	case actionEnd:
		return c.end(ctx, f, s.result)
	case actionWait:
	}
	return nil
}

// take makes the move the pod's controller. If admission denies that change, the move expires. Any other error is retried.
func (c *controller) take(ctx context.Context, f facts, s *step) error {
	err := c.setController(ctx, f.pod, f.move)
	if err == nil || apierrors.IsNotFound(err) {
		return err
	}
	why := "the change of the pod's owners was refused: " + err.Error()
	if (apierrors.IsForbidden(err) && !apierror.Unauthorised(err)) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) {
		*s = f.expire(why)
		s.status.Replicas = 0
		return c.carryOut(ctx, f, s)
	}
	s.status.Message = verdict.Shorten(why, verdict.MaxMessage)
	return cmp.Or(c.setStatus(ctx, f.move, s.status), err)
}

func (c *controller) evict(ctx context.Context, f facts, s *step) error {
	err := c.Evictor.Evict(ctx, f.pod, f.move.Spec.GracePeriodSeconds)
	if err == nil {
		c.onEviction(f.move)
		c.announce(f.pod, f.deployment, corev1.EventTypeNormal, v1.ReasonMoved, "pod %s is evicted, since it is no longer needed", f.pod.Name)
	}
	if err == nil || apierrors.IsNotFound(err) {
		return nil
	}
	if apierrors.HasStatusCause(err, policyv1.DisruptionBudgetCause) {
		if err := c.resyncFailedPDB(ctx, f); err != nil {
			return err
		}
	}
	// A change of a PodDisruptionBudget brings the next try sooner.
	retry := f.now.Add(min(max(f.now.Sub(f.move.CreationTimestamp.Time)/4, time.Second), time.Minute))
	s.recheck = slices.MinFunc([]time.Time{retry, s.recheck}, time.Time.Compare)
	s.status.Message = verdict.Shorten("the eviction was refused: "+err.Error(), verdict.MaxMessage)
	return c.setStatus(ctx, f.move, s.status)
}

func (c *controller) end(ctx context.Context, f facts, r result) error {
	if f.pod != nil && ControlledByMove(f.pod) {
		if err := c.setController(ctx, f.pod, nil); client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	err := c.Server.Delete(ctx, f.move, client.Preconditions{UID: &f.move.UID})
	if err == nil && r != "" {
		moves.WithLabelValues(string(r)).Inc()
	}
	return client.IgnoreNotFound(err)
}

func (c *controller) setStatus(ctx context.Context, move *v1.PodMove, status v1.PodMoveStatus) error {
	if move.Status == status {
		return nil
	}
	move.Status = status
	return c.Server.Status().Update(ctx, move)
}

// setController makes the move the pod's controller or, if move is nil, its ReplicaSet.
func (c *controller) setController(ctx context.Context, pod *corev1.Pod, move *v1.PodMove) error {
	changed := pod.DeepCopy()
	changed.OwnerReferences = withController(pod, move)
	if equality.Semantic.DeepEqual(changed.OwnerReferences, pod.OwnerReferences) {
		return nil
	}
	return c.Server.Patch(ctx, changed, client.MergeFromWithOptions(pod, client.MergeFromWithOptimisticLock{}))
}

// announce records an event on the pod and on its Deployment.
func (c Clients) announce(pod *corev1.Pod, d *appsv1.Deployment, kind string, reason v1.Reason, format string, args ...any) {
	c.Recorder.Eventf(pod, kind, string(reason), format, args...)
	c.Recorder.Eventf(d, kind, string(reason), format, args...)
}
