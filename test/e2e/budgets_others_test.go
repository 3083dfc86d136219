package e2e

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

const webSelector = "selector: {matchLabels: {app: web}}"

// foreignBudget applies a budget that is not Sheaf's. The spec is in flow style, without its braces.
func (w *world) foreignBudget(name, spec string) {
	w.t.Helper()
	w.apply(fmt.Sprintf(`{apiVersion: %s, kind: PodDisruptionBudget, metadata: {name: %s}, spec: {%s}}`,
		w.kinds["PodDisruptionBudget"].GroupVersion(), name, spec))
}

func TestABudgetGivesWayToOneThatHasItsNameOrMatchesByExpression(t *testing.T) {
	t.Parallel()
	w := running(t)
	newWorld(t).foreignBudget("elsewhere", "minAvailable: 1, "+webSelector)
	w.foreignBudget("web-pdb", "minAvailable: 1, selector: {matchLabels: {app: other}}")
	w.bundle("app", workload("Deployment", "web"))
	w.awaitBudget("app", v1.BudgetDeferred, "web-pdb")
	assert.Equal(t, "other", w.field("PodDisruptionBudget/web-pdb", ".spec.selector.matchLabels.app"))

	w.foreignBudget("broad", "minAvailable: 1, selector: {matchExpressions: [{key: app, operator: Exists}]}")
	w.remove("PodDisruptionBudget/web-pdb")
	w.awaitBudget("app", v1.BudgetDeferred, "broad")

	w.remove("PodDisruptionBudget/broad")
	w.awaitBudget("app", v1.BudgetManaged)
	w.awaitField("PodDisruptionBudget/web-pdb", ".spec.selector.matchLabels.app", "web")
}

func TestAnAdoptedBudgetKeepsItsNameAndIsThenLikeAGeneratedOne(t *testing.T) {
	t.Parallel()
	w := running(t)
	const theirs = "PodDisruptionBudget/theirs"
	w.foreignBudget("theirs", "minAvailable: 1, "+webSelector)
	uid := w.get(theirs).GetUID()

	w.bundleWith("app", "disruptionBudget: {adopt: true}", workload("Deployment", "web"))
	w.awaitField(theirs, ".spec.maxUnavailable", "1")
	w.awaitBudget("app", v1.BudgetManaged)
	assert.Equal(t, "theirs", w.awaitReady("app").DisruptionBudgets[0].Name)
	assert.Equal(t, uid, w.get(theirs).GetUID())
	assert.Empty(t, w.field(theirs, ".spec.minAvailable"))
	assert.False(t, w.exists("PodDisruptionBudget/web-pdb"))

	w.patch(theirs, "spec: {maxUnavailable: 2}")
	w.awaitField(theirs, ".spec.maxUnavailable", "1")
	w.bundleWith("app", "disruptionBudget: {disabled: true}", workload("Deployment", "web"))
	w.awaitGone(theirs)
}

func TestABudgetIsNotAdoptedIfItIsOneOfTwoOrSelectsOtherwiseOrIsControlled(t *testing.T) {
	t.Parallel()
	w := running(t)
	w.foreignBudget("first", "minAvailable: 1, selector: {matchLabels: {app: twice}}")
	w.foreignBudget("second", "minAvailable: 1, selector: {matchLabels: {app: twice}}")
	w.foreignBudget("by-tier", "minAvailable: 1, selector: {matchLabels: {tier: front}}")
	w.foreignBudget("held", "minAvailable: 1, selector: {matchLabels: {app: controlled}}")
	owner := w.apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: owner}}`)
	w.patch("PodDisruptionBudget/held",
		fmt.Sprintf(`metadata: {ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: owner, uid: %s, controller: true}]}`, owner.GetUID()))

	w.bundleWith("app", "disruptionBudget: {adopt: true}",
		workload("Deployment", "twice"), workload("Deployment", "unlike", "tier: front"), workload("Deployment", "controlled"))
	budgets := w.awaitReady("app").DisruptionBudgets
	require.Len(t, budgets, 3)
	for _, b := range budgets {
		assert.Equal(t, v1.BudgetDeferred, b.State, b.Resource)
	}
	assert.Empty(t, w.requests().on("poddisruptionbudgets").writes())
}

func TestOfTwoOverlappingWorkloadsOneKeepsItsBudgetAndNothingFlaps(t *testing.T) {
	t.Parallel()
	w := running(t)
	// The selector of web also matches the pods of canary.
	w.bundle("web", workload("Deployment", "web"))
	w.bundle("canary", resource("canary", `{apiVersion: apps/v1, kind: Deployment, metadata: {name: canary}, spec: {
		selector: {matchLabels: {track: canary}}, template: {metadata: {labels: {app: web, track: canary}}, spec: {`+podSpec+`}}}}`))
	w.awaitReady("web")
	w.awaitReady("canary")
	rank := func(name string) string {
		return w.field("Deployment/"+name, ".metadata.creationTimestamp") + w.field("Deployment/"+name, ".metadata.uid")
	}
	senior, junior := "web", "canary"
	if rank(junior) < rank(senior) {
		senior, junior = junior, senior
	}
	w.awaitBudget(senior, v1.BudgetManaged)
	w.awaitBudget(junior, v1.BudgetDeferred, senior+"-pdb")

	assert.Empty(t, w.cost(func() { w.nudge(junior); w.nudge(senior) }).on("poddisruptionbudgets").writes())
	assert.True(t, w.exists("PodDisruptionBudget/"+senior+"-pdb"))
	assert.False(t, w.exists("PodDisruptionBudget/"+junior+"-pdb"))

	w.remove("Bundle/" + senior)
	w.awaitBudget(junior, v1.BudgetManaged)
	w.awaitObject("PodDisruptionBudget/" + junior + "-pdb")
}
