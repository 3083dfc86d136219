package e2e

import (
	"bytes"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"sheaf.dev/sheaf/internal/testcluster"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	. "sheaf.dev/sheaf/test/kit"
)

func TestTheEvictionWebhook(t *testing.T) {
	t.Parallel()
	host := newPool(t, privateCluster(t))
	host.grantDrain()
	host.controller = host.startSurge("--enable-drain", "--surge-max-per-requester=100") // The cases run side by side as one user.
	// The first cases meet a CRD that the controller manager does not know yet.
	runCases(t, host, append([]drainCase{
		{"replaces a lone pod under kubectl drain, while its Bundle stays Ready", kubectlDrainMoves},
		{"serves drainers that act as Karpenter, the autoscaler and the descheduler do", servesOtherDrainers},
		{"moves the pods of those who opt in, and delays no other eviction", movesOnlyWhatItMay},
		{"keeps one of two pods that are evicted at once", twoEvictionsAtOnce},
		{"gives the pod back when the replacement never works", moveExpires},
		{"ends with the right count whatever happens during a move", interruptedMoves},
		{"starts no move for another caller, and no tenant writes one", onlyTheServerStartsMoves},
		{"lets a NodeDrain with surge false evict at once", evictsWithoutSurge},
	}, harmlessCases...))
}

func kubectlDrainMoves(t *testing.T, p *pool) {
	p.Bundle("app", lone("web").resource(), Having(lone("guarded").resource(), "disruptionBudget: {minAvailable: 1}"))
	p.AwaitReady("app")
	p.AwaitField("PodDisruptionBudget/web-pdb", ".status.disruptionsAllowed", "1")
	p.AwaitField("PodDisruptionBudget/guarded-pdb", ".status.currentHealthy", "1")
	old, watcher := p.awaitRunning("web", 1)[0], p.watchOutages()
	drained := make(chan error)
	go func() {
		_, err := p.tryTool(p.cluster.Kubectl, "", nil, "drain", p.nodes[0], "--timeout=2m")
		drained <- err
	}()

	p.AwaitSheaf([]string{"status", "app"}, "is Ready", old.Name+"  from "+p.nodes[0]+"  Replacing", "cannot be scheduled")
	assert.Equal(t, "ReplicaSet PodMove false true", p.Field("Pod/"+old.Name, ".metadata.ownerReferences[*].kind} {.metadata.ownerReferences[*].controller"))
	assert.Equal(t, old.Labels, p.Get("Pod/"+old.Name).GetLabels())
	p.addNodes(1)
	require.NoError(t, <-drained)
	p.awaitSettled(map[string]int32{"web": 1, "guarded": 1})
	assert.Empty(t, watcher.take())
	assert.Equal(t, 4, watcher.pods())
	assert.Equal(t, "1", p.Field("Deployment/web", ".metadata.generation"))
	for _, reason := range []v1.Reason{v1.ReasonMoving, v1.ReasonMoved} {
		p.awaitEvent("Pod/"+old.Name, string(reason))
		p.awaitEvent("Deployment/web", string(reason))
	}
	for _, e := range p.Events(t, "app") {
		if e.Reason != string(v1.ReasonDisruptionBudget) {
			assert.Equal(t, corev1.EventTypeNormal, e.Type, e.Message)
		}
	}
	assert.Positive(t, p.controller.metric(t, "sheaf_surge_moves_total", series{"result": "moved"}))
}

func servesOtherDrainers(t *testing.T, p *pool) {
	web := lone("web")
	web.labels = Fate(testcluster.PodPending)
	p.startSlowly()
	p.deploy("", web)
	p.addNodes(1)
	watcher := p.watchOutages()
	for _, d := range []struct {
		name, taint string
		retries     wait.Backoff
	}{
		{"Karpenter", "karpenter.sh/disrupted", wait.Backoff{Duration: 100 * time.Millisecond, Factor: 2, Cap: 10 * time.Second, Steps: 20}},
		{"the cluster autoscaler", "ToBeDeletedByClusterAutoscaler", wait.Backoff{Duration: 10 * time.Second, Steps: 12}},
		{"the descheduler", "", wait.Backoff{Steps: 1}},
	} {
		// Both autoscalers pass over a node with a pod whose budget allows no eviction.
		p.AwaitField("PodDisruptionBudget/web-pdb", ".status.disruptionsAllowed", "1")
		pod := p.awaitRunning("web", 1)[0]
		if d.taint != "" {
			p.Patch("Node/"+pod.Spec.NodeName, `spec: {taints: [{key: `+d.taint+`, effect: NoSchedule}]}`)
		}
		err := retry.OnError(d.retries, apierrors.IsTooManyRequests, func() error { return p.evict(pod.Name) })
		if d.taint == "" {
			assertDelayed(t, err)
		} else {
			require.NoError(t, client.IgnoreNotFound(err), d.name)
		}
		p.AwaitGone("Pod/" + pod.Name)
		p.awaitSettled(map[string]int32{"web": 1})
		p.Patch("Node/"+pod.Spec.NodeName, `spec: {taints: null}`)
		assert.Empty(t, watcher.take(), d.name)
	}
	assert.Equal(t, 4, watcher.pods())
}

