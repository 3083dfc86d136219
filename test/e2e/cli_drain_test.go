package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apiserver/pkg/authentication/user"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	. "sheaf.dev/sheaf/test/kit"
)

var commandCases = []drainCase{
	{"is previewed by the command's dry run, which names each pod that would block", dryRunNamesBlockers},
	{"is followed by the command, node by node", commandFollowsADrain},
}

func dryRunNamesBlockers(t *testing.T, p *pool) {
	p.deploy("", lone("web"))
	AssertSays(t, p.Sheaf(0, "drain", p.nodes[0], "--dry-run").Stdout, "1 pod to move, 0 would block", "would get a replacement", "web: protected")

	p.barePod("bare", 0)
	p.Apply(lone("guarded").manifest())
	guarded := p.awaitRunning("guarded", 1)[0].Name
	p.ForeignBudget("guard", "minAvailable: 1, selector: {matchLabels: {app: guarded}}")
	kubeconfig, _, err := p.User("planner-"+p.NS, user.SystemPrivilegedGroup)
	require.NoError(t, err)
	r := p.TrySheaf(kubeconfig, "", "drain", "-l", "pool="+p.NS, "--dry-run")
	assert.Equal(t, 1, r.Code, r.Stderr)
	AssertSays(t, r.Stdout, p.nodes[0]+": 3 pods to move, 2 would block", p.NS+"/bare: NoController", guarded+": DisruptionBudget: PodDisruptionBudget guard")

	asked, err := p.RequestsOf("planner-" + p.NS)
	require.NoError(t, err)
	assert.NotEmpty(t, asked)
	for _, write := range Requests(asked).Writes() {
		assert.Contains(t, write.URI, "dryRun=All")
	}

	AssertSays(t, p.Sheaf(1, "drain", p.nodes[0], "--name", p.NS, "--expected-drain-time", "2s").Stdout, p.nodes[0]+"  Failed", p.NS+"/bare: NoController")
}

func commandFollowsADrain(t *testing.T, p *pool) {
	p.barePod("bare", 0)
	p.addNodes(1)
	command := p.spawn("sheaf", "drain", p.nodes[0], p.nodes[1], "--name", p.NS, "--kubeconfig", p.Kubeconfig)
	p.Eventually(func(c *assert.CollectT) {
		AssertSays(c, command.log(), p.nodes[0]+"  Draining, 1 pod to go", p.nodes[1]+"  "+string(v1.NodePending), p.NS+"/bare: NoController")
	})
	p.Remove("Pod/bare")
	assert.Zero(t, command.wait())
	AssertSays(t, command.log(), p.nodes[0]+"  Drained", p.nodes[1]+"  Drained", "kubectl delete nodedrain "+p.NS)
	assert.True(t, p.cordoned(0) && p.cordoned(1))
}
