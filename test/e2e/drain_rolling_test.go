package e2e

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"sheaf.dev/sheaf/internal/testcluster"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	. "sheaf.dev/sheaf/test/kit"
)

// awaitCounts waits until each Deployment has just its declared pods, all available.
func (p *pool) awaitCounts(declared map[string]int32) {
	p.T.Helper()
	p.Eventually(func(c *assert.CollectT) {
		list, err := p.Client.AppsV1().Deployments(p.NS).List(p.Ctx, metav1.ListOptions{})
		require.NoError(c, err)
		require.Len(c, list.Items, len(declared))
		for _, d := range list.Items {
			want := declared[d.Name]
			require.Equal(c, []int32{want, want, want}, []int32{*d.Spec.Replicas, d.Status.Replicas, d.Status.AvailableReplicas}, d.Name)
		}
	})
}

// awaitEmptied waits for a node of a rolling drain, and checks it against the server.
func (p *pool) awaitEmptied(node int) {
	p.T.Helper()
	s := p.awaitDrain(func(c *assert.CollectT, s v1.NodeDrainStatus) {
		require.Len(c, s.Nodes, len(p.nodes))
		assert.Equal(c, v1.NodeDrained, s.Nodes[node].State)
	})
	pods, err := p.Client.CoreV1().Pods("").List(p.Ctx, metav1.ListOptions{FieldSelector: "spec.nodeName=" + p.nodes[node]})
	require.NoError(p.T, err)
	assert.Empty(p.T, pods.Items)
	for _, later := range s.Nodes[node+1:] {
		assert.Equal(p.T, v1.NodePending, later.State, later.Name)
	}
}

func TestARollingDrainOfManyNodesUnderBundles(t *testing.T) {
	t.Parallel()
	p := newPool(t, privateCluster(t))
	p.large = true
	p.grantDrain()
	p.controller = p.start(drainFlags...)
	nodes := Size(3, 10) // Each has about three Deployments, of which one has a lone pod.
	p.addNodes(nodes)
	paused := p.startSlowly()
	declared := map[string]int32{}
	for i := range 3 * nodes {
		a := app{kind: "Deployment", name: fmt.Sprintf("app-%d", i), replicas: 1 + i%3, labels: Fate(testcluster.PodPending)}
		declared[a.name] = int32(a.replicas)
		p.Bundle(a.name, a.resource())
	}
	for name, count := range declared {
		p.AwaitField("PodDisruptionBudget/"+name+"-pdb", ".status.currentHealthy", fmt.Sprint(count))
	}
	watcher := p.watchOutages()

	// The rounds build on one another, so they are not subtests.
	finish := func(round string) (outages int) {
		p.awaitCounts(declared)
		down := watcher.take()
		for _, count := range down {
			outages += count
		}
		t.Logf("%s: %d outages of %d Deployments: %v", round, outages, len(down), down)
		return outages
	}
	roll := func(before func(node int)) {
		p.drain("nodeSelector: {matchLabels: {pool: $NS}}")
		for node := range p.nodes {
			before(node)
			p.awaitEmptied(node)
			p.setCordon(node, false)
		}
		assert.Equal(t, fmt.Sprint(nodes, "/", nodes), p.awaitDrained().Drained)
		p.cancelDrain()
	}

	for node, name := range p.nodes {
		p.kubectl("drain", name, "--timeout", (2 * patience).String())
		p.setCordon(node, false)
	}
	assert.GreaterOrEqual(t, finish("kubectl drain"), nodes, "each lone pod is evicted, and the watcher sees it")

	roll(func(int) {})
	assert.Zero(t, finish("NodeDrain"))
	surges := p.controller.metric(t, "sheaf_drain_surges_total", nil)
	t.Logf("NodeDrain: %d surges", surges)
	assert.GreaterOrEqual(t, surges, nodes)

	// No pod starts until the controller is dead, so it dies with a surge under way.
	kills := 0
	paused.Store(true)
	roll(func(node int) {
		if kills == 2 {
			return
		}
		s := p.awaitDrain(func(c *assert.CollectT, s v1.NodeDrainStatus) {
			require.NotEmpty(c, s.Nodes)
			require.NotNil(c, s.Nodes[node].StartedAt)
			// A pod that waits for a paused one will not move before the pause ends.
			require.True(c, s.Nodes[node].State == v1.NodeDrained || len(s.Nodes[node].Blockers) > 0)
		})
		for _, b := range s.Nodes[node].Blockers {
			if b.Reason == v1.ReasonSurging {
				p.controller.kill()
				require.True(t, p.Exists("PodMove/"+b.Pod))
				paused.Store(false)
				p.controller = p.start(drainFlags...)
				kills++
				break
			}
		}
		paused.Store(false)
		p.awaitEmptied(node)
		if p.awaitCounts(declared); kills < 2 && node+1 < len(p.nodes) {
			paused.Store(true)
		}
	})
	assert.Positive(t, kills)
	assert.Zero(t, finish(fmt.Sprintf("NodeDrain, killed during %d surges", kills)))
	assert.Empty(t, p.podWrites("").Only("delete"), "with no force, pods are only evicted")
}
