package e2e

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	. "sheaf.dev/sheaf/test/kit"
)

func TestDeletingTheNamespaceEnds(t *testing.T) {
	t.Parallel()
	w := running(t)
	w.Bundle("app", append(Chain(), Service)...)
	w.AwaitReady("app")
	w.Remove("Namespace/" + w.NS)
	w.AwaitGone("Namespace/" + w.NS)
}

func TestForegroundDeletionEnds(t *testing.T) {
	t.Parallel()
	w := running(t)
	w.awaitCollector()
	w.Bundle("app", append(Chain(), Workload("Deployment", "web"))...)
	w.AwaitReady("app")
	w.RemoveWith("Bundle/app", metav1.DeletePropagationForeground)
	w.AwaitGone("Bundle/app")
	for _, id := range []string{"ConfigMap/base", "Deployment/web", "PodDisruptionBudget/web-pdb"} {
		assert.False(t, w.Exists(id), id)
	}
}

func TestAnOrphaningDeletionDeletesNothing(t *testing.T) {
	t.Parallel()
	for name, orphan := range map[string]func(*world, *controller, *proxy){
		"seen at once": func(w *world, _ *controller, _ *proxy) {
			w.RemoveWith("Bundle/app", metav1.DeletePropagationOrphan)
		},
		"with the controller down": func(w *world, c *controller, _ *proxy) {
			c.stop()
			w.orphanAndAwaitCollector()
			w.start()
		},
		"seen on the objects first": func(w *world, _ *controller, p *proxy) {
			defer p.stall("watch", "bundles")()
			before := len(w.Requests())
			w.orphanAndAwaitCollector()
			w.Eventually(func(c *assert.CollectT) { assert.Greater(c, len(w.Requests()), before, "no answer to the lost owner") })
		},
		"seen on the Bundle first": func(w *world, _ *controller, p *proxy) {
			defer p.stall("watch", "configmaps")()
			release := p.stall("watch", "bundles")
			w.orphanAndAwaitCollector()
			release()
			w.AwaitGone("Bundle/app")
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			p := w.proxy()
			c := w.start()
			w.awaitCollector()
			w.Bundle("app", append(Chain(), Workload("Deployment", "web"))...)
			w.AwaitReady("app")
			w.awaitDependentsSeen()

			orphan(w, c, p)
			w.AwaitGone("Bundle/app")
			w.barrier()
			for _, id := range []string{"ConfigMap/base", "ConfigMap/middle", "ConfigMap/top", "Deployment/web", "PodDisruptionBudget/web-pdb"} {
				obj := w.Get(id)
				assert.Nil(t, obj.GetDeletionTimestamp(), id)
				assert.Empty(t, obj.GetOwnerReferences(), id)
			}
		})
	}
}

// awaitDependentsSeen waits until the garbage collector has seen the ConfigMaps, Deployments and budgets that exist.
// It orphans only the dependents that it has seen, and deletes the others later. Each of its watches
// is in order, so it has caught up when it takes a new object whose owner does not exist.
func (w *world) awaitDependentsSeen() {
	w.T.Helper()
	bodies := map[string]string{
		"ConfigMap":           "data: {}",
		"Deployment":          "spec: {replicas: 0, selector: {matchLabels: {app: stray}}, template: {metadata: {labels: {app: stray}}, spec: {" + PodSpec + "}}}",
		"PodDisruptionBudget": "spec: {maxUnavailable: 1, selector: {matchLabels: {app: stray}}}",
	}
	for kindName, body := range bodies {
		w.Apply(fmt.Sprintf(`{apiVersion: %s, kind: %s, metadata: {name: stray,
			ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: absent, uid: absent-$NS}]}, %s}`, w.Kinds[kindName].GroupVersion(), kindName, body))
	}
	for kindName := range bodies {
		w.AwaitGone(kindName + "/stray")
	}
}

// orphanAndAwaitCollector returns when nothing on the Bundle shows that its deletion was an orphaning one.
func (w *world) orphanAndAwaitCollector() {
	w.T.Helper()
	w.RemoveWith("Bundle/app", metav1.DeletePropagationOrphan)
	w.AwaitField("Bundle/app", ".metadata.finalizers[*]", v1.Finalizer)
}
