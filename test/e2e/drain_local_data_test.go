package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	. "sheaf.dev/sheaf/test/kit"
)

const safeToEvict = "cluster-autoscaler.kubernetes.io/safe-to-evict"

var localDataCases = []drainCase{
	{"keeps emptyDir data by default, unless the pod is safe to evict", keepsLocalData},
	{"deletes emptyDir data if the command says so", commandDeletesLocalData},
}

// runWithLocalData runs a pod that has the emptyDir volumes cache and work, and returns its id.
func (p *pool) runWithLocalData(name string) string {
	p.T.Helper()
	a := lone(name)
	a.podExtra = "volumes: [{name: cache, emptyDir: {}}, {name: work, emptyDir: {}}]"
	p.run(a)
	return "Pod/" + p.podsOf(p.T, name)[0].Name
}

func keepsLocalData(t *testing.T, p *pool) {
	whole, listed := p.runWithLocalData("whole"), p.runWithLocalData("listed")
	AssertSays(t, p.Sheaf(1, "drain", p.nodes[0], "--dry-run").Stdout, "2 would block", "LocalData", "--delete-emptydir-data")
	p.drainFirst("force: {after: 1ms}")
	p.awaitBlocker("whole", v1.ReasonLocalData, "cache, work", safeToEvict, "keepLocalData: false")
	p.Annotate(listed, safeToEvict+"-local-volumes", "cache")
	p.awaitBlocker("listed", v1.ReasonLocalData, "volume work")
	assert.Empty(t, p.evictions())
	assert.Empty(t, p.podWrites(""))

	p.Annotate(whole, safeToEvict, "true")
	p.AwaitGone(whole)
	assert.True(t, p.Exists(listed))
	p.Annotate(listed, safeToEvict+"-local-volumes", "cache,work")
	p.awaitDrained()
}

func commandDeletesLocalData(t *testing.T, p *pool) {
	pod := p.runWithLocalData("scratch")
	AssertSays(t, p.Sheaf(1, "drain", p.nodes[0], "--keep-local-data", "--delete-emptydir-data").Stderr, "contradict")
	p.Sheaf(0, "drain", p.nodes[0], "--dry-run", "--keep-local-data=false")
	p.Sheaf(0, "drain", p.nodes[0], "--name", p.NS, "--delete-emptydir-data")
	assert.False(t, p.Exists(pod))
}

func begunDrainKeepsItsDefault(t *testing.T, p *pool) {
	first := p.start(drainFlags...)
	pod := p.runWithLocalData("scratch")
	p.drainFirst()
	p.awaitBlocker("scratch", v1.ReasonLocalData)
	first.kill()

	second := p.start(drainFlags...)
	p.drainFirst("expectedDrainTime: 9m")
	s := p.awaitBlocker("scratch", v1.ReasonLocalData)
	second.kill()

	// This is the status of a drain that an earlier release began.
	require.True(t, s.KeepsLocalDataByDefault)
	p.Patch(p.drainID(), "status: {keepsLocalDataByDefault: null}", "status")
	p.start(drainFlags...)
	assert.False(t, p.awaitDrained().KeepsLocalDataByDefault)
	assert.False(t, p.Exists(pod))
	p.cancelDrain()
}
