package e2e

import (
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

func chain() []string {
	return []string{configMap("middle", "base"), configMap("top", "middle"), configMap("base")}
}

func TestPruningGoesDependentsFirstAndNamesWhatHangs(t *testing.T) {
	t.Parallel()
	w := running(t)
	w.bundle("app", append(chain(), configMap("kept"))...)
	w.awaitReady("app")
	release := w.hold("ConfigMap/top")

	w.bundle("app", configMap("kept"))
	s := w.awaitUnready("app", v1.ReasonPruning, "top", "test.sheaf.dev/hold")
	assert.Len(t, s.Pruning, 3)
	assert.Equal(t, []string{"top"}, w.deletions())

	release()
	assert.Empty(t, w.awaitReady("app").Pruning)
	assert.Equal(t, []string{"top", "middle", "base"}, w.deletions())
}

func TestPruningWaitsUntilWhatIsDeclaredIsReady(t *testing.T) {
	t.Parallel()
	w := running(t)
	w.define("Widget", withStatus)
	w.bundle("app", configMap("old"))
	w.awaitReady("app")

	w.bundle("app", widget("new"))
	assert.Len(t, w.awaitProgressing("app", "new", "Ready condition").Pruning, 1)
	assert.True(t, w.exists("ConfigMap/old"))

	w.reportReady("Widget/new", metav1.ConditionTrue)
	w.awaitReady("app")
	assert.False(t, w.exists("ConfigMap/old"))
}

func TestARenamedResourceOrANewAPIVersionDeletesNothing(t *testing.T) {
	t.Parallel()
	w := running(t)
	w.define("Widget", withVersion("v2", true))
	w.bundle("app", resource("before", `{apiVersion: $GROUP/v1, kind: Widget, metadata: {name: a}, spec: {size: 1}}`))
	uid := w.awaitReady("app").of("before").UID

	for _, version := range []string{"v1", "v2"} {
		w.bundle("app", resource("after", `{apiVersion: $GROUP/`+version+`, kind: Widget, metadata: {name: a}, spec: {size: 1}}`))
		s := w.awaitReady("app")
		assert.Equal(t, uid, s.of("after").UID)
		assert.Empty(t, s.Pruning)
	}
	w.patch("Widget/a", "spec: {size: 9}")
	w.awaitField("Widget/a", ".spec.size", "1")
	assert.Empty(t, w.deletions())
}

func TestDeletingABundleGoesDependentsFirstAndSurvivesACrash(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	c := w.start()
	w.bundle("app", chain()...)
	w.awaitReady("app")
	release := w.hold("ConfigMap/middle")

	w.remove("Bundle/app")
	s := w.awaitUnready("app", v1.ReasonDeleting, "middle", "test.sheaf.dev/hold")
	assert.Equal(t, v1.StateDeleting, s.of("base").State)
	assert.Equal(t, []string{"top", "middle"}, w.deletions())

	c.kill()
	release()
	w.start()
	w.awaitGone("Bundle/app")
	assert.Equal(t, []string{"top", "middle", "base"}, w.deletions())
}

func TestADeleteThatIsRefusedStaysInTheInventoryAndIsNamed(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	var lifted atomic.Bool
	w.webhook(func(r *admissionRequest) admissionResponse {
		if r.Operation == admissionv1.Delete && !lifted.Load() {
			return refuse(http.StatusForbidden, metav1.StatusReasonForbidden, "under legal hold")
		}
		return allow()
	})
	w.start()
	w.bundle("app", configMap("evidence"), configMap("kept"))
	w.awaitReady("app")

	w.bundle("app", configMap("kept"))
	s := w.awaitUnready("app", v1.ReasonPruning, "evidence", "under legal hold")
	require.Len(t, s.Pruning, 1)
	assert.Equal(t, w.get("ConfigMap/evidence").GetUID(), s.Pruning[0].UID)

	lifted.Store(true)
	w.awaitReady("app")
	assert.False(t, w.exists("ConfigMap/evidence"))
}

func TestDeletionEndsThoughAReferencedObjectAndItsCRDHaveGone(t *testing.T) {
	t.Parallel()
	w := running(t)
	definition := w.define("Widget")
	w.bundle("app", widgetOf("db", "{host: here}"), consumer("web", "db", "spec.host"), configMap("apart"))
	w.awaitReady("app")
	w.remove(definition)
	w.awaitGone(definition)
	w.awaitState("app", "db", v1.StateBlocked, v1.ReasonKindNotFound, "no CustomResourceDefinition")

	w.remove("Bundle/app")
	w.awaitGone("Bundle/app")
	assert.ElementsMatch(t, []string{"web", "apart"}, w.deletions())
}

func TestDeletionEndsThoughTheKindIsOptedOutOrTheSpecIsBroken(t *testing.T) {
	t.Parallel()
	w := running(t)
	definition := w.define("Widget")
	w.bundle("app", widget("db"), configMap("web", "db"))
	w.awaitReady("app")
	w.annotate(definition, v1.AnnotationEnabled, "false")
	w.awaitUnready("app", v1.ReasonKindNotEnabled)
	w.bundle("app", configMap("loop", "loop"))
	w.awaitStalled("app", v1.ReasonInvalid)

	w.remove("Bundle/app")
	w.awaitGone("Bundle/app")
	assert.Equal(t, []string{"web"}, w.deletions())
}

func TestDeletionKeepsItsOrderAndEndsThoughAKindCannotBeWatched(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.define("Widget")
	c := w.start()
	w.bundle("app", configMap("base"), widget("top", "base"))
	w.awaitReady("app")
	c.stop()

	widgets := w.kinds["Widget"].GroupResource()
	w.patch("ClusterRole/sheaf:"+widgets.String(), `rules: [{apiGroups: [$GROUP], resources: [widgets], verbs: [get, delete]}]`)
	w.awaitAccess(w.user, "list", widgets, false)
	w.start()
	w.awaitUnready("app", v1.ReasonWatchFailed)
	release := w.hold("Widget/top")

	w.remove("Bundle/app")
	w.awaitUnready("app", v1.ReasonDeleting, "top", "test.sheaf.dev/hold")
	assert.True(t, w.exists("ConfigMap/base"))
	release()
	w.awaitGone("Bundle/app")
	assert.Equal(t, []string{"top", "base"}, w.deletions())
}

func TestDeletingTheNamespaceEnds(t *testing.T) {
	t.Parallel()
	w := running(t)
	w.bundle("app", append(chain(), service)...)
	w.awaitReady("app")
	w.remove("Namespace/" + w.ns)
	w.awaitGone("Namespace/" + w.ns)
}

func TestForegroundDeletionEnds(t *testing.T) {
	t.Parallel()
	w := running(t)
	w.awaitCollector()
	w.bundle("app", append(chain(), workload("Deployment", "web"))...)
	w.awaitReady("app")
	w.removeWith("Bundle/app", metav1.DeletePropagationForeground)
	w.awaitGone("Bundle/app")
	for _, id := range []string{"ConfigMap/base", "Deployment/web", "PodDisruptionBudget/web-pdb"} {
		assert.False(t, w.exists(id), id)
	}
}

func TestAnOrphaningDeletionDeletesNothing(t *testing.T) {
	t.Parallel()
	for name, orphan := range map[string]func(*world, *controller, *proxy){
		"seen at once": func(w *world, _ *controller, _ *proxy) {
			w.removeWith("Bundle/app", metav1.DeletePropagationOrphan)
		},
		"with the controller down": func(w *world, c *controller, _ *proxy) {
			c.stop()
			w.orphanAndAwaitCollector()
			w.start()
		},
		"seen on the objects first": func(w *world, _ *controller, p *proxy) {
			defer p.stall("watch", "bundles")()
			before := len(w.requests())
			w.orphanAndAwaitCollector()
			w.eventually(func(c *assert.CollectT) { assert.Greater(c, len(w.requests()), before, "no answer to the lost owner") })
		},
		"seen on the Bundle first": func(w *world, _ *controller, p *proxy) {
			defer p.stall("watch", "configmaps")()
			release := p.stall("watch", "bundles")
			w.orphanAndAwaitCollector()
			release()
			w.awaitGone("Bundle/app")
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			p := w.proxy()
			c := w.start()
			w.awaitCollector()
			w.bundle("app", append(chain(), workload("Deployment", "web"))...)
			w.awaitReady("app")
			w.awaitDependentsSeen()

			orphan(w, c, p)
			w.awaitGone("Bundle/app")
			w.barrier()
			for _, id := range []string{"ConfigMap/base", "ConfigMap/middle", "ConfigMap/top", "Deployment/web", "PodDisruptionBudget/web-pdb"} {
				obj := w.get(id)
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
	w.t.Helper()
	bodies := map[string]string{
		"ConfigMap":           "data: {}",
		"Deployment":          "spec: {replicas: 0, selector: {matchLabels: {app: stray}}, template: {metadata: {labels: {app: stray}}, spec: {" + podSpec + "}}}",
		"PodDisruptionBudget": "spec: {maxUnavailable: 1, selector: {matchLabels: {app: stray}}}",
	}
	for kindName, body := range bodies {
		w.apply(fmt.Sprintf(`{apiVersion: %s, kind: %s, metadata: {name: stray,
			ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: absent, uid: absent-$NS}]}, %s}`, w.kinds[kindName].GroupVersion(), kindName, body))
	}
	for kindName := range bodies {
		w.awaitGone(kindName + "/stray")
	}
}

// orphanAndAwaitCollector returns when nothing on the Bundle shows that its deletion was an orphaning one.
func (w *world) orphanAndAwaitCollector() {
	w.t.Helper()
	w.removeWith("Bundle/app", metav1.DeletePropagationOrphan)
	w.awaitField("Bundle/app", ".metadata.finalizers[*]", v1.Finalizer)
}
