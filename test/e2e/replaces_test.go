package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

func TestAFixedNodePortMovesToARenamedServiceWithReplaces(t *testing.T) {
	t.Parallel()
	w := running(t)
	named := func(name string) string {
		return resource("svc", `{apiVersion: v1, kind: Service, metadata: {name: `+name+`}, spec: {type: NodePort, ports: [{port: 80, protocol: TCP, nodePort: 30081}]}}`)
	}
	w.bundle("app", named("old"))
	w.awaitReady("app")
	w.bundle("app", named("new"))
	w.awaitStalled("app", v1.ReasonInvalid, "Service old", "replaces: [svc]")

	fixed := bundleManifest("app", "", having(named("new"), "replaces: [svc]"))
	assertSays(t, w.diff(1, fixed).stdout, "create Service new", "prune Service old")
	w.apply(fixed)
	assert.Empty(t, w.awaitReady("app").Pruning)
	assert.Equal(t, "30081", w.field("Service/new", ".spec.ports[0].nodePort"))
	assert.Empty(t, w.cost(func() { w.nudge("app") }).writes())
}

func TestReplacesWaitsForDependenciesLimitsAndUsers(t *testing.T) {
	t.Parallel()
	w := running(t)
	w.bundle("app", configMap("old"), having(configMap("kept"), retain))
	w.awaitReady("app")
	next := []string{outside("v1", "ConfigMap", "gate"), having(configMap("new", "gate"), "replaces: [old, kept]")}

	w.bundleWith("app", "maxPrune: 0", next...)
	w.awaitStalled("app", v1.ReasonPruneLimit)
	w.bundle("app", next...)
	w.awaitState("app", "new", v1.StateBlocked, v1.ReasonDependenciesNotReady)
	w.podWith("user", mounting("old"))
	w.apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: gate}}`)
	w.awaitState("app", "new", v1.StateBlocked, v1.ReasonInUse, "ConfigMap old", "Pod user")
	assert.Empty(t, w.deletions())

	release := w.hold("ConfigMap/old")
	w.remove("Pod/user")
	w.awaitState("app", "new", v1.StateBlocked, v1.ReasonDeleting, "finalizers")
	assert.False(t, w.exists("ConfigMap/new"))
	release()
	w.awaitReady("app")
	w.assertLetGo("ConfigMap/kept")
}
