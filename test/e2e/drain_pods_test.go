package e2e

import (
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"sheaf.dev/sheaf/internal/testcluster"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	. "sheaf.dev/sheaf/test/kit"
)

var podCases = []drainCase{
	{"leaves DaemonSet pods, mirror pods and ignored namespaces, and evicts a finished pod", leavesWhatMayStay},
	{"evicts a StatefulSet's pod once, though its name returns", statefulPodReturns},
	{"names a pod that tolerates the cordon, and does not evict it in a loop", toleratingPodReturns},
	{"goes through when every replica crash-loops", crashLoopsDoNotBlock},
	{"names both budgets of a pod that is under two", twoBudgetsBlock},
	{"watches only the pods of the nodes that it drains", watchesOnlyItsNodes},
}

func leavesWhatMayStay(t *testing.T, p *pool) {
	p.Apply(app{kind: "DaemonSet", name: "agent"}.manifest())
	p.awaitRunning("agent", 1)
	p.barePod("mirror", 0, "annotations: {kubernetes.io/config.mirror: hash}")
	p.Apply(`{apiVersion: v1, kind: Pod, metadata: {name: finished, labels: {` + Fate(testcluster.PodFail) + `}}, spec: {nodeName: ` + p.nodes[0] + `, ` + PodSpec + `}}`)
	p.AwaitField("Pod/finished", ".status.phase", "Failed")
	ignored := &pool{world: newWorldOn(t, p.cluster), nodes: p.nodes, auditedAs: p.auditedAs}
	ignored.barePod("bare", 0)

	p.drainFirst(`ignoredNamespacePatterns: ["^`+ignored.NS+`$"]`, "force: {after: 1ms, budgetedAfter: 1ms}")
	p.awaitDrained()
	assert.False(t, p.Exists("Pod/finished"))
	assert.Equal(t, []string{"finished"}, append(p.evictions(), p.podWrites("")...).Succeeded().Names())
	assert.Empty(t, append(ignored.evictions(), ignored.podWrites("")...))
}

func statefulPodReturns(t *testing.T, p *pool) {
	p.deploy("", app{kind: "StatefulSet", name: "store", replicas: 2, spec: "serviceName: store"})
	watcher := p.watchOutages()
	p.addNodes(1)
	p.drainFirst()
	p.awaitDrained()
	for _, pod := range p.awaitRunning("store", 2) {
		assert.Equal(t, p.nodes[1], pod.Spec.NodeName)
	}
	assert.ElementsMatch(t, []string{"store-0", "store-1"}, p.evictions().Succeeded().Names())
	assert.Empty(t, watcher.take())
}

func toleratingPodReturns(t *testing.T, p *pool) {
	clinging := lone("clinging")
	clinging.podExtra = "tolerations: [{operator: Exists}]"
	p.Apply(clinging.manifest())
	first := p.awaitRunning("clinging", 1)[0]
	p.drainFirst("expectedDrainTime: 3s")
	p.awaitNodes(v1.NodeFailed)
	p.awaitBlocker("clinging", v1.ReasonToleratesCordon)
	assert.Equal(t, []string{first.Name}, p.evictions().Names())
}

func crashLoopsDoNotBlock(t *testing.T, p *pool) {
	p.Bundle("app", app{kind: "Deployment", name: "web", replicas: 3, labels: Fate(testcluster.PodCrashLoop)}.resource())
	p.awaitRunning("web", 3)
	p.AwaitField("PodDisruptionBudget/web-pdb", ".status.expectedPods", "3")
	p.drainFirst()
	if p.EvictionPolicy("AlwaysAllow") == "" {
		p.awaitBlocker("web", v1.ReasonDisruptionBudget, "web-pdb")
		return
	}
	p.awaitDrained()
	assert.Empty(t, p.scalings())
	assert.Empty(t, p.podWrites(""))
}

func twoBudgetsBlock(_ *testing.T, p *pool) {
	p.Apply(lone("web").manifest())
	p.awaitRunning("web", 1)
	p.ForeignBudget("one", "maxUnavailable: 1, selector: {matchLabels: {app: web}}")
	p.ForeignBudget("two", "maxUnavailable: 1, selector: {matchLabels: {app: web}}")
	p.drainFirst()
	p.awaitBlocker("web", v1.ReasonDisruptionBudget, "one and two")
	p.Remove("PodDisruptionBudget/two")
	p.awaitDrained()
}

func watchesOnlyItsNodes(t *testing.T, p *pool) {
	p.addNodes(1)
	p.drain("nodeSelector: {matchLabels: {pool: $NS}}")
	p.awaitNodes(v1.NodeDrained, v1.NodePending)
	p.Eventually(func(c *assert.CollectT) {
		var watched []string
		for _, r := range p.audited(func(r testcluster.Request) bool { return r.Namespace == "" }).On("pods").Only("list", "watch") {
			uri, err := url.Parse(r.URI)
			require.NoError(c, err)
			node, confined := strings.CutPrefix(uri.Query().Get("fieldSelector"), "spec.nodeName=")
			require.True(c, confined, r.URI)
			if r.Verb == "watch" {
				watched = append(watched, node)
			}
		}
		assert.Contains(c, watched, p.nodes[0])
		assert.NotContains(c, watched, p.nodes[1])
	})
	assert.False(t, p.cordoned(1))
}
