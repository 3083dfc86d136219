package drain

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

const nodeNameField = "spec.nodeName"

// nodeWatch follows the pods of one node for one drain.
type nodeWatch struct {
	store    cache.Store
	informer cache.Controller
	stop     context.CancelFunc
	started  time.Time

	// initialPods are the pods that the watch saw first. returns counts evictions of later pods, by owner.
	initialPods sets.Set[types.UID]
	returns     map[types.UID]int
	// removed are the pods that have been evicted or deleted, which the store may not show yet.
	removed sets.Set[types.UID]
	// emptyAt is the earliest time at which the node can count as empty. Until then, a pod that tolerates the cordon may come back.
	emptyAt time.Time
}

// startWatch starts a nodeWatch. It ends with the controller at the latest, and nothing
// waits for that: an informer can take a minute to stop while the server is down.
func (c *controller) startWatch(drain, node string) *nodeWatch {
	changed := func(any) {
		c.queue.AddAfter(reconcile.Request{NamespacedName: types.NamespacedName{Name: drain}}, batchTime)
	}
	n := &nodeWatch{started: c.clock.Now(), returns: map[types.UID]int{}, removed: sets.New[types.UID]()}
	n.store, n.informer = cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewListWatchFromClient(c.actor.Core.RESTClient(), "pods", "", fields.OneTermEqualSelector(nodeNameField, node)),
		ObjectType:    &corev1.Pod{},
		Handler:       cache.ResourceEventHandlerFuncs{AddFunc: changed, DeleteFunc: changed, UpdateFunc: func(_, pod any) { changed(pod) }},
	})
	var ctx context.Context
	ctx, n.stop = context.WithCancel(c.lifetime)
	go n.informer.RunWithContext(ctx)
	return n
}

// pods returns the node's pods, and whether they are known yet.
func (n *nodeWatch) pods() (pods []corev1.Pod, synced bool) {
	if !n.informer.HasSynced() {
		return nil, false
	}
	uids := sets.New[types.UID]()
	for _, item := range n.store.List() {
		pod := item.(*corev1.Pod)
		pods = append(pods, *pod)
		uids.Insert(pod.UID)
	}
	if n.initialPods == nil {
		n.initialPods = uids
	}
	return pods, true
}

// returned reports whether evicting a pod would only bring another to the node. If the pod does not tolerate the cordon,
// this is true only after two such evictions, because the scheduler may have seen the cordon late.
func (n *nodeWatch) returned(pod *corev1.Pod, started time.Time) bool {
	return n.arrivedLater(pod, started) && ownerOf(pod) != "" && (toleratesCordon(pod) || n.returns[ownerOf(pod)] >= 2)
}

func (n *nodeWatch) arrivedLater(pod *corev1.Pod, started time.Time) bool {
	return !n.initialPods.Has(pod.UID) || !pod.CreationTimestamp.Time.Before(started)
}

func ownerOf(pod *corev1.Pod) types.UID {
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
		return owner.UID
	}
	return ""
}

func toleratesCordon(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Spec.Tolerations, func(t corev1.Toleration) bool {
		return (t.Effect == "" || t.Effect == corev1.TaintEffectNoSchedule) && t.Value == "" &&
			(t.Key == corev1.TaintNodeUnschedulable || t.Key == "" && t.Operator == corev1.TolerationOpExists)
	})
}