func movesOnlyWhatItMay(t *testing.T, p *pool) {
	with := func(a app, annotations, spec string) app {
		a.annotations, a.spec = annotations, spec
		return a
	}
	trio := func(name string) app { return app{kind: "Deployment", name: name, replicas: 3} }
	long := strings.Repeat("long", 15)
	p.deploy("", trio("spared"), with(trio("always"), v1.AnnotationSurge+": always", ""), with(lone("out"), v1.AnnotationSurge+`: "false"`, ""),
		with(lone("recreated"), "", "strategy: {type: Recreate}"), with(lone("careful"), "", "strategy: {rollingUpdate: {maxSurge: 0, maxUnavailable: 1}}"),
		app{kind: "StatefulSet", name: "db", replicas: 1}, lone(long), lone("rehearsed"))
	p.BundleWith("blocked", "disruptionBudget: {maxUnavailable: 0}", lone("blocked").resource())
	p.AwaitField("PodDisruptionBudget/blocked-pdb", ".status.currentHealthy", "1")
	for _, a := range []app{lone("unprotected"), lone("later"), with(lone("opted"), optIn, "")} {
		p.run(a)
	}
	first := func(name string) string { return p.podsOf(t, name)[0].Name }

	for _, name := range []string{"spared", "out", "recreated", "careful", "db", "unprotected"} {
		assert.NoError(t, p.evict(first(name)), name)
	}
	p.awaitEvent("Deployment/recreated", string(v1.ReasonNotMoved))
	assert.NoError(t, p.evict(first("rehearsed"), metav1.DryRunAll))
	assert.ErrorContains(t, p.evict(first("blocked")), "disruption budget")
	p.awaitEvent("Deployment/blocked", string(v1.ReasonNotMoved))
	assert.Empty(t, p.moves(t))

	for _, name := range []string{"always", long, "opted"} {
		assertDelayed(t, p.evict(first(name)))
	}
	p.Patch("Namespace/"+p.NS, "metadata: {labels: {"+optIn+"}}")
	p.Eventually(func(c *assert.CollectT) {
		pods := p.podsOf(c, "later")
		require.NotEmpty(c, pods)
		assert.True(c, apierrors.IsTooManyRequests(p.evict(pods[0].Name)))
	})
}

func twoEvictionsAtOnce(t *testing.T, p *pool) {
	p.startSlowly()
	pods := p.run(app{kind: "Deployment", name: "web", replicas: 2, annotations: optIn, labels: Fate(testcluster.PodPending)})
	watcher := p.watchOutages()
	var evictions sync.WaitGroup
	for _, pod := range pods {
		evictions.Go(func() { assert.True(t, apierrors.IsTooManyRequests(p.evict(pod.Name))) })
	}
	evictions.Wait()
	for _, pod := range pods {
		p.AwaitGone("Pod/" + pod.Name)
	}
	p.awaitSettled(map[string]int32{"web": 2})
	assert.Empty(t, watcher.take())
	assert.Equal(t, 4, watcher.pods())
}

