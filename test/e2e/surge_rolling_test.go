package e2e

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"sheaf.dev/sheaf/internal/testcluster"
	. "sheaf.dev/sheaf/test/kit"
)

// webhookCalls tells an outage that a slow or failed call has allowed from one that Sheaf has decided on.
func (p *pool) webhookCalls() []string {
	return regexp.MustCompile(`(?m)^apiserver_admission_webhook_(fail_open_count|request_total)\{.*`).FindAllString(p.kubectl("get", "--raw", "/metrics"), -1)
}

// It runs alone: a webhook that other tests starve times out, and then lets evictions through.
func TestKubectlDrainsManyNodesUnderDeployments(t *testing.T) {
	p := newPool(t, privateCluster(t))
	p.large = true
	p.grantDrain()
	leader := p.startSurge("--leader-elect")
	nodes := Size(3, 10)
	p.addNodes(nodes)
	paused := p.startSlowly()
	declared := map[string]int32{}
	for i := range 3 * nodes {
		a := app{kind: "Deployment", name: fmt.Sprintf("app-%d", i), replicas: 1 + i%3, labels: Fate(testcluster.PodPending)}
		declared[a.name] = int32(a.replicas)
		switch i % 5 {
		case 0:
			a.annotations = optIn
			p.Apply(a.manifest())
		case 1:
			p.BundleWith(a.name, "disruptionBudget: {minAvailable: 1}", a.resource())
		case 2:
			p.autoscale(a.name)
			fallthrough
		default:
			p.Bundle(a.name, a.resource())
		}
	}
	p.awaitSettled(declared)
	watcher := p.watchOutages()
	writes := func() Requests {
		return p.audited(func(testcluster.Request) bool { return true }).On("deployments").Writes()
	}
	created := len(writes())

	// during runs while a node is drained, and no replacement starts before it returns.
	round := func(name string, during func(node int)) {
		before, moved := watcher.pods(), 0
		for node, nodeName := range p.nodes {
			paused.Store(true)
			drained := make(chan error)
			go func() {
				out, err := p.tryTool(p.cluster.Kubectl, "", nil, "drain", nodeName, "--timeout=3m")
				// kubectl does not print "evicted" for a pod that is gone by its next try.
				moved += len(sets.New(regexp.MustCompile(`(?m)^evicting pod \S+`).FindAllString(out, -1)...))
				drained <- err
			}()
			during(node)
			paused.Store(false)
			require.NoError(t, <-drained)
			p.setCordon(node, false)
			p.awaitSettled(declared)
		}
		assert.Empty(t, watcher.take(), "%s; the server's calls of the webhooks: %s", name, p.webhookCalls())
		assert.Equal(t, moved, watcher.pods()-before, "%s: one pod starts for each that moves", name)
		t.Logf("%s: %d pods moved, and %d started", name, moved, watcher.pods()-before)
	}
	round("kubectl drain", func(int) {})

	kills := 0
	standby := p.startSurge("--leader-elect")
	killLeader := func(node int) {
		lonePods, err := p.Client.CoreV1().Pods(p.NS).List(p.Ctx, metav1.ListOptions{FieldSelector: "spec.nodeName=" + p.nodes[node]})
		require.NoError(t, err)
		if kills == 2 || !slices.ContainsFunc(lonePods.Items, func(pod corev1.Pod) bool { return declared[pod.Labels["app"]] == 1 }) {
			return
		}
		p.Eventually(func(c *assert.CollectT) { assert.NotEmpty(c, p.moves(c)) })
		leader.kill()
		kills++
		// The Lease outlasts the leader, and only then may another standby start.
		holder := p.Field("Lease/sheaf", ".spec.holderIdentity")
		p.Eventually(func(c *assert.CollectT) { assert.NotEqual(c, holder, p.Field("Lease/sheaf", ".spec.holderIdentity")) })
		leader, standby = standby, p.startSurge("--leader-elect")
	}
	// A round meets at least one node with a lone pod.
	for range 2 {
		if kills < 2 {
			round("kubectl drain, with the leader killed", killLeader)
		}
	}
	assert.Equal(t, 2, kills)
	assert.Len(t, writes(), created)

	// With Sheaf stopped, the registrations of the killed replicas remain, and hold up nothing.
	leader.stop()
	standby.stop()
	assert.Len(t, strings.Fields(p.kubectl("get", "validatingwebhookconfigurations", "-o", "name")), kills)
	assert.NoError(t, p.evict(p.podsOf(t, "app-0")[0].Name))
}
