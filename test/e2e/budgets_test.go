package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"sheaf.dev/sheaf/internal/testcluster"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	. "sheaf.dev/sheaf/test/kit"
)

func TestEachDeploymentAndStatefulSetGetsABudgetThatGoesWithIt(t *testing.T) {
	t.Parallel()
	w := running(t)
	w.Bundle("app", Workload("StatefulSet", "store"), Workload("DaemonSet", "agent"), `
- name: frontend
  spec:
    object:
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: web}
      spec:
        replicas: 2
        selector: {matchLabels: {app: web}, matchExpressions: [{key: track, operator: In, values: [stable]}]}
        template: {metadata: {labels: {app: web, track: stable}}, spec: {`+PodSpec+`}}`)
	assert.Len(t, w.AwaitReady("app").DisruptionBudgets, 2)

	for budget, guarded := range map[string]string{"PodDisruptionBudget/web-pdb": "Deployment/web", "PodDisruptionBudget/store-pdb": "StatefulSet/store"} {
		assert.Equal(t, w.Field(guarded, ".spec.selector"), w.Field(budget, ".spec.selector"))
		assert.Equal(t, "1", w.Field(budget, ".spec.maxUnavailable"))
		assert.Equal(t, w.EvictionPolicy("AlwaysAllow"), w.Field(budget, ".spec.unhealthyPodEvictionPolicy"))
		w.AwaitField(budget, ".status.disruptionsAllowed", "1")
	}
	assert.False(t, w.Exists("PodDisruptionBudget/agent-pdb"))

	w.Remove("PodDisruptionBudget/store-pdb")
	w.AwaitObject("PodDisruptionBudget/store-pdb")

	w.awaitCollector()
	w.Bundle("app", Workload("StatefulSet", "store"))
	w.AwaitReady("app")
	w.AwaitBudget("app", v1.BudgetManaged)
	assert.False(t, w.Exists("PodDisruptionBudget/web-pdb"))

	w.Remove("Bundle/app")
	w.AwaitGone("Bundle/app")
	assert.False(t, w.Exists("PodDisruptionBudget/store-pdb"))
}

func TestABudgetThatCanNeverAllowAnEvictionIsReported(t *testing.T) {
	t.Parallel()
	w := running(t)
	const never = "can never allow an eviction"
	web := Workload("Deployment", "web")
	awaitCured := func() {
		w.AwaitStatus("app", func(c *assert.CollectT, s Status) { assert.Empty(c, s.DisruptionBudgets[0].Message) })
	}

	w.BundleWith("app", "disruptionBudget: {minAvailable: 2}", web)
	w.AwaitBudget("app", v1.BudgetManaged, never, "minAvailable 2")
	w.AwaitReady("app")
	w.Eventually(func(c *assert.CollectT) { assert.Contains(c, Inline(w.Events(c, "app")), never) })
	w.Patch("Deployment/web", "spec: {replicas: 3}", "scale")
	awaitCured()

	w.BundleWith("app", "disruptionBudget: {maxUnavailable: 0}", web)
	w.AwaitBudget("app", v1.BudgetManaged, never, "maxUnavailable is 0")
	w.Bundle("app", web)
	awaitCured()

	// Only the budget's status tells of a Job outside the Bundle, and before 1.21 it has no conditions.
	if w.Since(21) {
		w.Apply(`{apiVersion: batch/v1, kind: Job, metadata: {name: stranger}, spec: {template: {
  metadata: {labels: {app: web, ` + Fate(testcluster.PodRunning) + `}}, spec: {restartPolicy: Never, ` + PodSpec + `}}}}`)
		w.AwaitBudget("app", v1.BudgetManaged, never, "other pods")
		w.Remove("Job/stranger")
		awaitCured()
	}

	w.Bundle("app", web, Job("migrate", "app: web"))
	w.AwaitBudget("app", v1.BudgetManaged, never, "Job migrate")
}
