package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	. "sheaf.dev/sheaf/test/kit"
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
	w.Bundle("app", ConfigMap("a"))
	w.Eventually(func(t *assert.CollectT) { assert.Positive(t, p.waiting.Load()) })
	c.stop()
}

func TestABadFlagIsNamed(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	for flag, value := range map[string]string{"--log-level": "loud", "--namespace": "Bad_NS"} {
		c := w.launch(flag, value)
		assert.Positive(t, c.wait())
		AssertSays(t, c.log(), flag, value)
	}
}

// It runs alone, since its last controller serves every test's Bundles.
func TestAControllerServesOneNamespaceOrAll(t *testing.T) {
	here, there := newWorld(t), newWorld(t)
	for _, w := range []*world{here, there} {
		w.Define("Widget")
		w.Bundle("app", ConfigMap("a"), Widget("db", "a"), Workload("Deployment", "web"))
	}
	c := here.start()
	here.AwaitReady("app")
	assert.Equal(t, "-1", there.Field("Bundle/app", ".status.observedGeneration"))
	for _, r := range here.Requests().On("bundles", "configmaps", "widgets", "deployments", "poddisruptionbudgets") {
		assert.Equal(t, here.NS, r.Namespace, r.URI)
	}
	c.stop()

	here.start("--namespace=")
	for _, w := range []*world{there, here} {
		w.AwaitReady("app")
		w.AwaitBudget("app", v1.BudgetManaged)
		w.Patch("Widget/db", "spec: {size: 9}")
		w.AwaitField("Widget/db", ".spec.size", "1")
	}
	there.Remove("Bundle/app")
	there.AwaitGone("Bundle/app")
	assert.True(t, here.Exists("ConfigMap/a"))
}
