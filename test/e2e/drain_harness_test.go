package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"sheaf.dev/sheaf/internal/testcluster"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	. "sheaf.dev/sheaf/test/kit"
)

// drainFlags have a controller serve NodeDrains, and the Bundles of every world.
var drainFlags = []string{"--enable-drain", "--namespace="}

// pool is a world with nodes of its own, to which it confines its pods. Its
// NodeDrain has the name of its namespace.
type pool struct {
	*world
	nodes []string
	// controller serves the pool, and auditedAs is its user.
	controller *controller
	auditedAs  string
}

// drainCase is a test that needs no controller of its own. Its pool starts with one node.
type drainCase struct {
	name string
	run  func(*testing.T, *pool)
}

func TestADrain(t *testing.T) {
	t.Parallel()
	host := newPool(t, privateCluster(t))
	host.grantDrain()
	host.controller = host.start(drainFlags...)
	runCases(t, host, slices.Concat(forceCases, surgeCases, podCases, nodeCases, commandCases, causeCases, localDataCases))
}

// runCases gives each case a pool of its own, which the host's controller serves.
func runCases(t *testing.T, host *pool, cases []drainCase) {
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			p := newPool(t, host.cluster)
			p.controller, p.controllers, p.auditedAs = host.controller, host.controllers, host.ControllerUser
			p.addNodes(1)
			c.run(t, p)
		})
	}
}

func newPool(t *testing.T, c *cluster) *pool {
	t.Helper()
	p := &pool{world: newWorldOn(t, c)}
	p.auditedAs = p.ControllerUser
	t.Cleanup(func() {
		if d, err := p.Read(p.drainID()); t.Failed() && err == nil {
			t.Logf("The NodeDrain has status %s", Inline(d.Object["status"]))
		}
	})
	return p
}

// grantDrain gives the pool's controllers the chart's drain role.
func (p *pool) grantDrain() {
	p.T.Helper()
	rules, err := os.ReadFile(filepath.Join(RepoRoot, "deploy", "chart", "drain-rules.yaml"))
	require.NoError(p.T, err)
	p.Apply("apiVersion: rbac.authorization.k8s.io/v1\nkind: ClusterRole\nmetadata: {name: drain}\nrules:\n" + string(rules))
	p.Apply(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: "drain:$NS"},
  roleRef: {kind: ClusterRole, name: drain}, subjects: [{kind: User, name: ` + p.ControllerUser + `}]}`)
	p.AwaitAccess(p.ControllerUser, "patch", schema.GroupResource{Resource: "nodes"}, true)
}

// addNodes adds to p.nodes, which stay in order of name.
func (p *pool) addNodes(count int) {
	p.T.Helper()
	first := len(p.nodes)
	for i := range count {
		p.nodes = append(p.nodes, fmt.Sprintf("%s-node-%02d", p.NS, first+i))
	}
	require.NoError(p.T, p.cluster.AddNodes(p.Ctx, p.nodes[first:]...))
	for _, node := range p.nodes[first:] {
		p.Patch("Node/"+node, `metadata: {labels: {pool: $NS}}`)
	}
}

func (p *pool) setCordon(node int, cordoned bool) {
	p.T.Helper()
	p.Patch("Node/"+p.nodes[node], fmt.Sprintf("spec: {unschedulable: %t}", cordoned))
}

func (p *pool) cordoned(node int) bool {
	p.T.Helper()
	return p.Field("Node/"+p.nodes[node], ".spec.unschedulable") == "true"
}

// app describes a workload whose pods have the label app: name. Its other fields are in flow style.
type app struct {
	kind, name                          string
	replicas                            int
	annotations, spec, labels, podExtra string
}

func flow(fields ...string) string {
	return strings.Join(slices.DeleteFunc(fields, func(f string) bool { return f == "" }), ", ")
}

func (a app) manifest() string {
	replicas := fmt.Sprintf("replicas: %d", a.replicas)
	if a.kind == "DaemonSet" {
		replicas = ""
	}
	return fmt.Sprintf(`{apiVersion: apps/v1, kind: %s, metadata: {name: %s, annotations: {%s}}, spec: {%s,
  template: {metadata: {labels: {%s}}, spec: {%s}}}}`,
		a.kind, a.name, a.annotations, flow(replicas, a.spec, "selector: {matchLabels: {app: "+a.name+"}}"), flow("app: "+a.name, a.labels),
		flow("nodeSelector: {pool: $NS}", PodSpec, a.podExtra))
}

func (a app) resource() string { return Resource(a.name, a.manifest()) }

// lone is a Deployment with one replica.
func lone(name string) app { return app{kind: "Deployment", name: name, replicas: 1} }

// deploy puts workloads in the Bundle "app", and waits for them and their budgets.
func (p *pool) deploy(settings string, apps ...app) {
	p.T.Helper()
	var resources []string
	for _, a := range apps {
		resources = append(resources, a.resource())
	}
	p.BundleWith("app", settings, resources...)
	for _, b := range p.AwaitReady("app").DisruptionBudgets {
		if i := slices.IndexFunc(apps, func(a app) bool { return a.name == b.Resource }); b.State == v1.BudgetManaged {
			p.AwaitField("PodDisruptionBudget/"+b.Name, ".status.currentHealthy", fmt.Sprint(apps[i].replicas))
		}
	}
}

// barePod runs a pod with no controller and the label app: name. Its grace period is one second.
func (p *pool) barePod(name string, node int, metadata ...string) {
	p.T.Helper()
	p.Apply(fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {%s}, spec: {nodeName: %s, terminationGracePeriodSeconds: 1, %s}}`,
		flow(append(metadata, "name: "+name, "labels: {app: "+name+"}")...), p.nodes[node], PodSpec))
	p.AwaitField("Pod/"+name, ".status.phase", "Running")
}

