package integration

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/sets"

	"sheaf.dev/sheaf/internal/template/rollout"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	. "sheaf.dev/sheaf/test/kit"
)

// flight lists the instances of App that have reached a revision since a change, in order of arrival. most is the most instances that were not Ready at once.
func flight(since int, revision int64) (reached []string, most int) {
	unready := sets.New[string]()
	for _, c := range cluster.Since(since) {
		if c.Resource.Resource != "apps" {
			continue
		}
		s := rollout.InstanceOf(c.After).Status
		if unready.Delete(c.Name); !meta.IsStatusConditionTrue(s.Conditions, v1.ConditionReady) {
			unready.Insert(c.Name)
		}
		if most = max(most, len(unready)); s.TemplateRevision == revision && !slices.Contains(reached, c.Name) {
			reached = append(reached, c.Name)
		}
	}
	return reached, most
}

func TestThreeRevisionsOverManyInstancesWithTheControllerKilledOnTheWay(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		instances := Size(24, 200)
		maxConcurrent, prod := instances/8, instances-max(instances/20, 3)
		cluster.MostChanges = 100 * instances
		p := platform(t)
		restart := func() { p.controller.Stop(); p.start(withTemplates) }
		// A bare pod for each instance is the least that has an image, and a readiness that the cluster reports.
		release := func(tag, inputs string) string {
			pod := Resource("pod", fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: "!{instance.metadata.name}"}, spec: {%s}}`, PodSpec))
			return TemplateManifest("App", inputs, fmt.Sprintf("waves: [{matchLabels: {env: dev}}], maxConcurrent: %d, soak: 200ms, timeout: 5m, onFailure: Revert", maxConcurrent),
				"", Having(Released(pod, tag), `readyWhen: "self.status.phase == 'Running' && !self.spec.containers[0].image.endsWith('bad')"`,
					`failedWhen: "self.spec.containers[0].image.endsWith('bad')"`))
		}
		p.Publish(release("1", AppInputs), v1.ReasonReady)
		for i := range instances {
			p.Apply(InstanceManifest(fmt.Sprintf("App/app-%03d", i), fmt.Sprintf("labels: {env: %s}", map[bool]string{true: "dev", false: "prod"}[i >= prod]), ""))
		}
		awaitUpdated := func(updated int) {
			t.Helper()
			p.AwaitField("BundleTemplate/app", ".status.instances['updated', 'ready']", fmt.Sprint(updated, instances))
		}
		awaitUpdated(instances)
		since := len(cluster.Since(0))
		// The controller dies between two of its writes.
		killAt := func(revision int64, arrived int) {
			t.Helper()
			for start := time.Now(); !p.controller.Crashed(); cluster.Advance(100 * time.Millisecond) {
				require.Less(t, time.Since(start), time.Minute, "the rollout does not go on")
				if reached, _ := flight(since, revision); len(reached) >= arrived {
					p.controller.CrashAfter(1)
				}
			}
			restart()
		}
		first, all := fmt.Sprintf("app-%03d", prod), fmt.Sprint(instances)

		bad := release("bad", AppInputs)
		AssertSays(t, p.Diff(1, bad).Stdout, "change "+all+" instances", "image: example.invalid/app:bad", "0 unchanged, "+all+" changed", fmt.Sprintf("in waves of %d, %d", instances-prod, prod), "is reverted")
		p.Apply(bad)
		killAt(2, 1)
		p.AwaitReason("BundleTemplate/app", v1.ReasonRolloutHalted, first, "It is reverted")
		AssertSays(t, p.TrySheaf(p.Kubeconfig, "", "status", "bundletemplate/app").Stdout, first+" is reverted from revision")
		awaitUpdated(0)
		AssertSays(t, p.Sheaf(1, "status", "bundletemplate/app", "--watch").Stdout, "RolloutHalted", all+" in all")
		assert.Equal(t, "example.invalid/app:1", p.Field("Pod/"+first, ".spec.containers[0].image"))
		names, _ := flight(since, 2)
		assert.Equal(t, []string{first}, names)

		good := release("2", AppInputs)
		AssertSays(t, p.Diff(1, good).Stdout, "0 unchanged, "+all+" changed", fmt.Sprintf("at most %d at once", maxConcurrent))
		p.Apply(good)
		killAt(3, 2)
		killAt(3, instances/2)
		awaitUpdated(instances)
		p.AwaitReason("BundleTemplate/app", v1.ReasonReady)
		names, most := flight(since, 3)
		assert.Less(t, slices.Max(names[instances-prod:]), slices.Min(names[:instances-prod]), "the first wave goes first")
		assert.LessOrEqual(t, most, maxConcurrent)
		assert.Greater(t, most, 1)

		same := release("2", "description: The same, "+AppInputs)
		AssertSays(t, p.Diff(1, same).Stdout, all+" unchanged, 0 changed")
		assert.Empty(t, p.cost(func() {
			p.Apply(same)
			p.AwaitTemplateRevision("App/app-010", 4)
			restart()
			p.AwaitReason("BundleTemplate/app", v1.ReasonReady, "revision 4 has reached "+all)
		}).Writes().On("pods", "bundles"))

		assert.Empty(t, p.cost(func() { p.Annotate("App/app-000", "example.com/note", "settled") }))
		assert.Empty(t, p.cost(restart).Writes())
	})
}
