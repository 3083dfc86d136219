package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"sheaf.dev/sheaf/internal/testcluster"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	. "sheaf.dev/sheaf/test/kit"
)

var harmlessCases = []drainCase{
	{"gives up on a replacement that the old pod keeps out", givesUpWithoutAPlace},
	{"keeps a required spread even", keepsTheSpread},
	{"moves no more pods at once than maxSurge allows", staysWithinMaxSurge},
	{"cancels a move when its node stays, or the strategy becomes Recreate", cancelsUnwantedMoves},
	{"says at once that a policy denies the move, and backs off from a conflict", reportsARefusedMove},
	{"keeps the grace period of the eviction", keepsTheGracePeriod},
	{"says beforehand what is protected, and what the server would refuse", saysWhatIsProtected},
	{"records a forced action that takes long", recordsASlowForcedAction},
}

func TestSurgeWithTwoReplicas(t *testing.T) {
	t.Parallel()
	p := newPool(t, privateCluster(t))
	p.grantDrain()
	p.addNodes(2)
	leader := p.startSurge("--leader-elect")
	leader.awaitMetric(1, "sheaf_surge_reachable", nil)
	p.startSurge("--leader-elect")

	// A tool that counts only its successes tries every pod.
	paused := p.startSlowly()
	declared, pods := map[string]int32{}, []string{}
	for i := range 8 {
		a := app{kind: "Deployment", name: fmt.Sprint("web", i), replicas: 1, annotations: optIn, labels: Fate(testcluster.PodPending)}
		declared[a.name], pods = 1, append(pods, p.run(a)[0].Name)
	}
	paused.Store(true)
	watcher := p.watchOutages()
	var evictions sync.WaitGroup
	for _, pod := range pods {
		evictions.Go(func() { assert.True(t, apierrors.IsTooManyRequests(p.evict(pod))) })
	}
	evictions.Wait()
	p.Eventually(func(c *assert.CollectT) {
		require.Len(c, p.moves(c), 1)
		assert.Contains(c, Inline(p.moves(c)[0].Object["status"]), "is not ready")
	})
	for _, pod := range pods {
		assert.True(t, apierrors.IsTooManyRequests(p.evict(pod)))
	}
	paused.Store(false)
	p.awaitSettled(declared)
	assert.Empty(t, watcher.take())
	assert.Equal(t, 9, watcher.pods())

	// Nothing listens at the new address.
	configs, err := p.Client.AdmissionregistrationV1().ValidatingWebhookConfigurations().List(p.Ctx, metav1.ListOptions{})
	require.NoError(t, err)
	for _, config := range configs.Items {
		config.Webhooks[0].ClientConfig.URL = new("https://" + testcluster.FreeAddress())
		_, err := p.Client.AdmissionregistrationV1().ValidatingWebhookConfigurations().Update(p.Ctx, &config, metav1.UpdateOptions{})
		require.NoError(t, err)
	}
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		assert.Zero(c, leader.metric(c, "sheaf_surge_reachable", nil))
		assert.Contains(c, leader.log(), "Evictions go on without surge")
	}, 3*time.Minute, time.Second)
	assert.NoError(t, p.evict(p.podsOf(t, "web7")[0].Name))
}

// onePerNode runs three pods on three nodes, with more fields for their spec.
func (p *pool) onePerNode(podExtra string) {
	p.addNodes(2)
	for _, node := range p.nodes {
		p.Patch("Node/"+node, "metadata: {labels: {zone: "+node+"}}")
	}
	p.deploy("", app{kind: "Deployment", name: "web", replicas: 3, annotations: v1.AnnotationSurge + ": always", podExtra: podExtra})
}

func givesUpWithoutAPlace(t *testing.T, p *pool) {
	p.onePerNode("affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: zone, labelSelector: {matchLabels: {app: web}}}]}}")
	pod, watcher := p.awaitRunning("web", 3)[0], p.watchOutages()
	p.Patch("Node/"+pod.Spec.NodeName, "spec: {unschedulable: true}")
	assertDelayed(t, p.evict(pod.Name))
	p.AwaitField("PodMove/"+pod.Name, ".spec.unschedulableSeconds", "30")
	p.Patch("PodMove/"+pod.Name, "spec: {unschedulableSeconds: 2}")
	p.AwaitGone("Pod/" + pod.Name)
	p.AwaitField("Deployment/web", ".status.availableReplicas", "2")
	assert.Empty(t, watcher.take())
}

