package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"sheaf.dev/sheaf/internal/testcluster"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	. "sheaf.dev/sheaf/test/kit"
)

var nodeCases = []drainCase{
	{"keeps to maxConcurrent and maxUnavailable", keepsToItsLimits},
	{"uncordons only the nodes that it cordoned", uncordonsOnlyItsOwn},
	{"cancels a node that someone uncordons, and goes on to the next", uncordonCancelsANode},
	{"is refused before any node is touched", refusesBadSpecs},
}

func keepsToItsLimits(t *testing.T, p *pool) {
	p.addNodes(4)
	p.barePod("a", 0)
	p.barePod("b", 1)
	p.barePod("c", 2)
	p.drain("nodeNames: "+Inline(p.nodes), "maxConcurrent: 2", "maxUnavailable: 3")
	p.awaitBlocker("a", v1.ReasonNoController)
	p.awaitNodes(v1.NodeDraining, v1.NodeDraining, v1.NodePending, v1.NodePending, v1.NodePending)
	assert.False(t, p.cordoned(2))

	p.Remove("Pod/a")
	p.awaitNodes(v1.NodeDrained, v1.NodeDraining, v1.NodeDraining, v1.NodePending, v1.NodePending)
	p.Remove("Pod/b")
	p.Remove("Pod/c")
	p.awaitNodes(v1.NodeDrained, v1.NodeDrained, v1.NodeDrained, v1.NodePending, v1.NodePending)
	assert.False(t, p.cordoned(3))

	p.setCordon(0, false)
	p.awaitNodes(v1.NodeCompleted, v1.NodeDrained, v1.NodeDrained, v1.NodeDrained, v1.NodePending)
	p.Remove("Node/" + p.nodes[1])
	p.awaitNodes(v1.NodeCompleted, v1.NodeCompleted, v1.NodeDrained, v1.NodeDrained, v1.NodeDrained)
	assert.Equal(t, "5/5", p.awaitDrained().Drained)
}

func uncordonsOnlyItsOwn(t *testing.T, p *pool) {
	p.addNodes(1)
	p.setCordon(0, true)
	p.drain("nodeNames: " + Inline(p.nodes))
	p.awaitDrained()
	assert.True(t, p.cordoned(1))

	p.cancelDrain()
	assert.True(t, p.cordoned(0))
	assert.False(t, p.cordoned(1))
	for _, node := range p.nodes {
		assert.NotContains(t, p.Field("Node/"+node, ".metadata.annotations"), "sheaf.dev")
	}
}

func uncordonCancelsANode(t *testing.T, p *pool) {
	p.addNodes(1)
	p.barePod("bare", 0)
	p.drain("nodeNames: " + Inline(p.nodes))
	p.awaitBlocker("bare", v1.ReasonNoController)
	p.setCordon(0, false)
	p.awaitNodes(v1.NodeCancelled, v1.NodeDrained)
	p.awaitCondition(v1.ConditionStalled, v1.ReasonCancelled, p.nodes[0])
	p.awaitEvent(p.drainID(), "Cancelled")
	assert.False(t, p.cordoned(0))

	p.setCordon(0, true)
	p.cancelDrain()
	assert.True(t, p.cordoned(0), "this cordon is not the drain's")
}

func refusesBadSpecs(t *testing.T, p *pool) {
	named := "nodeNames: " + Inline(p.nodes)
	for _, bad := range []struct {
		spec   string
		reason v1.Reason
		says   string
	}{
		{named + `, ignoredNamespacePatterns: ["("]`, v1.ReasonInvalid, "ignoredNamespacePatterns"},
		{"nodeSelector: {}", v1.ReasonInvalid, "empty selector"},
		{"nodeSelector: {matchExpressions: [{key: pool, operator: Near}]}", v1.ReasonInvalid, "nodeSelector"},
		{named + ", nodeSelector: {matchLabels: {pool: $NS}}", v1.ReasonInvalid, "not both"},
		{named + ", expectedDrainTime: 0s", v1.ReasonInvalid, "expectedDrainTime"},
		{named + ", force: {after: -1m}", v1.ReasonInvalid, "force.after"},
		{named + ", force: {budgetedAfter: 0m}", v1.ReasonInvalid, "force.budgetedAfter"},
		{named + ", maxConcurrent: 0", v1.ReasonInvalid, "maxConcurrent"},
		{"nodeSelector: {matchLabels: {pool: none}}", v1.ReasonNodeNotFound, "pool=none"},
	} {
		// The schema refuses what it can, which is less on old servers.
		if _, err := p.TryApply(Tester, p.Parse(drainManifest(p.NS, bad.spec))); err != nil {
			assert.True(t, apierrors.IsInvalid(err), "%v", err)
			assert.ErrorContains(t, err, bad.says)
		} else {
			p.awaitCondition(v1.ConditionStalled, bad.reason, bad.says)
			p.cancelDrain()
		}
	}
	p.drain("nodeNames: [" + p.nodes[0] + ", misspelt]")
	p.awaitCondition(v1.ConditionStalled, v1.ReasonNodeNotFound, "misspelt")
	assert.Empty(t, p.audited(func(r testcluster.Request) bool { return r.Name == p.nodes[0] }).Writes())

	p.drainFirst()
	p.awaitDrained()
	if p.Since(25) {
		_, err := p.TryApply(Tester, p.Parse(drainManifest(p.NS, "nodeNames: [other]")))
		assert.ErrorContains(t, err, "the nodes cannot change")
	}
}
