package e2e

import (
	"context"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// competitor undoes each repair of a ConfigMap's key at once, until it is stopped.
func (w *world) competitor(name string) (stop func()) {
	ctx, cancel := context.WithCancel(w.ctx)
	configMaps := w.client.CoreV1().ConfigMaps(w.ns)
	events, err := configMaps.Watch(ctx, metav1.ListOptions{FieldSelector: "metadata.name=" + name, ResourceVersion: "0"})
	require.NoError(w.t, err)
	var done sync.WaitGroup
	done.Go(func() {
		for event := range events.ResultChan() {
			if c, ok := event.Object.(*corev1.ConfigMap); ok && c.Data["key"] != "competitor" {
				_, err := configMaps.Patch(w.ctx, name, types.MergePatchType, []byte(`{"data": {"key": "competitor"}}`), metav1.PatchOptions{FieldManager: "other-operator"})
				assert.NoError(w.t, err)
			}
		}
	})
	stop = func() { cancel(); done.Wait() }
	w.t.Cleanup(stop)
	return stop
}

// The pace of a long conflict is tested in package bundlec, on a fake clock.
func TestARivalIsNamedCostsOneWriteARoundAndLosesWhenItStops(t *testing.T) {
	t.Parallel()
	w := running(t)
	w.bundle("app", configMap("disputed"), configMap("user", "disputed"))
	w.awaitReady("app")
	writes := func() int { return len(w.requests().on("configmaps").writes()) }
	before := writes()

	stop := w.competitor("disputed")
	w.awaitStalled("app", v1.ReasonFieldConflict, "other-operator", "data.key")
	assert.LessOrEqual(t, writes()-before, 7, "repairs before the conflict is reported")

	// The first round may still carry the report. The pauses are longer than a lull, so settle parts the rounds.
	round := func() requests {
		from, repairs := len(w.requests()), writes()
		w.eventually(func(c *assert.CollectT) { assert.Greater(c, writes(), repairs) })
		w.awaitField("ConfigMap/disputed", ".data.key", "competitor")
		w.settle()
		return w.requests()[from:]
	}
	round()
	cost := round()
	assert.Len(t, cost, 1, "a round costs the repair, and no status or event:%s", cost)

	w.bundle("app", configMap("disputed"), configMapOf("user", "changed", "disputed"))
	w.awaitField("ConfigMap/user", ".data.key", "changed")

	stop()
	w.awaitField("ConfigMap/disputed", ".data.key", "declared")
	w.awaitReady("app")
}

func TestTheRulesOfAnAggregatedClusterRoleAreLeftToTheControlPlane(t *testing.T) {
	t.Parallel()
	w := running(t)
	deployer := w.account("deployer")
	w.bind("ClusterRoleBinding", w.ns, "ClusterRole", "cluster-admin", deployer)
	w.awaitAccess(deployer, "patch", w.kinds["ClusterRole"].GroupResource(), true)
	w.bundleWith("app", asDeployer, resource("role", `{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: $NS}, rules: [],
		aggregationRule: {clusterRoleSelectors: [{matchLabels: {rbac.authorization.k8s.io/aggregate-to-view: "true"}}]}}`))
	w.awaitReady("app")
	w.awaitField("ClusterRole/"+w.ns, ".rules[0].verbs[0]", "get")
	w.settle()
	assert.Len(t, w.requests().on("clusterroles").writes().succeeded(), 1)
}
