//go:build upgrade

package upgrade

import (
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/meta"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

var drainStories = []story{
	{name: "surge", until: release1, store: storeSurge, finish: finishSurge},
	{name: "surge-cancelled", until: release1, store: storeSurge, finish: finishSurgeCancelled},
}

// The story has one node, so the extra replica stays Pending. The finished Job's
// pod is evicted at once, which makes the release count an eviction.
func storeSurge(w *world) {
	w.declare("", web(1).resource(), job{}.resource())
	w.awaitReady()
	w.awaitField(pdbKind, "web-pdb", "status.currentHealthy", "1")
	w.apply(`{apiVersion: sheaf.dev/v1, kind: NodeDrain, metadata: {name: $NS}, spec: {nodeNames: [` + w.node(1) + `], expectedDrainTime: 1h}}`)
	w.awaitPods("migrate", 0)
	w.awaitDrain(func(c *assert.CollectT, s v1.NodeDrainStatus) {
		require.Len(c, s.Surges, 1)
		assert.Equal(c, v1.SurgeActive, s.Surges[0].State)
		assert.Equal(c, 2, len(w.pods(c, "web")), "the pods of web")
	})
}

func finishSurge(w *world) {
	stored := statusOf[v1.NodeDrainStatus](w.t, w.stored(nodeDrainKind, w.ns))
	assert.Equal(w.t, stored.Surges, statusOf[v1.NodeDrainStatus](w.t, w.get(nodeDrainKind, w.ns)).Surges)

	w.addNode(2)
	w.awaitDrain(func(c *assert.CollectT, s v1.NodeDrainStatus) {
		require.True(c, meta.IsStatusConditionTrue(s.Conditions, v1.ConditionReady), "%v", s.Conditions)
		assert.Equal(c, v1.NodeDrained, s.Nodes[0].State)
		assert.Equal(c, stored.Nodes[0].StartedAt, s.Nodes[0].StartedAt)
		assert.Empty(c, s.Surges)
	})
	w.awaitField(deploymentKind, "web", "spec.replicas", "1")
	assert.Equal(w.t, w.node(2), w.awaitPods("web", 1)[0].Spec.NodeName)
	w.awaitReady()
	w.assertKept(jobKind, "migrate")
	w.deleteDrain()
}

func finishSurgeCancelled(w *world) {
	w.deleteDrain()
	assert.Equal(w.t, "1", field(w.get(deploymentKind, "web"), "spec.replicas"))
	w.assertPodsKept("web", 1)
	w.awaitReady()
}

// deleteDrain deletes the NodeDrain, and checks that the node which the release cordoned is uncordoned.
func (w *world) deleteDrain() {
	w.t.Helper()
	require.Equal(w.t, "true", field(w.get(nodeKind, w.node(1)), "spec.unschedulable"))
	w.delete(nodeDrainKind, w.ns)
	w.awaitGone(nodeDrainKind, w.ns)
	assert.Empty(w.t, field(w.get(nodeKind, w.node(1)), "spec.unschedulable"))
}

func (w *world) awaitDrain(check func(*assert.CollectT, v1.NodeDrainStatus)) {
	w.t.Helper()
	eventually(w.t, func(c *assert.CollectT) {
		obj, err := w.read(nodeDrainKind, w.ns)
		require.NoError(c, err)
		check(c, statusOf[v1.NodeDrainStatus](c, obj))
	})
}
