package e2e

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

func TestAManifestWithDefaultsNullsAndStatusSettles(t *testing.T) {
	t.Parallel()
	w := running(t)
	w.define("Widget")
	w.bundle("app", service, widgetOf("custom", "{empty: {}, nothing: null, none: []}"), `
- name: web
  spec:
    object:
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: web, creationTimestamp: null, annotations: {}, labels: null}
      spec:
        strategy: {}
        selector: {matchLabels: {app: web}}
        template:
          metadata: {creationTimestamp: null, labels: {app: web}}
          spec:
            volumes: []
            securityContext: {}
            containers:
            - {name: main, image: example.invalid/app, env: null, args: [], resources: {requests: {cpu: "0.5", memory: 1024Mi}}}
      status: {replicas: 7}
- name: secret
  spec: {object: {apiVersion: v1, kind: Secret, metadata: {name: a}, data: {}, stringData: {key: value}}}`)
	w.awaitReady("app")

	assert.Empty(t, w.cost(func() { w.nudge("app") }))
	applied := w.requests().on("deployments", "services", "secrets", "widgets").writes()
	if !w.since(23) {
		applied = applied.succeeded() // There a Service takes a second try.
	}
	assert.Len(t, applied, 4, applied)
}

func TestEditsAreUndoneAndOthersFieldsAreLeftAlone(t *testing.T) {
	t.Parallel()
	w := running(t)
	w.define("Widget")
	w.bundle("app", configMap("a"), service, widget("custom"), workload("Deployment", "web"),
		resource("secret", `{apiVersion: v1, kind: Secret, metadata: {name: a}, stringData: {key: value}}`))
	w.awaitReady("app")
	w.patch("ConfigMap/a", "{metadata: {annotations: {theirs: kept}}, data: {theirs: kept}}")

	for _, c := range []struct{ id, edit, path, want string }{
		{"ConfigMap/a", "data: {key: edited}", ".data.key", "declared"},
		{"ConfigMap/a", "data: {key: null}", ".data.key", "declared"},
		{"Service/web", "spec: {selector: {app: edited}}", ".spec.selector.app", "web"},
		{"Secret/a", "stringData: {key: edited}", ".data.key", "dmFsdWU="},
		{"Widget/custom", "spec: null", ".spec.size", "1"},
		{"Deployment/web", "spec: {template: {spec: {containers: [{name: main, image: edited}]}}}", ".spec.template.spec.containers[*].image", "example.invalid/app"},
		{"PodDisruptionBudget/web-pdb", "spec: {maxUnavailable: 2}", ".spec.maxUnavailable", "1"},
	} {
		w.patch(c.id, c.edit)
		w.awaitField(c.id, c.path, c.want)
	}
	assert.Equal(t, "kept", w.field("ConfigMap/a", ".data.theirs"))
	assert.Equal(t, "kept", w.field("ConfigMap/a", ".metadata.annotations.theirs"))

	w.remove("ConfigMap/a")
	w.awaitField("ConfigMap/a", ".data.key", "declared")
}

func TestAFieldDroppedFromTheSpecIsRemoved(t *testing.T) {
	t.Parallel()
	w := running(t)
	w.bundle("app", resource("a", `{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {key: declared, dropped: soon}}`))
	w.awaitReady("app")
	w.bundle("app", configMap("a"))
	w.awaitReady("app")
	assert.JSONEq(t, `{"key": "declared"}`, w.field("ConfigMap/a", ".data"))
}

func TestWhatChangedWhileTheControllerWasDownIsRepaired(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	c := w.start()
	w.bundle("app", configMap("edited"), configMap("deleted"), configMap("unlabelled"), configMap("dropped"))
	w.awaitReady("app")
	c.kill()

	w.patch("ConfigMap/edited", "data: {key: edited}")
	w.remove("ConfigMap/deleted")
	w.patch("ConfigMap/unlabelled", "{metadata: {labels: null}, data: {key: edited}}")
	w.patch("ConfigMap/dropped", "metadata: {labels: null}")
	w.bundle("app", configMap("edited"), configMap("deleted"), configMap("unlabelled"))
	w.start()
	for _, name := range []string{"edited", "deleted", "unlabelled"} {
		w.awaitField("ConfigMap/"+name, ".data.key", "declared")
	}
	w.awaitGone("ConfigMap/dropped")
}