// podsOf returns the pods with the label app: name.
func (p *pool) podsOf(t require.TestingT, name string) []corev1.Pod {
	list, err := p.Client.CoreV1().Pods(p.NS).List(p.Ctx, metav1.ListOptions{LabelSelector: "app=" + name})
	require.NoError(t, err)
	return list.Items
}

func (p *pool) awaitRunning(name string, count int) (pods []corev1.Pod) {
	p.T.Helper()
	p.Eventually(func(c *assert.CollectT) {
		pods = p.podsOf(c, name)
		require.Len(c, pods, count)
		for _, pod := range pods {
			assert.Equal(c, corev1.PodRunning, pod.Status.Phase)
		}
	})
	return pods
}

func (p *pool) webReplicas() string {
	p.T.Helper()
	return p.Field("Deployment/web", ".spec.replicas")
}

func (p *pool) drainID() string { return "NodeDrain/" + p.NS }

func drainManifest(name string, spec ...string) string {
	return fmt.Sprintf(`{apiVersion: sheaf.dev/v1, kind: NodeDrain, metadata: {name: %s}, spec: {%s}}`, name, flow(spec...))
}

// drain applies the pool's NodeDrain.
func (p *pool) drain(spec ...string) {
	p.T.Helper()
	p.Apply(drainManifest(p.NS, spec...))
}

// drainFirst is drain for the pool's first node.
func (p *pool) drainFirst(spec ...string) {
	p.T.Helper()
	p.drain(append(spec, "nodeNames: "+Inline(p.nodes[:1]))...)
}

func (p *pool) cancelDrain() {
	p.T.Helper()
	p.Remove(p.drainID())
	p.AwaitGone(p.drainID())
}

// awaitDrain waits for a status that is about the present generation and passes check.
func (p *pool) awaitDrain(check func(*assert.CollectT, v1.NodeDrainStatus)) (s v1.NodeDrainStatus) {
	p.T.Helper()
	p.Eventually(func(c *assert.CollectT) {
		d := ReadInto[v1.NodeDrain](c, p, p.drainID())
		s = d.Status
		require.Equal(c, d.Generation, s.ObservedGeneration, "the observed generation")
		check(c, s)
	})
	return s
}

