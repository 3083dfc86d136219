package e2e

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"sheaf.dev/sheaf/internal/testcluster"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

const optIn = v1.AnnotationSurge + `: "true"`

// startSurge runs a controller that serves the webhook on loopback, and returns once the server calls it.
func (p *pool) startSurge(flags ...string) *controller {
	p.T.Helper()
	p.Apply(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: register}, rules: [
		{apiGroups: [admissionregistration.k8s.io], resources: [validatingwebhookconfigurations], verbs: [get, create, update, delete]}]}`)
	p.Bind("ClusterRoleBinding", "register:"+p.NS, "ClusterRole", "register", p.ControllerUser)
	p.AwaitAccess(p.ControllerUser, "create", p.Kinds["ValidatingWebhookConfiguration"].GroupResource(), true)
	c := p.start(append([]string{"--namespace=", "--enable-surge", "--webhook-url", "https://" + testcluster.FreeAddress()}, flags...)...)
	p.Eventually(func(t *assert.CollectT) {
		_ = p.evict("absent") // Admission comes before the lookup.
		assert.Positive(t, c.metric(t, "sheaf_surge_webhook_duration_seconds_count", nil))
	})
	return c
}

// run creates a workload outside any Bundle, and waits for its pods.
func (p *pool) run(a app) []corev1.Pod {
	p.T.Helper()
	p.Apply(a.manifest())
	p.AwaitField(a.kind+"/"+a.name, ".status.readyReplicas", fmt.Sprint(a.replicas))
	return p.podsOf(p.T, a.name)
}

// evict sends one eviction as the administrator.
func (p *pool) evict(pod string, dryRun ...string) error {
	eviction := &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Namespace: p.NS, Name: pod}, DeleteOptions: &metav1.DeleteOptions{DryRun: dryRun}}
	return p.Client.PolicyV1().RESTClient().Post().AbsPath("/api/v1/namespaces", p.NS, "pods", pod, "eviction").MaxRetries(0).Body(eviction).Do(p.Ctx).Error()
}

// startMove evicts the only pod of a workload, requires that the eviction is delayed, and waits until the replacement exists.
func (p *pool) startMove(name string) (pod string) {
	p.T.Helper()
	pod = p.awaitRunning(name, 1)[0].Name
	assertDelayed(p.T, p.evict(pod))
	p.Eventually(func(c *assert.CollectT) { assert.Len(c, p.podsOf(c, name), 2) })
	return pod
}

func assertDelayed(t *testing.T, err error) {
	t.Helper()
	require.True(t, apierrors.IsTooManyRequests(err), "%v", err)
	assert.ErrorContains(t, err, "Eviction triggered evacuation")
	_, asksToWait := apierrors.SuggestsClientDelay(err)
	assert.False(t, asksToWait)
}

func (p *pool) moves(t require.TestingT) []unstructured.Unstructured {
	client, _ := p.Locate("PodMove")
	list, err := client.List(p.Ctx, metav1.ListOptions{})
	require.NoError(t, err)
	return list.Items
}

// awaitSettled waits until each Deployment has just its declared pods, and no move is left.
func (p *pool) awaitSettled(declared map[string]int32) {
	p.T.Helper()
	p.Eventually(func(c *assert.CollectT) {
		require.Empty(c, p.moves(c))
		for name, count := range declared {
			require.Len(c, p.podsOf(c, name), int(count), name)
		}
	})
	p.awaitCounts(declared)
}
