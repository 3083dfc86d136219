package e2e

import (
	"fmt"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"

	"sheaf.dev/sheaf/internal/template/rollout"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// flight reads one watch on a kind's instances, which has every change in order.
type flight struct {
	mu sync.Mutex
	// most is the most instances that were not Ready at once. reached lists the instances of each revision, in order of arrival.
	most    int
	reached map[int64][]string
}

func (p *platform) watchFlight(kindName string) *flight {
	client, _ := p.locate(kindName)
	list, err := client.List(p.ctx, metav1.ListOptions{Limit: 1})
	require.NoError(p.t, err)
	stream, err := client.Watch(p.ctx, metav1.ListOptions{ResourceVersion: list.GetResourceVersion()})
	require.NoError(p.t, err)
	f, unready := &flight{reached: map[int64][]string{}}, sets.New[string]()
	var reader sync.WaitGroup
	reader.Go(func() {
		for event := range stream.ResultChan() {
			if obj, ok := event.Object.(*unstructured.Unstructured); ok {
				s := rollout.InstanceOf(obj).Status
				unready.Delete(obj.GetName())
				if !meta.IsStatusConditionTrue(s.Conditions, v1.ConditionReady) {
					unready.Insert(obj.GetName())
				}
				f.mu.Lock()
				f.most = max(f.most, len(unready))
				if !slices.Contains(f.reached[s.TemplateRevision], obj.GetName()) {
					f.reached[s.TemplateRevision] = append(f.reached[s.TemplateRevision], obj.GetName())
				}
				f.mu.Unlock()
			}
		}
	})
	p.t.Cleanup(func() { stream.Stop(); reader.Wait() })
	return f
}

func (f *flight) at(revision int64) (names []string, most int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.reached[revision]), f.most
}

func TestThreeRevisionsOverTwoHundredInstancesWithTheControllerKilledOnTheWay(t *testing.T) {
	t.Parallel()
	const instances, maxConcurrent = 200, 25
	p := newPlatform(t, 3)
	p.large = true
	p.restart()
	// A bare pod for each instance is the least that has an image, and a readiness that the cluster reports.
	release := func(tag, inputs string) string {
		pod := resource("pod", fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: "!{instance.metadata.name}"}, spec: {%s}}`, podSpec))
		return templateManifest("App", inputs, fmt.Sprintf("waves: [{matchLabels: {env: dev}}], maxConcurrent: %d, soak: 200ms, timeout: 5m, onFailure: Revert", maxConcurrent),
			"", having(released(pod, tag), `readyWhen: "self.status.phase == 'Running' && !self.spec.containers[0].image.endsWith('bad')"`,
				`failedWhen: "self.spec.containers[0].image.endsWith('bad')"`))
	}
	p.publish(release("1", appInputs), v1.ReasonReady)
	for i := range instances {
		p.apply(instanceManifest(fmt.Sprintf("App/app-%03d", i), fmt.Sprintf("labels: {env: %s}", map[bool]string{true: "dev", false: "prod"}[i >= 190]), ""))
	}
	awaitCounts := func(want string) {
		t.Helper()
		require.EventuallyWithT(t, func(c *assert.CollectT) {
			counts := readInto[v1.BundleTemplate](c, p.world, "BundleTemplate/app").Status.Instances
			assert.Equal(c, want, fmt.Sprint(counts.Updated, " updated, ", counts.Ready, " ready"))
		}, 5*patience, 5*tick)
	}
	awaitCounts("200 updated, 200 ready")
	f := p.watchFlight("App")
	killAt := func(revision int64, arrived int) {
		t.Helper()
		require.Eventually(t, func() bool { names, _ := f.at(revision); return len(names) >= arrived }, 5*patience, tick/10)
		p.restart()
	}

	bad := release("bad", appInputs)
	assertSays(t, p.diff(1, bad).stdout, "change 200 instances", "image: example.invalid/app:bad", "0 unchanged, 200 changed", "in waves of 10, 190", "is reverted")
	p.apply(bad)
	killAt(2, 1)
	p.awaitReason("BundleTemplate/app", v1.ReasonRolloutHalted, "app-190", "It is reverted")
	assertSays(t, p.trySheaf(p.Kubeconfig, "", "status", "bundletemplate/app").stdout, "app-190 is reverted from revision")
	awaitCounts("0 updated, 200 ready")
	assertSays(t, p.sheaf(1, "status", "bundletemplate/app", "--watch").stdout, "RolloutHalted", "200 in all")
	assert.Equal(t, "example.invalid/app:1", p.field("Pod/app-190", ".spec.containers[0].image"))
	names, _ := f.at(2)
	assert.Equal(t, []string{"app-190"}, names)

	good := release("2", appInputs)
	assertSays(t, p.diff(1, good).stdout, "0 unchanged, 200 changed", "at most 25 at once")
	p.apply(good)
	killAt(3, 5)
	killAt(3, 60)
	awaitCounts("200 updated, 200 ready")
	p.awaitReason("BundleTemplate/app", v1.ReasonReady)
	names, most := f.at(3)
	assert.Less(t, slices.Max(names[10:]), slices.Min(names[:10]), "the first wave goes first")
	assert.LessOrEqual(t, most, maxConcurrent)
	assert.Greater(t, most, 1)

	same := release("2", "description: The same, "+appInputs)
	assertSays(t, p.diff(1, same).stdout, "200 unchanged, 0 changed")
	assert.Empty(t, p.cost(func() {
		p.apply(same)
		// The new schema ends the watch of the flight.
		p.awaitTemplateRevision("App/app-100", 4)
		p.restart()
		p.awaitReason("BundleTemplate/app", v1.ReasonReady, "revision 4 has reached 200")
	}).writes().on("pods", "bundles"))

	assert.Empty(t, p.cost(func() { p.annotate("App/app-000", "example.com/note", "settled") }))
	assert.Empty(t, p.cost(p.restart).writes())
}
