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
	{name: "local-data", until: release2, store: storeLocalData, finish: finishLocalData},
	{name: "local-data-kept", since: release2, until: release2, store: storeKeptLocalData, finish: finishKeptLocalData},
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

// drainLocalData begins a drain, with further fields of its spec, of a pod that has an emptyDir volume. It waits until the pod blocks it.
func drainLocalData(w *world, spec string, reason v1.Reason) {
	w.apply(workload{kind: "Deployment", name: "web", replicas: 1, pod: "volumes: [{name: scratch, emptyDir: {}}]"}.manifest())
	w.awaitPods("web", 1)
	w.apply(`{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: hold}, spec: {minAvailable: 1, selector: {matchLabels: {app: web}}}}`)
	w.awaitField(pdbKind, "hold", "status.currentHealthy", "1")
	w.apply(`{apiVersion: sheaf.dev/v1, kind: NodeDrain, metadata: {name: $NS}, spec: {nodeNames: [` + w.node(1) + `], surge: false, expectedDrainTime: 1h, ` + spec + `}}`)
	w.awaitBlocker(reason)
}

func storeLocalData(w *world) { drainLocalData(w, "", v1.ReasonDisruptionBudget) }

func finishLocalData(w *world) {
	w.delete(pdbKind, "hold")
	w.awaitDrained()
	w.deleteDrain()
}

func storeKeptLocalData(w *world) { drainLocalData(w, "keepLocalData: true", v1.ReasonLocalData) }

// The annotation exempts a pod only from a drain that began when Sheaf knew it.
func finishKeptLocalData(w *world) {
	w.annotate(podKind, w.awaitPods("web", 1)[0].Name, "cluster-autoscaler.kubernetes.io/safe-to-evict", "true")
	w.delete(pdbKind, "hold")
	w.patch(nodeDrainKind, w.ns, "spec: {expectedDrainTime: 2h}")
	w.awaitBlocker(v1.ReasonLocalData)
	w.assertPodsKept("web", 1)

	w.patch(nodeDrainKind, w.ns, "spec: {keepLocalData: null}")
	w.awaitDrained()
	w.deleteDrain()
}

func (w *world) awaitBlocker(reason v1.Reason) {
	w.t.Helper()
	generation := w.get(nodeDrainKind, w.ns).GetGeneration()
	w.awaitDrain(func(c *assert.CollectT, s v1.NodeDrainStatus) {
		require.Equal(c, generation, s.ObservedGeneration)
		require.Len(c, s.Nodes, 1)
		require.Len(c, s.Nodes[0].Blockers, 1)
		assert.Equal(c, reason, s.Nodes[0].Blockers[0].Reason, s.Nodes[0].Blockers[0].Message)
	})
}

func (w *world) awaitDrained() {
	w.t.Helper()
	w.awaitDrain(func(c *assert.CollectT, s v1.NodeDrainStatus) {
		assert.True(c, meta.IsStatusConditionTrue(s.Conditions, v1.ConditionReady), "%v", s.Conditions)
	})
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
