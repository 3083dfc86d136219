package drain

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"
)

const nodeNameField = "spec.nodeName"

// nodeWatch follows the pods of one node for one drain.
type nodeWatch struct {
	store    cache.Store
	informer cache.Controller
	stop     context.CancelFunc

	// residents are the pods first seen; relapses counts evictions of later ones, by owner.
	residents sets.Set[types.UID]
	relapses  map[types.UID]int
	// moved are the pods that have been evicted or deleted, which the store may not show yet.
	moved sets.Set[types.UID]
	// quietAt is when a pod that tolerates the cordon has had time to come back.
	quietAt time.Time
}

// podWatches starts nodeWatches. They end with the controller at the latest, and
// nothing waits for that: an informer can take a minute to stop while the server is down.
type podWatches struct {
	pods    cache.Getter
	changed func(drain string)

	ctx context.Context
}

func (w *podWatches) start(drain, node string) *nodeWatch {
	changed := func(any) { w.changed(drain) }
	n := &nodeWatch{relapses: map[types.UID]int{}, moved: sets.New[types.UID]()}
	n.store, n.informer = cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewListWatchFromClient(w.pods, "pods", "", fields.OneTermEqualSelector(nodeNameField, node)),
		ObjectType:    &corev1.Pod{},
		Handler:       cache.ResourceEventHandlerFuncs{AddFunc: changed, DeleteFunc: changed, UpdateFunc: func(_, pod any) { changed(pod) }},
	})
	var ctx context.Context
	ctx, n.stop = context.WithCancel(w.ctx)
	go n.informer.RunWithContext(ctx)
	return n
}

// pods returns the node's pods, and whether they are known yet.
func (n *nodeWatch) pods() (pods []*corev1.Pod, synced bool) {
	if !n.informer.HasSynced() {
		return nil, false
	}
	first := n.residents == nil
	if first {
		n.residents = sets.New[types.UID]()
	}
	for _, item := range n.store.List() {
		pod := item.(*corev1.Pod)
		if pods = append(pods, pod); first {
			n.residents.Insert(pod.UID)
		}
	}
	return pods, true
}

// returned reports whether evicting a pod would only bring another. One that does
// not tolerate the cordon gets two chances: the scheduler may have seen that late.
func (n *nodeWatch) returned(pod *corev1.Pod, started time.Time) bool {
	return n.newcomer(pod, started) && ownerOf(pod) != "" && (toleratesCordon(pod) || n.relapses[ownerOf(pod)] >= 2)
}

func (n *nodeWatch) newcomer(pod *corev1.Pod, started time.Time) bool {
	return !n.residents.Has(pod.UID) || !pod.CreationTimestamp.Time.Before(started)
}

func ownerOf(pod *corev1.Pod) types.UID {
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
		return owner.UID
	}
	return ""
}
