package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"sheaf.dev/sheaf/internal/testcluster"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// awaitBudget waits for the state of a Bundle's only budget.
func (w *world) awaitBudget(bundle string, state v1.BudgetState, words ...string) {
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

	w.foreignBudget("theirs", "minAvailable: 1, "+webSelector)
	w.awaitGone("PodDisruptionBudget/web-pdb")
	w.awaitBudget("app", v1.BudgetDeferred, "theirs")
	w.awaitReady("app")

	w.remove("PodDisruptionBudget/theirs")
	w.awaitObject("PodDisruptionBudget/web-pdb")
	w.awaitBudget("app", v1.BudgetManaged)
}

func TestAWorkloadsOwnBudgetSettingsReplaceTheBundles(t *testing.T) {
	t.Parallel()
	w := running(t)
	with := func(settings, item string) string { return having(item, "disruptionBudget: "+settings) }
	w.bundleWith("app", "disruptionBudget: {maxUnavailable: 2}", workload("Deployment", "plain"),
		with("{minAvailable: 50%}", workload("Deployment", "own")), with("{disabled: true}", workload("StatefulSet", "exempt")))
	w.awaitReady("app")
	assert.Equal(t, "2", w.field("PodDisruptionBudget/plain-pdb", ".spec.maxUnavailable"))
	assert.Equal(t, "50%", w.field("PodDisruptionBudget/own-pdb", ".spec.minAvailable"))
	assert.Empty(t, w.field("PodDisruptionBudget/own-pdb", ".spec.maxUnavailable"))
	assert.False(t, w.exists("PodDisruptionBudget/exempt-pdb"))

	w.bundle("misplaced", with("{maxUnavailable: 1}", configMap("settings")))
	w.awaitStalled("misplaced", v1.ReasonInvalid, "only for a Deployment or StatefulSet")
}

func TestABudgetIsWrittenInTheVersionThatTheServerPrefers(t *testing.T) {
	t.Parallel()
	w := running(t)
	w.bundle("app", workload("Deployment", "web"))
	w.awaitReady("app")
	path := "/apis/policy/v1/"
	if !w.since(21) {
		path = "/apis/policy/v1beta1/"
	}
	w.eventually(func(c *assert.CollectT) {
		writes := w.requests().on("poddisruptionbudgets").writes()
		require.Len(c, writes, 1)
		assert.Contains(c, writes[0].URI, path)
	})
}

func TestABudgetThatCanNeverAllowAnEvictionIsReported(t *testing.T) {
	t.Parallel()
	w := running(t)
	const never = "can never allow an eviction"
	web := workload("Deployment", "web")
	awaitCured := func() {
		w.awaitStatus("app", func(c *assert.CollectT, s status) { assert.Empty(c, s.DisruptionBudgets[0].Message) })
	}

	w.bundleWith("app", "disruptionBudget: {minAvailable: 2}", web)
	w.awaitBudget("app", v1.BudgetManaged, never, "minAvailable 2")
	w.awaitReady("app")
	w.eventually(func(c *assert.CollectT) { assert.Contains(c, inline(w.events(c, "app")), never) })
	w.patch("Deployment/web", "spec: {replicas: 3}", "scale")
	awaitCured()

	w.bundleWith("app", "disruptionBudget: {maxUnavailable: 0}", web)
	w.awaitBudget("app", v1.BudgetManaged, never, "maxUnavailable is 0")
	w.bundle("app", web)
	awaitCured()

	// Only the budget's status tells of a Job outside the Bundle, and before 1.21 it has no conditions.
	if w.since(21) {
		w.apply(`{apiVersion: batch/v1, kind: Job, metadata: {name: stranger}, spec: {template: {
  metadata: {labels: {app: web, ` + fate(testcluster.PodRunning) + `}}, spec: {restartPolicy: Never, ` + podSpec + `}}}}`)
		w.awaitBudget("app", v1.BudgetManaged, never, "other pods")
		w.remove("Job/stranger")
		awaitCured()
	}

	w.bundle("app", web, job("migrate", "app: web"))
	w.awaitBudget("app", v1.BudgetManaged, never, "Job migrate")
}

func TestABudgetThatLosesItsAnnotationIsRepairedUnlessTheBundleIsSuspended(t *testing.T) {
	t.Parallel()
	w := running(t)
	const id, annotation = "PodDisruptionBudget/web-pdb", `.metadata.annotations.sheaf\.dev/budget-for`
	w.bundleWith("app", "suspend: false", workload("Deployment", "web"))
	w.awaitReady("app")
	described := w.field(id, annotation)
	w.bundleWith("app", "suspend: true", workload("Deployment", "web"))
	w.awaitReady("app")

	w.patch(id, `metadata: {annotations: {`+v1.AnnotationBudgetFor+`: null}}`)
	w.awaitUnready("app", v1.ReasonSuspended, "web-pdb")
	w.bundleWith("app", "suspend: false", workload("Deployment", "web"))
	w.awaitField(id, annotation, described)
}

func TestABudgetGivesWayWhereItWouldMeetAnotherOnAThirdWorkloadsPods(t *testing.T) {
	t.Parallel()
	w := running(t)
	w.bundle("app", workload("Deployment", "web"))
	w.awaitBudget("app", v1.BudgetManaged)
	w.foreignBudget("theirs", "maxUnavailable: 1, selector: {matchLabels: {role: cache}}")

	w.bundle("other", resource("cache", `{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: cache}, spec: {serviceName: cache,
		selector: {matchLabels: {role: cache}}, template: {metadata: {labels: {role: cache, app: web}}, spec: {`+podSpec+`}}}}`))
	w.awaitBudget("app", v1.BudgetDeferred, "theirs")
	w.awaitGone("PodDisruptionBudget/web-pdb")

	w.removeBundle("other")
	w.awaitObject("PodDisruptionBudget/web-pdb")
}
