package e2e

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"sheaf.dev/sheaf/internal/testcluster"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	. "sheaf.dev/sheaf/test/kit"
)

// These cases start and end controllers, so they take turns on one cluster.
func TestTheDrainController(t *testing.T) {
	t.Parallel()
	private := privateCluster(t)
	for _, c := range []drainCase{
		{"is off without its flag", offWithoutTheFlag},
		{"keeps a node's clock over a crash", clockSurvivesACrash},
		{"goes on with the default of keepLocalData that a drain began with", begunDrainKeepsItsDefault},
		{"hands a drain to the standby", standbyGoesOn},
		{"says that the pods cannot be listed", namesPodsThatCannotBeListed},
		{"sends few requests while 100 pods are blocked", blockedPodsCostLittle},
	} {
		t.Run(c.name, func(t *testing.T) {
			p := newPool(t, private)
			p.grantDrain()
			p.addNodes(1)
			c.run(t, p)
		})
	}
}

func offWithoutTheFlag(t *testing.T, p *pool) {
	off := p.start()
	p.barrier()
	assert.False(t, p.Exists("CustomResourceDefinition/nodedrains.sheaf.dev"))
	off.stop()

	p.start(drainFlags...).stop()
	p.drainFirst()
	concerning := func() Requests {
		return p.audited(func(testcluster.Request) bool { return true }).On("nodes", "nodedrains").Only("get", "list", "patch", "update")
	}
	before := concerning()
	p.start()
	p.barrier()
	assert.Equal(t, "-1", p.Field(p.drainID(), ".status.observedGeneration"))
	assert.False(t, p.cordoned(0))
	assert.Equal(t, before, concerning())
	p.Remove(p.drainID())
}

func clockSurvivesACrash(t *testing.T, p *pool) {
	first := p.start(drainFlags...)
	p.barePod("bare", 0)
	p.drainFirst("force: {after: 1h}")
	p.awaitBlocker("bare", v1.ReasonNoController)
	first.kill()

	// As if it were down for two hours. A clock that began again would wait for a third.
	s := ReadInto[v1.NodeDrain](t, p, p.drainID()).Status
	started := metav1.NewTime(s.Nodes[0].StartedAt.Add(-2 * time.Hour))
	s.Nodes[0].StartedAt = &started
	p.Report(p.drainID(), Inline(s))
	require.True(t, p.Exists("Pod/bare"))

	p.start(drainFlags...)
	assert.True(t, started.Equal(p.awaitDrained().Nodes[0].StartedAt))
	assert.False(t, p.Exists("Pod/bare"))
	p.cancelDrain()
	assert.False(t, p.cordoned(0))
}

func standbyGoesOn(t *testing.T, p *pool) {
	flags := append([]string{"--leader-elect"}, drainFlags...)
	leader := p.start(flags...)
	p.deploy("", lone("web"))
	p.controller = p.start(flags...)
	watcher := p.watchOutages()
	p.drainFirst()
	started := p.awaitSurge().Nodes[0].StartedAt

	leader.stop() // As its own eviction would.
	p.addNodes(1)
	assert.Equal(t, started, p.awaitDrained().Nodes[0].StartedAt)
	p.awaitCounts(map[string]int32{"web": 1})
	assert.Empty(t, watcher.take())

	// The standby has counted this drain alone.
	assert.Equal(t, 1, p.controller.metric(t, "sheaf_drain_actions_total", series{"strategy": "Evict", "result": "success"}))
	awaitGauge := func(drained, all int) {
		p.Eventually(func(c *assert.CollectT) {
			assert.Equal(c, drained, p.controller.metric(c, "sheaf_drain_nodes", series{"state": "Drained"}))
			assert.Equal(c, all, p.controller.metric(c, "sheaf_drain_nodes", nil))
		})
	}
	awaitGauge(1, 1)
	p.cancelDrain()
	awaitGauge(0, 0)
}
