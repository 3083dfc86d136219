package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

func TestTheControllerAnswersProbesAndExitsCleanlyOnSIGTERM(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	p := w.proxy()
	c := w.start()
	assert.Equal(t, "ok", c.fetch(t, c.probeAddress, "/healthz"))
	assert.Equal(t, "ok", c.fetch(t, c.probeAddress, "/readyz"))

	// A request that hangs must not hold up the stop.
	defer p.stall("list", "configmaps")()
	w.bundle("app", configMap("a"))
	w.eventually(func(t *assert.CollectT) { assert.Positive(t, p.waiting.Load()) })
	c.stop()
}

func TestABadFlagIsNamed(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	for flag, value := range map[string]string{"--log-level": "loud", "--namespace": "Bad_NS"} {
		c := w.launch(flag, value)
		assert.Positive(t, c.wait())
		assertSays(t, c.log(), flag, value)
	}
}

// It runs alone, since its last controller serves every test's Bundles.
func TestAControllerServesOneNamespaceOrAll(t *testing.T) {
	here, there := newWorld(t), newWorld(t)
	for _, w := range []*world{here, there} {
		w.define("Widget")
		w.bundle("app", configMap("a"), widget("db", "a"), workload("Deployment", "web"))
	}
	c := here.start()
	here.awaitReady("app")
	assert.Equal(t, "-1", there.field("Bundle/app", ".status.observedGeneration"))
	for _, r := range here.requests().on("bundles", "configmaps", "widgets", "deployments", "poddisruptionbudgets") {
		assert.Equal(t, here.ns, r.Namespace, r.URI)
	}
	c.stop()

	here.start("--namespace=")
	for _, w := range []*world{there, here} {
		w.awaitReady("app")
		w.awaitBudget("app", v1.BudgetManaged)
		w.patch("Widget/db", "spec: {size: 9}")
		w.awaitField("Widget/db", ".spec.size", "1")
	}
	there.remove("Bundle/app")
	there.awaitGone("Bundle/app")
	assert.True(t, here.exists("ConfigMap/a"))
}