func keepsTheSpread(t *testing.T, p *pool) {
	p.onePerNode("topologySpreadConstraints: [{maxSkew: 1, topologyKey: zone, whenUnsatisfiable: DoNotSchedule, labelSelector: {matchLabels: {app: web}}}]")
	old := p.awaitRunning("web", 3)[0].Name
	p.Eventually(func(c *assert.CollectT) { assert.NoError(c, p.evict(old)) })
	p.AwaitGone("Pod/" + old)
	var nodes []string
	for _, pod := range p.awaitRunning("web", 3) {
		nodes = append(nodes, pod.Spec.NodeName)
	}
	assert.ElementsMatch(t, p.nodes, nodes)
	assert.Empty(t, p.podWrites(""), "no pod is taken from its ReplicaSet")
}

func staysWithinMaxSurge(t *testing.T, p *pool) {
	pods := p.run(app{kind: "Deployment", name: "web", replicas: 3, annotations: optIn, spec: "strategy: {rollingUpdate: {maxSurge: 2}}"})
	watcher := p.watchOutages()
	p.setCordon(0, true)
	for _, pod := range pods {
		assertDelayed(t, p.evict(pod.Name))
	}
	p.Eventually(func(c *assert.CollectT) {
		assert.Contains(c, Inline(p.moves(c)), "waiting for its turn")
		assert.Len(c, p.podsOf(c, "web"), 5)
	})
	p.addNodes(1)
	for _, pod := range pods {
		p.AwaitGone("Pod/" + pod.Name)
	}
	p.awaitSettled(map[string]int32{"web": 3})
	assert.Empty(t, watcher.take())
}

func cancelsUnwantedMoves(t *testing.T, p *pool) {
	paused := p.startSlowly()
	for _, name := range []string{"web", "recreated"} {
		p.run(app{kind: "Deployment", name: name, replicas: 1, annotations: optIn, labels: Fate(testcluster.PodPending)})
	}
	paused.Store(true)
	p.Patch("Node/"+p.nodes[0], "spec: {taints: [{key: ToBeDeletedByClusterAutoscaler, effect: NoSchedule}]}")
	web, recreated := p.startMove("web"), p.startMove("recreated")
	p.Patch("Deployment/recreated", "spec: {strategy: {type: Recreate, rollingUpdate: null}}")
	p.AwaitGone("PodMove/" + recreated)
	p.Patch("Node/"+p.nodes[0], "spec: {taints: null}")
	p.awaitSettled(map[string]int32{"web": 1, "recreated": 1})
	assert.Equal(t, []string{web, recreated}, []string{p.podsOf(t, "web")[0].Name, p.podsOf(t, "recreated")[0].Name})
	assert.Empty(t, p.evictions())
}

func reportsARefusedMove(t *testing.T, p *pool) {
	denied := p.run(app{kind: "Deployment", name: "denied", replicas: 1, annotations: optIn})[0].Name
	busy := p.run(app{kind: "Deployment", name: "busy", replicas: 1, annotations: optIn})[0].Name
	var lastTry atomic.Pointer[time.Time]
	var backedOff atomic.Bool
	probe := func() {
		_, _ = p.Client.CoreV1().Pods(p.NS).Patch(p.Ctx, busy, types.MergePatchType, []byte("{}"), metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}})
	}
	p.guard("pods", "UPDATE", probe, func(r *AdmissionRequest) AdmissionResponse {
		if r.Name == denied {
			return Refuse(http.StatusForbidden, metav1.StatusReasonForbidden, "owners are fixed")
		}
		// The conflict lasts until the controller has paused for much longer than its first second.
		if last := lastTry.Swap(new(time.Now())); last != nil && time.Since(*last) > 3*time.Second {
			backedOff.Store(true)
		}
		if backedOff.Load() {
			return Allow()
		}
		return Refuse(http.StatusConflict, metav1.StatusReasonConflict, "not now")
	})
	assertDelayed(t, p.evict(denied))
	p.AwaitField("PodMove/"+denied, ".status.phase", "Expired")
	assert.Contains(t, p.Field("PodMove/"+denied, ".status.message"), "owners are fixed")
	assertDelayed(t, p.evict(busy))
	p.Eventually(func(c *assert.CollectT) { assert.Contains(c, Inline(p.moves(c)), "not now") })
	p.Eventually(func(c *assert.CollectT) { assert.True(c, backedOff.Load(), "the pauses between tries grow") })
	p.AwaitGone("Pod/" + busy)
}

