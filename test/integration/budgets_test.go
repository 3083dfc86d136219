package integration

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"sheaf.dev/sheaf/internal/testcluster"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	. "sheaf.dev/sheaf/test/kit"
)

func TestABudgetFollowsItsSettingsAndDisabledDeletesItAtOnce(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		const budget = "PodDisruptionBudget/web-pdb"
		// The workload is never Ready, so what goes does not go by pruning.
		web := Workload("Deployment", "web", Fate(testcluster.PodPending))

		w.BundleWith("app", "disruptionBudget: {maxUnavailable: 25%}", web)
		w.AwaitField(budget, ".spec.maxUnavailable", "25%")

		w.BundleWith("app", "disruptionBudget: {minAvailable: 1, unhealthyPodEvictionPolicy: IfHealthyBudget}", web)
		w.AwaitField(budget, ".spec.minAvailable", "1")
		assert.Empty(t, w.Field(budget, ".spec.maxUnavailable"))
		assert.Equal(t, w.EvictionPolicy("IfHealthyBudget"), w.Field(budget, ".spec.unhealthyPodEvictionPolicy"))

		w.BundleWith("app", "disruptionBudget: {disabled: true}", web)
		w.AwaitGone(budget)
		w.AwaitBudget("app", v1.BudgetDisabled)

		w.Bundle("app", web)
		w.AwaitField(budget, ".spec.maxUnavailable", "1")
	})
}

func TestABudgetGivesWayToAnotherAndReturnsWhenThatGoes(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		w.Bundle("app", Workload("Deployment", "web"))
		w.AwaitReady("app")

		w.ForeignBudget("theirs", "minAvailable: 1, "+webSelector)
		w.AwaitGone("PodDisruptionBudget/web-pdb")
		w.AwaitBudget("app", v1.BudgetDeferred, "theirs")
		w.AwaitReady("app")

		w.Remove("PodDisruptionBudget/theirs")
		w.AwaitObject("PodDisruptionBudget/web-pdb")
		w.AwaitBudget("app", v1.BudgetManaged)
	})
}

func TestAWorkloadsOwnBudgetSettingsReplaceTheBundles(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		with := func(settings, item string) string { return Having(item, "disruptionBudget: "+settings) }
		w.BundleWith("app", "disruptionBudget: {maxUnavailable: 2}", Workload("Deployment", "plain"),
			with("{minAvailable: 50%}", Workload("Deployment", "own")), with("{disabled: true}", Workload("StatefulSet", "exempt")))
		w.AwaitReady("app")
		assert.Equal(t, "2", w.Field("PodDisruptionBudget/plain-pdb", ".spec.maxUnavailable"))
		assert.Equal(t, "50%", w.Field("PodDisruptionBudget/own-pdb", ".spec.minAvailable"))
		assert.Empty(t, w.Field("PodDisruptionBudget/own-pdb", ".spec.maxUnavailable"))
		assert.False(t, w.Exists("PodDisruptionBudget/exempt-pdb"))

		w.Bundle("misplaced", with("{maxUnavailable: 1}", ConfigMap("settings")))
		w.AwaitStalled("misplaced", v1.ReasonInvalid, "only for a Deployment or StatefulSet")
	})
}

func TestABudgetIsWrittenInTheVersionThatTheServerPrefers(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		w.Bundle("app", Workload("Deployment", "web"))
		w.AwaitReady("app")
		path := "/apis/policy/v1/"
		if !w.Since(21) {
			path = "/apis/policy/v1beta1/"
		}
		w.Eventually(func(c *assert.CollectT) {
			writes := w.Requests().On("poddisruptionbudgets").Writes()
			require.Len(c, writes, 1)
			assert.Contains(c, writes[0].URI, path)
		})
	})
}

func TestABudgetThatLosesItsAnnotationIsRepairedUnlessTheBundleIsSuspended(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		const id, annotation = "PodDisruptionBudget/web-pdb", `.metadata.annotations.sheaf\.dev/budget-for`
		w.BundleWith("app", "suspend: false", Workload("Deployment", "web"))
		w.AwaitReady("app")
		described := w.Field(id, annotation)
		w.BundleWith("app", "suspend: true", Workload("Deployment", "web"))
		w.AwaitReady("app")

		w.Patch(id, `metadata: {annotations: {`+v1.AnnotationBudgetFor+`: null}}`)
		w.AwaitUnready("app", v1.ReasonSuspended, "web-pdb")
		w.BundleWith("app", "suspend: false", Workload("Deployment", "web"))
		w.AwaitField(id, annotation, described)
	})
}

func TestABudgetGivesWayWhereItWouldMeetAnotherOnAThirdWorkloadsPods(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		w.Bundle("app", Workload("Deployment", "web"))
		w.AwaitBudget("app", v1.BudgetManaged)
		w.ForeignBudget("theirs", "maxUnavailable: 1, selector: {matchLabels: {role: cache}}")

		w.Bundle("other", Resource("cache", `{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: cache}, spec: {serviceName: cache,
		selector: {matchLabels: {role: cache}}, template: {metadata: {labels: {role: cache, app: web}}, spec: {`+PodSpec+`}}}}`))
		w.AwaitBudget("app", v1.BudgetDeferred, "theirs")
		w.AwaitGone("PodDisruptionBudget/web-pdb")

		w.RemoveBundle("other")
		w.AwaitObject("PodDisruptionBudget/web-pdb")
	})
}
