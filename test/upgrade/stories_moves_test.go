//go:build upgrade

package upgrade

import (
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// Each story has one node, which is cordoned, so the replacement stays Pending until finish adds another.
var moveStories = []story{
	{name: "evicted", since: release2, store: storeEviction, finish: finishEviction},
	{name: "drain-moves", since: release2, store: storeDrainMove, finish: finishDrainMove},
}

func storeEviction(w *world) {
	w.declare("", web(1).resource())
	w.awaitReady()
	w.awaitField(pdbKind, "web-pdb", "status.currentHealthy", "1")
	w.patch(nodeKind, w.node(1), "spec: {unschedulable: true}")
	w.assertEvictionDelayed(w.awaitPods("web", 1)[0].Name)
	w.awaitMove()
}

func finishEviction(w *world) {
	w.assertEvictionDelayed(w.awaitMove())
	w.finishMove()
}

// The finished Job's pod is evicted at once, which makes the release count an eviction.
func storeDrainMove(w *world) {
	w.declare("", web(1).resource(), job{}.resource())
	w.awaitReady()
	w.awaitField(pdbKind, "web-pdb", "status.currentHealthy", "1")
	w.apply(`{apiVersion: sheaf.dev/v1, kind: NodeDrain, metadata: {name: $NS}, spec: {nodeNames: [` + w.node(1) + `], expectedDrainTime: 1h}}`)
	w.awaitPods("migrate", 0)
	w.awaitMove()
}

func finishDrainMove(w *world) {
	w.finishMove()
	w.awaitDrained()
	w.assertKept(jobKind, "migrate")
	w.deleteDrain()
}

func (w *world) assertEvictionDelayed(pod string) {
	w.t.Helper()
	eviction := &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Namespace: w.ns, Name: pod}}
	err := kubernetes.NewForConfigOrDie(w.cluster.config).PolicyV1().Evictions(w.ns).Evict(w.t.Context(), eviction)
	require.True(w.t, apierrors.IsTooManyRequests(err), "%v", err)
}

// awaitMove waits until the pod of web has a replacement, and returns the pod's name, which is also its move's.
func (w *world) awaitMove() (name string) {
	w.t.Helper()
	eventually(w.t, func(c *assert.CollectT) {
		pods := w.pods(c, "web")
		require.Equal(c, 2, len(pods), "the pods of web")
		for _, pod := range pods {
			if pod.Spec.NodeName == w.node(1) {
				name = pod.Name
			}
		}
	})
	w.awaitField(v1.PodMoveKind, name, "status.phase", string(v1.MoveReplacing))
	return name
}

// finishMove gives the replacement a node, and checks that it is the one that the release started.
func (w *world) finishMove() {
	w.t.Helper()
	name := w.awaitMove()
	w.assertKept(v1.PodMoveKind, name)
	w.addNode(2)
	w.awaitGone(v1.PodMoveKind, name)
	w.assertPodsKept("web", 1)
	assert.Equal(w.t, w.node(2), w.awaitPods("web", 1)[0].Spec.NodeName)
	w.awaitReady()
}