func moveExpires(t *testing.T, p *pool) {
	paused := p.startSlowly()
	web := lone("web")
	web.labels = Fate(testcluster.PodPending)
	p.deploy("", web)
	paused.Store(true)
	watcher := p.watchOutages()
	old := p.startMove("web")
	for _, pod := range p.podsOf(t, "web") {
		if pod.Name != old {
			p.Patch("Pod/"+pod.Name, "metadata: {labels: {"+Fate(testcluster.PodCrashLoop)+"}}")
		}
	}
	p.AwaitSheaf([]string{"status", "app"}, "is Ready", "CrashLoopBackOff")
	p.Patch("PodMove/"+old, "spec: {timeoutSeconds: 15}")
	p.AwaitField("PodMove/"+old, ".status.phase", "Expired")
	assert.Contains(t, p.Field("PodMove/"+old, ".status.message"), "CrashLoopBackOff")
	p.awaitEvent("Deployment/web", string(v1.ReasonMoveExpired))
	p.awaitCounts(map[string]int32{"web": 1})
	assert.Equal(t, old, p.awaitRunning("web", 1)[0].Name)
	assert.Empty(t, watcher.take())
	assert.Empty(t, p.evictions())

	p.AwaitField("PodDisruptionBudget/web-pdb", ".status.disruptionsAllowed", "1")
	require.NoError(t, p.evict(old), "the budget decides now")
	p.AwaitGone("PodMove/" + old)
}

func interruptedMoves(t *testing.T, p *pool) {
	changes := map[string]func(pod string){
		"rolled":    func(string) { p.kubectl("rollout", "restart", "deployment/rolled") },
		"scaled":    func(string) { p.kubectl("scale", "deployment/scaled", "--replicas=3") },
		"stopped":   func(string) { p.kubectl("scale", "deployment/stopped", "--replicas=0") },
		"deleted":   func(string) { p.Remove("Deployment/deleted") },
		"cancelled": func(pod string) { p.Remove("PodMove/" + pod) },
		"lost":      func(pod string) { p.Remove("Pod/" + pod) },
		"left":      func(string) {},
	}
	for name := range changes {
		p.run(app{kind: "Deployment", name: name, replicas: 1, annotations: optIn})
	}
	watcher := p.watchOutages()
	p.setCordon(0, true)
	for name, change := range changes {
		change(p.startMove(name))
	}
	p.addNodes(1)
	p.awaitSettled(map[string]int32{"rolled": 1, "scaled": 3, "stopped": 0, "cancelled": 1, "lost": 1, "left": 1})
	p.Eventually(func(c *assert.CollectT) { assert.Empty(c, p.podsOf(c, "deleted")) })
	assert.Equal(t, map[string]int{"stopped": 1, "deleted": 1, "lost": 1}, watcher.take())
}

func onlyTheServerStartsMoves(t *testing.T, p *pool) {
	p.deploy("", lone("web"))
	pod := p.awaitRunning("web", 1)[0]
	configs, err := p.Client.AdmissionregistrationV1().ValidatingWebhookConfigurations().List(p.Ctx, metav1.ListOptions{})
	require.NoError(t, err)
	own := slices.DeleteFunc(configs.Items, func(c registrationv1.ValidatingWebhookConfiguration) bool {
		return !strings.HasPrefix(c.Name, "sheaf-surge-")
	})
	require.Len(t, own, 1)
	hook := own[0].Webhooks[0].ClientConfig
	address, err := url.Parse(*hook.URL)
	require.NoError(t, err)
	caller, err := rest.HTTPClientFor(&rest.Config{TLSClientConfig: rest.TLSClientConfig{CAData: hook.CABundle}})
	require.NoError(t, err)
	review := p.JSON(`{apiVersion: admission.k8s.io/v1, kind: AdmissionReview, request: {uid: a, namespace: $NS, name: ` + pod.Name + `, object: {}}}`)
	for _, path := range []string{"/", "/validate", address.Path[:len(address.Path)-1]} {
		req, err := http.NewRequestWithContext(p.Ctx, http.MethodPost, "https://"+address.Host+path, bytes.NewReader(review))
		require.NoError(t, err)
		req.Header.Set("Content-Type", "application/json")
		resp, err := caller.Do(req)
		require.NoError(t, err)
		assert.Equal(t, http.StatusNotFound, resp.StatusCode)
		require.NoError(t, resp.Body.Close())
	}
	assert.NotContains(t, p.controller.log()+p.controller.fetch(t, p.controller.metricsAddress, "/metrics"), address.Path[1:])

	move := `{apiVersion: sheaf.dev/v1, kind: PodMove, metadata: {name: forged}, spec: {replicas: 1, pod: {name: ` + pod.Name + `, uid: ` + string(pod.UID) + `}}}`
	_, err = p.As("admin").TryApply(Tester, p.Parse(move))
	assert.True(t, apierrors.IsForbidden(err), "%v", err)
	p.Bundle("forger", Resource("move", move))
	p.AwaitStalled("forger", v1.ReasonForbidden, "only Sheaf")
	assert.Empty(t, p.moves(t))
}
