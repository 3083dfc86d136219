package e2e

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	. "sheaf.dev/sheaf/test/kit"
)

// A pool has one node at first, so an extra replica stays Pending until a case adds another.
var surgeCases = []drainCase{
	{"replaces a lone pod first, and leaves the count", surgesALonePod},
	{"surges past a budget that takes every replica", surgesPastATightBudget},
	{"names a budget that no surge would loosen, as its dry run does", namesAWedgedBudget},
	{"never evicts a pod whose only peer is about to be scaled away", waitsForAScaleDown},
	{"never surges a Deployment that could not bear it", neverSurgesTheUnfit},
	{"never surges a Deployment with maxSurge 0, as its dry run says", respectsMaxSurge},
	{"evicts a lone pod if surge is false", evictsWithoutSurge},
	{"gives up a surge that does not help, and keeps the pod", givesUpASurge},
	{"gives the pod back when it is deleted during a surge", cancelsASurge},
	{"gives the pod back when the node is uncordoned during a surge", uncordonEndsASurge},
	{"leaves the count that someone set during a surge", surgeIsOvertaken},
	{"shares one surge with another drain of the node", twoDrainsSurgeOnce},
	{"moves an autoscaled Deployment and one that has opted in", movesAutoscaledAndOptedIn},
	{"keeps the new pod when the node is deleted during a surge", nodeIsDeletedInASurge},
	{"names a quota that blocks a surge, and tries again", quotaBlocksASurge},
}

func TestADrainWhoseWatchOfMovesLagsMakesOneMove(t *testing.T) {
	t.Parallel()
	p := newPool(t, privateCluster(t))
	p.grantDrain()
	p.addNodes(1)
	network := p.proxy()
	p.start(drainFlags...)
	// Neither pod can leave without a move.
	p.deploy("disruptionBudget: {minAvailable: 2}", app{kind: "Deployment", name: "web", replicas: 2})
	release := network.stall("watch", "podmoves")
	p.drainFirst()
	p.Eventually(func(c *assert.CollectT) {
		assert.NotEmpty(c, p.moves(c))
		assert.Positive(c, network.waiting.Load(), "events that are held back")
	})

	// A new spec causes a pass, whose cache has no move.
	p.drainFirst("expectedDrainTime: 20m")
	p.awaitBlocker("web", v1.ReasonSurging)
	assert.Len(t, p.moves(t), 1)

	release()
	p.addNodes(1)
	p.awaitDrained()
}

func surgesALonePod(t *testing.T, p *pool) {
	p.deploy("", lone("web"))
	watcher := p.watchOutages()
	p.drainFirst()
	surge := p.awaitSurge().Surges[0]
	assert.Equal(t, []int32{1, 2}, []int32{surge.From, surge.To})
	p.awaitBlocker("web", v1.ReasonSurging, "cannot be scheduled")
	assert.Equal(t, "1", p.webReplicas())
	assert.Empty(t, p.evictions())

	p.addNodes(1)
	assert.Empty(t, p.awaitDrained().Surges)
	p.awaitCounts(map[string]int32{"web": 1})
	assert.Equal(t, p.nodes[1], p.awaitRunning("web", 1)[0].Spec.NodeName)
	assert.Empty(t, watcher.take())
	p.AwaitReady("app")
	for _, reason := range []string{"Draining", "Surging", "Drained"} {
		p.awaitEvent(p.drainID(), reason)
	}
	assert.Regexp(t, `NAME +READY +DRAINED +REASON +AGE\n\S+ +True +1/1 +Drained`, p.kubectl("get", p.drainID()))
}

func surgesPastATightBudget(t *testing.T, p *pool) {
	p.deploy("disruptionBudget: {minAvailable: 2}", app{kind: "Deployment", name: "web", replicas: 2})
	p.drainFirst()
	assert.EqualValues(t, 3, p.awaitSurge().Surges[0].To)
	p.addNodes(1)
	p.awaitDrained()
	p.awaitCounts(map[string]int32{"web": 2})
	assert.Empty(t, p.podWrites("").Only("delete"))
}

func namesAWedgedBudget(t *testing.T, p *pool) {
	web := app{kind: "Deployment", name: "web", replicas: 2}
	p.deploy("disruptionBudget: {maxUnavailable: 0}", web)
	p.addNodes(1)
	AssertSays(t, p.Sheaf(1, "drain", p.nodes[0], "--dry-run").Stdout, "2 would block", "even with an extra replica")
	p.drainFirst()
	p.awaitBlocker("web", v1.ReasonDisruptionBudget, "web-pdb", "even with an extra replica")

	p.Bundle("app", web.resource())
	p.awaitDrained()
	assert.Empty(t, p.scalings())
}

