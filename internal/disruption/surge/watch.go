package surge

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// watchPods starts or stops the watch that requeues a PodMove when a pod of its Deployment changes.
func (c *controller) watchPods(f facts, wanted bool) {
	name := client.ObjectKeyFromObject(f.move)
	stop, running := c.watches.Load(name)
	if running && !wanted {
		stop.(context.CancelFunc)()
		c.watches.Delete(name)
	}
	if running || !wanted {
		return
	}
	changed := func(any) { c.queue.AddAfter(reconcile.Request{NamespacedName: name}, batchTime) }
	_, informer := toolscache.NewInformerWithOptions(toolscache.InformerOptions{
		ListerWatcher: toolscache.NewFilteredListWatchFromClient(c.Evictor.Core.RESTClient(), "pods", name.Namespace, func(o *metav1.ListOptions) {
			o.LabelSelector = metav1.FormatLabelSelector(f.deployment.Spec.Selector)
		}),
		ObjectType: &corev1.Pod{},
		Transform: func(obj any) (any, error) {
			pod := obj.(*corev1.Pod)
			return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name, ResourceVersion: pod.ResourceVersion}}, nil
		},
		Handler: toolscache.ResourceEventHandlerFuncs{AddFunc: changed, DeleteFunc: changed, UpdateFunc: func(_, pod any) { changed(pod) }},
	})
	ctx, cancel := context.WithCancel(c.lifetime)
	c.watches.Store(name, cancel)
	go func() {
		go informer.RunWithContext(ctx)
		// The pod may have gone before the watch began.
		if toolscache.WaitForCacheSync(ctx.Done(), informer.HasSynced) {
			changed(nil)
		}
	}()
}
