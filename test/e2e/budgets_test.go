package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"sheaf.dev/sheaf/internal/testcluster"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// awaitBudget waits for the state of a Bundle's only budget.
func (w *world) awaitBudget(bundle string, state v1.BudgetState, words ...string) { //nolint:unparam // Every helper names its Bundle.
	w.t.Helper()
	w.awaitStatus(bundle, func(c *assert.CollectT, s status) {
		require.Len(c, s.DisruptionBudgets, 1)
		assert.Equal(c, state, s.DisruptionBudgets[0].State)
		assertSays(c, s.DisruptionBudgets[0].Message, words...)
	})
}

// evictionPolicy is what a budget holds of a policy, which old servers lack.
func (w *world) evictionPolicy(policy string) string {
	if w.since(27) {
		return policy
	}
	return ""
}

func TestEachDeploymentAndStatefulSetGetsABudgetThatGoesWithIt(t *testing.T) {
	t.Parallel()
	w := running(t)
	w.bundle("app", workload("StatefulSet", "store"), workload("DaemonSet", "agent"), `
- name: frontend
  spec:
    object:
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: web}
      spec:
        replicas: 2
        selector: {matchLabels: {app: web}, matchExpressions: [{key: track, operator: In, values: [stable]}]}
        template: {metadata: {labels: {app: web, track: stable}}, spec: {`+podSpec+`}}`)
	assert.Len(t, w.awaitReady("app").DisruptionBudgets, 2)

	for budget, guarded := range map[string]string{"PodDisruptionBudget/web-pdb": "Deployment/web", "PodDisruptionBudget/store-pdb": "StatefulSet/store"} {
		assert.Equal(t, w.field(guarded, ".spec.selector"), w.field(budget, ".spec.selector"))
		assert.Equal(t, "1", w.field(budget, ".spec.maxUnavailable"))
		assert.Equal(t, w.evictionPolicy("AlwaysAllow"), w.field(budget, ".spec.unhealthyPodEvictionPolicy"))
		w.awaitField(budget, ".status.disruptionsAllowed", "1")
	}
	assert.False(t, w.exists("PodDisruptionBudget/agent-pdb"))

	w.remove("PodDisruptionBudget/store-pdb")
	w.awaitObject("PodDisruptionBudget/store-pdb")

	w.awaitCollector()
	w.bundle("app", workload("StatefulSet", "store"))
	w.awaitReady("app")
	w.awaitBudget("app", v1.BudgetManaged)
	assert.False(t, w.exists("PodDisruptionBudget/web-pdb"))

	w.remove("Bundle/app")
	w.awaitGone("Bundle/app")
	assert.False(t, w.exists("PodDisruptionBudget/store-pdb"))
}

func TestABudgetFollowsItsSettingsAndDisabledDeletesItAtOnce(t *testing.T) {
	t.Parallel()
	w := running(t)
	const budget = "PodDisruptionBudget/web-pdb"
	// The workload is never Ready, so what goes does not go by pruning.
	web := workload("Deployment", "web", fate(testcluster.PodPending))

	w.bundleWith("app", "disruptionBudget: {maxUnavailable: 25%}", web)
	w.awaitField(budget, ".spec.maxUnavailable", "25%")

	w.bundleWith("app", "disruptionBudget: {minAvailable: 1, unhealthyPodEvictionPolicy: IfHealthyBudget}", web)
	w.awaitField(budget, ".spec.minAvailable", "1")
	assert.Empty(t, w.field(budget, ".spec.maxUnavailable"))
	assert.Equal(t, w.evictionPolicy("IfHealthyBudget"), w.field(budget, ".spec.unhealthyPodEvictionPolicy"))

	w.bundleWith("app", "disruptionBudget: {disabled: true}", web)
	w.awaitGone(budget)
	w.awaitBudget("app", v1.BudgetDisabled)

	w.bundle("app", web)
	w.awaitField(budget, ".spec.maxUnavailable", "1")
}

func TestABudgetGivesWayToAnotherAndReturnsWhenThatGoes(t *testing.T) {
	t.Parallel()
	w := running(t)
	w.bundle("app", workload("Deployment", "web"))
	w.awaitReady("app")

	w.apply(`{apiVersion: ` + w.kinds["PodDisruptionBudget"].GroupVersion().String() +
		`, kind: PodDisruptionBudget, metadata: {name: theirs}, spec: {minAvailable: 1, selector: {matchLabels: {app: web}}}}`)
	w.awaitGone("PodDisruptionBudget/web-pdb")
	w.awaitBudget("app", v1.BudgetDeferred, "theirs")
	w.awaitReady("app")

	w.remove("PodDisruptionBudget/theirs")
	w.awaitObject("PodDisruptionBudget/web-pdb")
	w.awaitBudget("app", v1.BudgetManaged)
}