// awaitNodes waits for the states of all the drain's nodes.
func (p *pool) awaitNodes(want ...v1.NodeState) v1.NodeDrainStatus {
	p.T.Helper()
	return p.awaitDrain(func(c *assert.CollectT, s v1.NodeDrainStatus) {
		var got []v1.NodeState
		for _, n := range s.Nodes {
			got = append(got, n.State)
		}
		assert.Equal(c, want, got)
	})
}

// awaitCondition waits until a condition is true, with Ready's reason and the words in its message.
func (p *pool) awaitCondition(condition string, reason v1.Reason, words ...string) v1.NodeDrainStatus {
	p.T.Helper()
	return p.awaitDrain(func(c *assert.CollectT, s v1.NodeDrainStatus) {
		require.True(c, meta.IsStatusConditionTrue(s.Conditions, condition), "%v", s.Conditions)
		ready := meta.FindStatusCondition(s.Conditions, v1.ConditionReady)
		assert.EqualValues(c, reason, ready.Reason)
		AssertSays(c, ready.Message, words...)
	})
}

func (p *pool) awaitDrained() v1.NodeDrainStatus {
	p.T.Helper()
	return p.awaitCondition(v1.ConditionReady, v1.ReasonDrained)
}

// awaitBlocker waits until the first node is held up by a pod whose name has the prefix.
func (p *pool) awaitBlocker(prefix string, reason v1.Reason, words ...string) v1.NodeDrainStatus {
	p.T.Helper()
	return p.awaitDrain(func(c *assert.CollectT, s v1.NodeDrainStatus) {
		require.NotEmpty(c, s.Nodes)
		blockers := s.Nodes[0].Blockers
		i := slices.IndexFunc(blockers, func(b v1.Blocker) bool { return strings.HasPrefix(b.Pod, prefix) })
		require.GreaterOrEqual(c, i, 0, "no blocker is %s: %v", prefix, blockers)
		assert.Equal(c, reason, blockers[i].Reason)
		AssertSays(c, blockers[i].Message, words...)
	})
}

// awaitSurge waits until the one Deployment has its extra replica.
func (p *pool) awaitSurge() v1.NodeDrainStatus {
	p.T.Helper()
	return p.awaitDrain(func(c *assert.CollectT, s v1.NodeDrainStatus) {
		require.Len(c, s.Surges, 1)
		assert.Equal(c, v1.SurgeActive, s.Surges[0].State)
	})
}

// awaitEvent waits for an event on the pool's NodeDrain, or on "Pod/name".
func (p *pool) awaitEvent(id, reason string) {
	p.T.Helper()
	kindName, name, _ := strings.Cut(id, "/")
	namespace := p.NS
	if id == p.drainID() {
		namespace = metav1.NamespaceDefault
	}
	p.Eventually(func(c *assert.CollectT) {
		list, err := p.Client.CoreV1().Events(namespace).List(p.Ctx, metav1.ListOptions{
			FieldSelector: fmt.Sprintf("involvedObject.kind=%s,involvedObject.name=%s,reason=%s", kindName, name, reason)})
		require.NoError(c, err)
		assert.NotEmpty(c, list.Items, "events %s on %s", reason, id)
	})
}

// audited returns the controller's requests that pass keep.
func (p *pool) audited(keep func(testcluster.Request) bool) Requests {
	all, err := p.RequestsOf(p.auditedAs)
	assert.NoError(p.T, err)
	return slices.DeleteFunc(all, func(r testcluster.Request) bool { return !keep(r) })
}

// podWrites returns the controller's writes to the pool's pods, or to a subresource of them.
func (p *pool) podWrites(subresource string) Requests {
	return p.audited(func(r testcluster.Request) bool { return r.Namespace == p.NS && r.Subresource == subresource }).On("pods").Writes()
}

func (p *pool) evictions() Requests { return p.podWrites("eviction") }

func (p *pool) scalings() Requests {
	return p.audited(func(r testcluster.Request) bool { return r.Namespace == p.NS && r.Subresource == "scale" })
}