func keepsTheGracePeriod(t *testing.T, p *pool) {
	pod := p.run(app{kind: "Deployment", name: "web", replicas: 1, annotations: optIn})[0].Name
	var grace atomic.Int64
	p.guardEvictions(pod, func(r *AdmissionRequest) AdmissionResponse {
		var eviction policyv1.Eviction
		if json.Unmarshal(r.Object.Raw, &eviction) == nil {
			grace.Store(ptr.Deref(eviction.DeleteOptions.GracePeriodSeconds, -1))
		}
		return Allow()
	})
	assertDelayed(t, p.Client.PolicyV1().Evictions(p.NS).Evict(p.Ctx, &policyv1.Eviction{
		ObjectMeta: metav1.ObjectMeta{Namespace: p.NS, Name: pod}, DeleteOptions: metav1.NewDeleteOptions(600),
	}))
	p.Eventually(func(c *assert.CollectT) { assert.EqualValues(c, 600, grace.Load()) })
}

func saysWhatIsProtected(t *testing.T, p *pool) {
	recreated, disk := lone("recreated"), lone("disk")
	recreated.spec, disk.podExtra = "strategy: {type: Recreate}", `volumes: [{name: data, iscsi: {targetPortal: "127.0.0.1:1", iqn: "iqn.2030-01.com.example:data", lun: 0}}]`
	p.deploy("disruptionBudget: {minAvailable: 1}", lone("web"), recreated, disk)
	p.run(lone("outside"))
	says := []string{"web: protected\n", "recreated: not protected: Deployment recreated has strategy Recreate", "disk: not protected: Deployment disk mounts the inline disk data"}
	AssertSays(t, p.Sheaf(0, "status", "app").Stdout, append(says, "without surge", "autoscalers never begin")...)
	AssertSays(t, p.Sheaf(1, "drain", p.nodes[0], "--dry-run").Stdout, append(says, "2 would block", "outside is in no Bundle")...)
	assert.ErrorContains(t, p.evict(p.podsOf(t, "disk")[0].Name), "disruption budget")
	p.awaitEvent("Deployment/disk", string(v1.ReasonNotMoved))

	p.Apply(fmt.Sprintf(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: $NS},
		webhooks: [{name: $GROUP, clientConfig: %s, namespaceSelector: {matchLabels: {%s: $NS}}, admissionReviewVersions: [v1], sideEffects: None,
		rules: [{apiGroups: [""], apiVersions: [v1], resources: [pods/eviction], operations: [CREATE]}]}]}`,
		p.ServeAdmission(func(*AdmissionRequest) AdmissionResponse {
			return Refuse(http.StatusInternalServerError, metav1.StatusReasonInternalError, "ask the operator")
		}), LabelWorld))
	p.AwaitSheaf([]string{"drain", p.nodes[0], "--dry-run"}, "4 would block", "ask the operator")
}

func recordsASlowForcedAction(_ *testing.T, p *pool) {
	p.barePod("slow", 0)
	released := make(chan struct{})
	release := sync.OnceFunc(func() { close(released) })
	defer release()
	probe := func() {
		_ = p.Client.CoreV1().Pods(p.NS).Delete(p.Ctx, "slow", metav1.DeleteOptions{DryRun: []string{metav1.DryRunAll}})
	}
	p.guard("pods", "DELETE", probe, func(*AdmissionRequest) AdmissionResponse {
		<-released
		return Allow()
	})
	p.drainFirst("force: {after: 1s}")
	p.awaitBlocker("slow", v1.ReasonRequestFailed, "has not answered")
	release()
	p.awaitEvent("Pod/slow", "Delete")
}
