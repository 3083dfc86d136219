package integration

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	. "sheaf.dev/sheaf/test/kit"
)

func TestAManifestWithDefaultsNullsAndStatusSettles(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		w.Define("Widget")
		w.Bundle("app", Service, WidgetOf("custom", "{empty: {}, nothing: null, none: []}"), `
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
		w.AwaitReady("app")

		assert.Empty(t, w.cost(func() { w.Nudge("app") }))
		applied := w.Requests().On("deployments", "services", "secrets", "widgets").Writes()
		if !w.Since(23) {
			applied = applied.Succeeded() // There a Service takes a second try.
		}
		assert.Len(t, applied, 4, applied)
	})
}

func TestEditsAreUndoneAndOthersFieldsAreLeftAlone(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		w.Define("Widget")
		w.Bundle("app", ConfigMap("a"), Service, Widget("custom"), Workload("Deployment", "web"),
			Resource("secret", `{apiVersion: v1, kind: Secret, metadata: {name: a}, stringData: {key: value}}`))
		w.AwaitReady("app")
		w.Patch("ConfigMap/a", "{metadata: {annotations: {theirs: kept}}, data: {theirs: kept}}")

		for _, c := range []struct{ id, edit, path, want string }{
			{"ConfigMap/a", "data: {key: edited}", ".data.key", "declared"},
			{"ConfigMap/a", "data: {key: null}", ".data.key", "declared"},
			{"Service/web", "spec: {selector: {app: edited}}", ".spec.selector.app", "web"},
			{"Secret/a", "stringData: {key: edited}", ".data.key", "dmFsdWU="},
			{"Widget/custom", "spec: null", ".spec.size", "1"},
			{"Deployment/web", "spec: {template: {spec: {containers: [{name: main, image: edited}]}}}", ".spec.template.spec.containers[*].image", "example.invalid/app"},
			{"PodDisruptionBudget/web-pdb", "spec: {maxUnavailable: 2}", ".spec.maxUnavailable", "1"},
		} {
			w.Patch(c.id, c.edit)
			w.AwaitField(c.id, c.path, c.want)
		}
		assert.Equal(t, "kept", w.Field("ConfigMap/a", ".data.theirs"))
		assert.Equal(t, "kept", w.Field("ConfigMap/a", ".metadata.annotations.theirs"))

		w.Remove("ConfigMap/a")
		w.AwaitField("ConfigMap/a", ".data.key", "declared")
	})
}

func TestAFieldDroppedFromTheSpecIsRemoved(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		w.Bundle("app", Resource("a", `{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {key: declared, dropped: soon}}`))
		w.AwaitReady("app")
		w.Bundle("app", ConfigMap("a"))
		w.AwaitReady("app")
		assert.JSONEq(t, `{"key": "declared"}`, w.Field("ConfigMap/a", ".data"))
	})
}

func TestWhatChangedWhileTheControllerWasDownIsRepaired(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := newWorld(t)
		c := w.start()
		w.Bundle("app", ConfigMap("edited"), ConfigMap("deleted"), ConfigMap("unlabelled"), ConfigMap("dropped"))
		w.AwaitReady("app")
		c.Stop()

		w.Patch("ConfigMap/edited", "data: {key: edited}")
		w.Remove("ConfigMap/deleted")
		w.Patch("ConfigMap/unlabelled", "{metadata: {labels: null}, data: {key: edited}}")
		w.Patch("ConfigMap/dropped", "metadata: {labels: null}")
		w.Bundle("app", ConfigMap("edited"), ConfigMap("deleted"), ConfigMap("unlabelled"))
		w.start()
		for _, name := range []string{"edited", "deleted", "unlabelled"} {
			w.AwaitField("ConfigMap/"+name, ".data.key", "declared")
		}
		w.AwaitGone("ConfigMap/dropped")
	})
}

func TestAnObjectStrippedOfItsLabelIsStillOurs(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		w.Bundle("app", ConfigMap("a"))
		uid := w.AwaitReady("app").Of("a").UID

		w.Patch("ConfigMap/a", "metadata: {labels: null}")
		w.AwaitField("ConfigMap/a", `.metadata.labels.sheaf\.dev/bundle-uid`, string(w.Get("Bundle/app").GetUID()))
		assert.Equal(t, uid, w.Get("ConfigMap/a").GetUID())
		w.Patch("ConfigMap/a", "data: {key: edited}")
		w.AwaitField("ConfigMap/a", ".data.key", "declared")
		w.AwaitReady("app")
	})
}

func TestACacheThatLagsOurWritesCausesNoSecondWrite(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := newWorld(t)
		w.Define("Widget", WithStatus)
		w.start()
		w.Bundle("warm", ConfigMap("warm"))
		w.AwaitReady("warm")

		// The Widget's events bring passes while the cache has none of our writes.
		cluster.Hold("configmaps")
		w.Bundle("app", ConfigMap("a"), Consumer("b", "a", "metadata.uid"), Widget("db", "b"))
		w.AwaitState("app", "b", v1.StateReady, "")
		w.AwaitObject("Widget/db")
		w.settle()
		cluster.Hold("configmaps", "bundles")
		w.ReportReady("Widget/db", metav1.ConditionTrue)
		w.AwaitReady("app")
		ready := w.Get("Bundle/app").GetResourceVersion()
		for beat := range 20 {
			w.Report("Widget/db", fmt.Sprintf("{beat: %d}", beat))
		}
		cluster.Hold()
		w.settle()

		assert.Equal(t, []string{"warm", "a", "b"}, w.Requests().On("configmaps").Writes().Names())
		assert.Equal(t, ready, w.Get("Bundle/app").GetResourceVersion(), "the status was written again")
		for _, r := range w.Requests().Writes() {
			assert.NotEqual(t, http.StatusConflict, r.Code, r.URI)
		}
	})
}

func TestAnObjectThatAWebhookChangesSettles(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := newWorld(t)
		w.Webhook(func(*AdmissionRequest) AdmissionResponse {
			return Mutate(`[{"op": "add", "path": "/data/key", "value": "mutated"}, {"op": "add", "path": "/data/nonce", "value": "` + rand.Text() + `"}]`)
		})
		c := w.start()
		w.Bundle("app", ConfigMap("a"))
		w.AwaitReady("app")
		assert.Equal(t, "mutated", w.Field("ConfigMap/a", ".data.key"))

		w.Nudge("app")
		w.settle()
		c.Stop()
		w.start()
		w.settle()
		assert.Len(t, w.Requests().On("configmaps").Writes(), 1)
	})
}

func TestAPassingFailureIsRetriedUnprompted(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := newWorld(t)
		var healed atomic.Bool
		w.Webhook(func(*AdmissionRequest) AdmissionResponse {
			if healed.Load() {
				return Allow()
			}
			return Refuse(http.StatusServiceUnavailable, metav1.StatusReasonServiceUnavailable, "out to lunch")
		})
		w.start()
		w.Bundle("app", ConfigMap("a"))
		s := w.AwaitUnready("app", v1.ReasonRequestFailed, `"a"`, "out to lunch")
		assert.False(t, s.Is(v1.ConditionStalled))

		healed.Store(true)
		w.AwaitReady("app")
	})
}

func TestIndependentResourcesAreAppliedSideBySide(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		// A watch that syncs in the middle of a pass would leave one of the two for the next pass.
		w.Bundle("earlier", ConfigMap("earlier"))
		w.AwaitReady("earlier")

		// Neither write is sent until the other has arrived.
		meet := make(chan struct{})
		w.delay(func(r *http.Request) {
			if strings.Contains(r.URL.Path, "/configmaps/") {
				select {
				case meet <- struct{}{}:
				case <-meet:
				case <-r.Context().Done():
				}
			}
		})
		w.Bundle("app", ConfigMap("a"), ConfigMap("b"))
		w.AwaitReady("app")
		assert.ElementsMatch(t, []string{"earlier", "a", "b"}, w.Requests().On("configmaps").Writes().Names())
	})
}