func waitsForAScaleDown(t *testing.T, p *pool) {
	p.deploy("disruptionBudget: {disabled: true}", app{kind: "Deployment", name: "web", replicas: 2})
	// The ReplicaSet cannot delete, so the moment after a scale-down lasts.
	p.refusePodWritesOf("system:kube-controller-manager")
	p.Patch("Deployment/web", "spec: {replicas: 1}", "scale")

	p.drainFirst()
	p.awaitDrain(func(c *assert.CollectT, s v1.NodeDrainStatus) {
		assert.True(c, len(s.Nodes) > 0 && len(s.Nodes[0].Blockers) == 2, "both pods wait")
	})
	p.awaitBlocker("web", v1.ReasonOnlyReadyPod)
	assert.Empty(t, p.evictions())
}

func neverSurgesTheUnfit(t *testing.T, p *pool) {
	recreated, mounting := lone("recreated"), lone("mounting")
	recreated.spec = "strategy: {type: Recreate}"
	mounting.podExtra = "volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]"
	p.Apply(`{apiVersion: v1, kind: PersistentVolume, metadata: {name: $NS}, spec: {accessModes: [ReadWriteOnce],
  capacity: {storage: 1Gi}, csi: {driver: example.invalid, volumeHandle: data}, claimRef: {namespace: $NS, name: data}}}`)
	p.Apply(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data},
  spec: {accessModes: [ReadWriteOnce], volumeName: $NS, resources: {requests: {storage: 1Gi}}}}`)
	p.deploy("", recreated, mounting, lone("paused"))
	p.Patch("Deployment/paused", "spec: {paused: true}")
	p.Bundle("asleep", lone("suspended").resource())
	p.AwaitReady("asleep")
	p.Patch("Bundle/asleep", "spec: {suspend: true}")
	p.addNodes(1)

	p.drainFirst()
	causes := map[string]string{
		"recreated": "strategy Recreate", "mounting": "ReadWriteOnce claim data", "paused": "is paused",
		"suspended": "suspended Bundle asleep",
	}
	for name, cause := range causes {
		p.awaitBlocker(name, v1.ReasonOnlyReadyPod, cause, v1.AnnotationAllowDowntime)
	}
	assert.Empty(t, p.evictions())

	for name := range causes {
		p.Annotate("Deployment/"+name, v1.AnnotationAllowDowntime, "true")
	}
	p.awaitDrained()
	assert.Empty(t, p.scalings())
	assert.Empty(t, p.podWrites(""))
}

func respectsMaxSurge(t *testing.T, p *pool) {
	careful, pair := lone("careful"), app{kind: "Deployment", name: "pair", replicas: 2, annotations: v1.AnnotationSurge + ": always"}
	careful.spec = "strategy: {rollingUpdate: {maxSurge: 0, maxUnavailable: 1}}"
	pair.spec = careful.spec
	p.deploy("", careful, pair)
	p.addNodes(1)
	watcher := p.watchOutages()
	said := p.Sheaf(1, "drain", p.nodes[0], "--dry-run").Stdout
	AssertSays(t, said, "1 would block", "maxSurge")
	assert.NotContains(t, said, string(v1.ReasonSurging))

	p.drainFirst()
	p.awaitDrain(func(c *assert.CollectT, s v1.NodeDrainStatus) {
		assert.True(c, len(s.Nodes) > 0 && s.Nodes[0].Pods == 1, "the pair has left, one pod at a time")
	})
	p.awaitBlocker("careful", v1.ReasonOnlyReadyPod, "has maxSurge 0", v1.AnnotationAllowDowntime)
	assert.Empty(t, watcher.take())
	p.Annotate("Deployment/careful", v1.AnnotationAllowDowntime, "true")
	p.awaitDrained()
	assert.Empty(t, p.podWrites(""), "a move changes the owners of its pod")
}

func evictsWithoutSurge(t *testing.T, p *pool) {
	p.deploy("", lone("web"))
	watcher := p.watchOutages()
	p.drainFirst("surge: false")
	p.awaitDrained()
	assert.Equal(t, map[string]int{"web": 1}, watcher.take())
	assert.Empty(t, p.scalings())
}

func givesUpASurge(t *testing.T, p *pool) {
	p.deploy("", lone("web"))
	watcher := p.watchOutages()
	// An expired move is tried again after the same time. The drain must see it before that, also on a slow machine.
	p.drainFirst("expectedDrainTime: 15s")
	s := p.awaitBlocker("web", v1.ReasonOnlyReadyPod, "no ready pod from a surge", "cannot be scheduled")
	assert.Equal(t, v1.SurgeExpired, s.Surges[0].State)
	p.awaitNodes(v1.NodeFailed)
	p.awaitEvent(p.drainID(), "SurgeExpired")
	p.awaitCounts(map[string]int32{"web": 1})
	assert.Empty(t, p.scalings())

	// The fix that the blocker names.
	p.addNodes(1)
	p.Patch("Deployment/web", "spec: {replicas: 2}", "scale")
	p.awaitDrained()
	assert.Equal(t, "2", p.webReplicas())
	assert.Empty(t, watcher.take())
}

func cancelsASurge(t *testing.T, p *pool) {
	p.deploy("", lone("web"))
	watcher := p.watchOutages()
	p.drainFirst()
	p.awaitSurge()
	p.cancelDrain()
	assert.Equal(t, "1", p.webReplicas())
	assert.False(t, p.cordoned(0))
	p.awaitCounts(map[string]int32{"web": 1})
	assert.Empty(t, watcher.take())
}

func uncordonEndsASurge(t *testing.T, p *pool) {
	p.deploy("", lone("web"))
	watcher := p.watchOutages()
	p.drainFirst()
	p.awaitSurge()
	p.setCordon(0, false)
	p.awaitCondition(v1.ConditionStalled, v1.ReasonCancelled, p.nodes[0])
	p.awaitCounts(map[string]int32{"web": 1})
	assert.Empty(t, watcher.take())
}

func surgeIsOvertaken(t *testing.T, p *pool) {
	p.deploy("", lone("scaled"), lone("declared"))
	watcher := p.watchOutages()
	p.drainFirst()
	p.AwaitField(p.drainID(), ".status.surges[*].state", "Active Active")

	p.Patch("Deployment/scaled", "spec: {replicas: 3}", "scale")
	// The Bundle now declares the very count of the surge.
	p.Bundle("app", lone("scaled").resource(), app{kind: "Deployment", name: "declared", replicas: 2}.resource())
	p.AwaitField("Deployment/declared", `.metadata.annotations.sheaf\.dev/replicas`, "2")
	p.addNodes(1)
	p.awaitDrained()
	p.awaitCounts(map[string]int32{"scaled": 3, "declared": 2})
	assert.Empty(t, watcher.take())
}

func twoDrainsSurgeOnce(t *testing.T, p *pool) {
	p.deploy("", lone("web"))
	watcher := p.watchOutages()
	p.drainFirst()
	p.awaitSurge()
	p.awaitBlocker("web", v1.ReasonSurging, "cannot be scheduled") // A surge is Active before its pod exists.
	second := "NodeDrain/" + p.NS + "-second"
	p.Apply(drainManifest(p.NS+"-second", "nodeNames: "+Inline(p.nodes)))
	p.AwaitField(second, ".status.nodes[*].blockers[*].reason", "Surging")
	assert.Len(t, p.podsOf(t, "web"), 2)

	p.addNodes(1)
	p.awaitDrained()
	p.AwaitField(second, ".status.drained", "1/1")
	p.awaitCounts(map[string]int32{"web": 1})
	assert.Empty(t, watcher.take())

	p.cancelDrain()
	assert.True(t, p.cordoned(0), "the second still holds it")
	p.Remove(second)
	p.AwaitGone(second)
	assert.False(t, p.cordoned(0))
}

func (p *pool) autoscale(name string) {
	p.Apply(`{apiVersion: ` + p.Kinds["HorizontalPodAutoscaler"].GroupVersion().String() + `, kind: HorizontalPodAutoscaler, metadata: {name: ` + name + `},
  spec: {maxReplicas: 3, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: ` + name + `}}}`)
}

func movesAutoscaledAndOptedIn(t *testing.T, p *pool) {
	opted := lone("opted")
	opted.annotations = optIn
	p.deploy("", lone("autoscaled"))
	p.autoscale("autoscaled")
	p.run(opted)
	watcher := p.watchOutages()
	p.addNodes(1)
	p.drainFirst()
	p.awaitDrained()
	p.awaitSettled(map[string]int32{"autoscaled": 1, "opted": 1})
	assert.Empty(t, watcher.take())
}

func nodeIsDeletedInASurge(_ *testing.T, p *pool) {
	web := lone("web")
	web.spec = "minReadySeconds: 5"
	p.deploy("", web)
	p.addNodes(1)
	p.drainFirst()
	pods := p.awaitRunning("web", 2)
	replacement := pods[slices.IndexFunc(pods, func(pod corev1.Pod) bool { return pod.Spec.NodeName == p.nodes[1] })]
	p.Remove("Node/" + p.nodes[0])
	p.awaitNodes(v1.NodeCompleted)
	p.cancelDrain()
	p.awaitCounts(map[string]int32{"web": 1})
	p.Eventually(func(c *assert.CollectT) {
		serving := slices.DeleteFunc(p.podsOf(c, "web"), func(pod corev1.Pod) bool { return pod.DeletionTimestamp != nil })
		require.Len(c, serving, 1)
		assert.Equal(c, replacement.UID, serving[0].UID)
	})
}

func quotaBlocksASurge(t *testing.T, p *pool) {
	p.deploy("", lone("web"))
	p.Apply(`{apiVersion: v1, kind: ResourceQuota, metadata: {name: one-pod}, spec: {hard: {pods: 1}}}`)
	p.AwaitField("ResourceQuota/one-pod", ".status.used.pods", "1")
	p.AwaitOverQuota(`{apiVersion: v1, kind: Pod, metadata: {name: probe}, spec: {` + PodSpec + `}}`)
	p.addNodes(1)
	p.drainFirst("expectedDrainTime: 4s")
	p.awaitBlocker("web", v1.ReasonOnlyReadyPod, "exceeded quota: one-pod")
	assert.Empty(t, p.evictions())
	p.Remove("ResourceQuota/one-pod")
	p.awaitDrained()
	p.awaitSettled(map[string]int32{"web": 1})
}
