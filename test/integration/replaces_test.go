package integration

import (
	"testing"

	"github.com/stretchr/testify/assert"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	. "sheaf.dev/sheaf/test/kit"
)

func TestAFixedNodePortMovesToARenamedServiceWithReplaces(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		named := func(name string) string {
			return Resource("svc", `{apiVersion: v1, kind: Service, metadata: {name: `+name+`}, spec: {type: NodePort, ports: [{port: 80, protocol: TCP, nodePort: 30081}]}}`)
		}
		w.Bundle("app", named("old"))
		w.AwaitReady("app")
		w.Bundle("app", named("new"))
		w.AwaitStalled("app", v1.ReasonInvalid, "Service old", "replaces: [svc]")

		fixed := BundleManifest("app", "", Having(named("new"), "replaces: [svc]"))
		AssertSays(t, w.Diff(1, fixed).Stdout, "create Service new", "prune Service old")
		w.Apply(fixed)
		assert.Empty(t, w.AwaitReady("app").Pruning)
		assert.Equal(t, "30081", w.Field("Service/new", ".spec.ports[0].nodePort"))
		assert.Empty(t, w.cost(func() { w.Nudge("app") }).Writes())
	})
}

func TestReplacesWaitsForDependenciesLimitsAndUsers(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		w.Bundle("app", ConfigMap("old"), Having(ConfigMap("kept"), Retain))
		w.AwaitReady("app")
		next := []string{Outside("v1", "ConfigMap", "gate"), Having(ConfigMap("new", "gate"), "replaces: [old, kept]")}

		w.BundleWith("app", "maxPrune: 0", next...)
		w.AwaitStalled("app", v1.ReasonPruneLimit)
		w.Bundle("app", next...)
		w.AwaitState("app", "new", v1.StateBlocked, v1.ReasonDependenciesNotReady)
		w.PodWith("user", mounting("old"))
		w.Apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: gate}}`)
		w.AwaitState("app", "new", v1.StateBlocked, v1.ReasonInUse, "ConfigMap old", "Pod user")
		assert.Empty(t, w.Deletions())

		release := w.Hold("ConfigMap/old")
		w.Remove("Pod/user")
		w.AwaitState("app", "new", v1.StateBlocked, v1.ReasonDeleting, "finalizers")
		assert.False(t, w.Exists("ConfigMap/new"))
		release()
		w.AwaitReady("app")
		w.AssertLetGo("ConfigMap/kept")
	})
}
