package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apiserver/pkg/authentication/user"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

var commandCases = []drainCase{
	{"is previewed by the command's dry run, which names each pod that would block", dryRunNamesBlockers},
	{"is followed by the command, node by node", commandFollowsADrain},
}

func dryRunNamesBlockers(t *testing.T, p *pool) {
	p.deploy("", lone("web"))
	assertSays(t, p.sheaf(0, "drain", p.nodes[0], "--dry-run").stdout, "1 pod to move, 0 would block", "extra replica")

	p.barePod("bare", 0)
	p.apply(lone("guarded").manifest())
	guarded := p.awaitRunning("guarded", 1)[0].Name
	p.foreignBudget("guard", "minAvailable: 1, selector: {matchLabels: {app: guarded}}")
	kubeconfig, _, err := p.User("planner-"+p.ns, user.SystemPrivilegedGroup)
	require.NoError(t, err)
	r := p.trySheaf(kubeconfig, "", "drain", "-l", "pool="+p.ns, "--dry-run")
	assert.Equal(t, 1, r.code, r.stderr)
	assertSays(t, r.stdout, p.nodes[0]+": 3 pods to move, 2 would block", p.ns+"/bare: NoController", guarded+": DisruptionBudget: PodDisruptionBudget guard")

	asked, err := p.Requests("planner-" + p.ns)
	require.NoError(t, err)
	assert.NotEmpty(t, asked)
	assert.Empty(t, requests(asked).writes())

	assertSays(t, p.sheaf(1, "drain", p.nodes[0], "--name", p.ns, "--expected-drain-time", "2s").stdout, p.nodes[0]+"  Failed", p.ns+"/bare: NoController")
}

func commandFollowsADrain(t *testing.T, p *pool) {
	p.barePod("bare", 0)
	p.addNodes(1)
	command := p.spawn("sheaf", "drain", p.nodes[0], p.nodes[1], "--name", p.ns, "--kubeconfig", p.Kubeconfig)
	p.eventually(func(c *assert.CollectT) {
		assertSays(c, command.log(), p.nodes[0]+"  Draining, 1 pod to go", p.nodes[1]+"  "+string(v1.NodePending), p.ns+"/bare: NoController")
	})
	p.remove("Pod/bare")
	assert.Zero(t, command.wait())
	assertSays(t, command.log(), p.nodes[0]+"  Drained", p.nodes[1]+"  Drained", "kubectl delete nodedrain "+p.ns)
	assert.True(t, p.cordoned(0) && p.cordoned(1))
}
