package integration

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	. "sheaf.dev/sheaf/test/kit"
)

const webSelector = "selector: {matchLabels: {app: web}}"

func TestABudgetGivesWayToOneThatHasItsNameOrMatchesByExpression(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		newWorld(t).ForeignBudget("elsewhere", "minAvailable: 1, "+webSelector)
		w.ForeignBudget("web-pdb", "minAvailable: 1, selector: {matchLabels: {app: other}}")
		w.Bundle("app", Workload("Deployment", "web"))
		w.AwaitBudget("app", v1.BudgetDeferred, "web-pdb")
		assert.Equal(t, "other", w.Field("PodDisruptionBudget/web-pdb", ".spec.selector.matchLabels.app"))

		w.ForeignBudget("broad", "minAvailable: 1, selector: {matchExpressions: [{key: app, operator: Exists}]}")
		w.Remove("PodDisruptionBudget/web-pdb")
		w.AwaitBudget("app", v1.BudgetDeferred, "broad")

		w.Remove("PodDisruptionBudget/broad")
		w.AwaitBudget("app", v1.BudgetManaged)
		w.AwaitField("PodDisruptionBudget/web-pdb", ".spec.selector.matchLabels.app", "web")
	})
}

func TestAnAdoptedBudgetKeepsItsNameAndIsThenLikeAGeneratedOne(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		const theirs = "PodDisruptionBudget/theirs"
		w.ForeignBudget("theirs", "minAvailable: 1, "+webSelector)
		uid := w.Get(theirs).GetUID()

		w.BundleWith("app", "disruptionBudget: {adopt: true}", Workload("Deployment", "web"))
		w.AwaitField(theirs, ".spec.maxUnavailable", "1")
		w.AwaitBudget("app", v1.BudgetManaged)
		assert.Equal(t, "theirs", w.AwaitReady("app").DisruptionBudgets[0].Name)
		assert.Equal(t, uid, w.Get(theirs).GetUID())
		assert.Empty(t, w.Field(theirs, ".spec.minAvailable"))
		assert.False(t, w.Exists("PodDisruptionBudget/web-pdb"))

		w.Patch(theirs, "spec: {maxUnavailable: 2}")
		w.AwaitField(theirs, ".spec.maxUnavailable", "1")
		w.BundleWith("app", "disruptionBudget: {disabled: true}", Workload("Deployment", "web"))
		w.AwaitGone(theirs)
	})
}

func TestABudgetIsNotAdoptedIfItIsOneOfTwoOrSelectsOtherwiseOrIsControlled(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		w.ForeignBudget("first", "minAvailable: 1, selector: {matchLabels: {app: twice}}")
		w.ForeignBudget("second", "minAvailable: 1, selector: {matchLabels: {app: twice}}")
		w.ForeignBudget("by-tier", "minAvailable: 1, selector: {matchLabels: {tier: front}}")
		w.ForeignBudget("held", "minAvailable: 1, selector: {matchLabels: {app: controlled}}")
		owner := w.Apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: owner}}`)
		w.Patch("PodDisruptionBudget/held",
			fmt.Sprintf(`metadata: {ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: owner, uid: %s, controller: true}]}`, owner.GetUID()))

		w.BundleWith("app", "disruptionBudget: {adopt: true}",
			Workload("Deployment", "twice"), Workload("Deployment", "unlike", "tier: front"), Workload("Deployment", "controlled"))
		budgets := w.AwaitReady("app").DisruptionBudgets
		require.Len(t, budgets, 3)
		for _, b := range budgets {
			assert.Equal(t, v1.BudgetDeferred, b.State, b.Resource)
		}
		assert.Empty(t, w.Requests().On("poddisruptionbudgets").Writes())
	})
}

func TestOfTwoOverlappingWorkloadsOneKeepsItsBudgetAndNothingFlaps(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		// The selector of web also matches the pods of canary.
		w.Bundle("web", Workload("Deployment", "web"))
		w.Bundle("canary", Resource("canary", `{apiVersion: apps/v1, kind: Deployment, metadata: {name: canary}, spec: {
		selector: {matchLabels: {track: canary}}, template: {metadata: {labels: {app: web, track: canary}}, spec: {`+PodSpec+`}}}}`))
		w.AwaitReady("web")
		w.AwaitReady("canary")
		rank := func(name string) string {
			return w.Field("Deployment/"+name, ".metadata.creationTimestamp") + w.Field("Deployment/"+name, ".metadata.uid")
		}
		senior, junior := "web", "canary"
		if rank(junior) < rank(senior) {
			senior, junior = junior, senior
		}
		w.AwaitBudget(senior, v1.BudgetManaged)
		w.AwaitBudget(junior, v1.BudgetDeferred, senior+"-pdb")

		assert.Empty(t, w.cost(func() { w.Nudge(junior); w.Nudge(senior) }).On("poddisruptionbudgets").Writes())
		assert.True(t, w.Exists("PodDisruptionBudget/"+senior+"-pdb"))
		assert.False(t, w.Exists("PodDisruptionBudget/"+junior+"-pdb"))

		w.Remove("Bundle/" + senior)
		w.AwaitBudget(junior, v1.BudgetManaged)
		w.AwaitObject("PodDisruptionBudget/" + junior + "-pdb")
	})
}