func TestAnObjectStrippedOfItsLabelIsStillOurs(t *testing.T) {
	t.Parallel()
	w := running(t)
	w.bundle("app", configMap("a"))
	uid := w.awaitReady("app").of("a").UID

	w.patch("ConfigMap/a", "metadata: {labels: null}")
	w.awaitField("ConfigMap/a", `.metadata.labels.sheaf\.dev/bundle-uid`, string(w.get("Bundle/app").GetUID()))
	assert.Equal(t, uid, w.get("ConfigMap/a").GetUID())
	w.patch("ConfigMap/a", "data: {key: edited}")
	w.awaitField("ConfigMap/a", ".data.key", "declared")
	w.awaitReady("app")
}

func TestACacheThatLagsOurWritesCausesNoSecondWrite(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	p := w.proxy()
	w.define("Widget", withStatus)
	w.start()
	w.bundle("warm", configMap("warm"))
	w.awaitReady("warm")

	// The Widget's events bring passes while the cache has none of our writes.
	releaseObjects := p.stall("watch", "configmaps")
	w.bundle("app", configMap("a"), consumer("b", "a", "metadata.uid"), widget("db", "b"))
	w.awaitState("app", "b", v1.StateReady, "")
	w.awaitObject("Widget/db")
	w.settle()
	releaseBundles := p.stall("watch", "bundles")
	w.reportReady("Widget/db", metav1.ConditionTrue)
	w.awaitReady("app")
	ready := w.get("Bundle/app").GetResourceVersion()
	for beat := range 20 {
		w.report("Widget/db", fmt.Sprintf("{beat: %d}", beat))
	}
	releaseBundles()
	releaseObjects()
	w.settle()

	assert.Equal(t, []string{"warm", "a", "b"}, w.requests().on("configmaps").writes().names())
	assert.Equal(t, ready, w.get("Bundle/app").GetResourceVersion(), "the status was written again")
	for _, r := range w.requests().writes() {
		assert.NotEqual(t, http.StatusConflict, r.Code, r.URI)
	}
}

func TestAnObjectThatAWebhookChangesSettles(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.webhook(func(*admissionRequest) admissionResponse {
		return mutate(`[{"op": "add", "path": "/data/key", "value": "mutated"}, {"op": "add", "path": "/data/nonce", "value": "` + rand.Text() + `"}]`)
	})
	c := w.start()
	w.bundle("app", configMap("a"))
	w.awaitReady("app")
	assert.Equal(t, "mutated", w.field("ConfigMap/a", ".data.key"))

	w.nudge("app")
	w.settle()
	c.stop()
	w.start()
	w.settle()
	assert.Len(t, w.requests().on("configmaps").writes(), 1)
}

func TestAPassingFailureIsRetriedUnprompted(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	var healed atomic.Bool
	w.webhook(func(*admissionRequest) admissionResponse {
		if healed.Load() {
			return allow()
		}
		return refuse(http.StatusServiceUnavailable, metav1.StatusReasonServiceUnavailable, "out to lunch")
	})
	w.start()
	w.bundle("app", configMap("a"))
	s := w.awaitUnready("app", v1.ReasonRequestFailed, `"a"`, "out to lunch")
	assert.False(t, s.is(v1.ConditionStalled))

	healed.Store(true)
	w.awaitReady("app")
}

func TestIndependentResourcesAreAppliedSideBySide(t *testing.T) {
	t.Parallel()
	w := running(t)
	// A watch that syncs in the middle of a pass would leave one of the two for the next pass.
	w.bundle("earlier", configMap("earlier"))
	w.awaitReady("earlier")

	// Neither write is admitted until the other has arrived.
	meet := make(chan struct{})
	w.webhook(func(*admissionRequest) admissionResponse {
		select {
		case meet <- struct{}{}:
		case <-meet:
		case <-t.Context().Done():
		}
		return allow()
	})
	w.bundle("app", configMap("a"), configMap("b"))
	w.awaitReady("app")
	assert.ElementsMatch(t, []string{"earlier", "a", "b"}, w.requests().on("configmaps").writes().names())
}
