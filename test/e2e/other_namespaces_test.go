package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// expat is a Ready Bundle "app" with the ConfigMaps "home" in its namespace and
// "away" in another, and a cluster-scoped object.
type expat struct {
	*world
	there      *world
	controller *controller
	// global and marker are ids.
	global, marker string
}

func newExpat(t *testing.T) expat {
	t.Helper()
	w, there := newWorld(t), newWorld(t)
	e := expat{world: w, there: there, controller: w.start(), global: "PriorityClass/" + w.ns}
	deployer := w.account("deployer")
	w.permit(deployer, "ConfigMap")
	w.permit(deployer, "PriorityClass")
	there.permit(deployer, "ConfigMap")
	w.bundleWith("app", asDeployer, configMap("home"), configMapIn(there, "away"),
		resource("global", `{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: $NS}, value: 1}`))
	w.awaitReady("app")
	e.marker = "ConfigMap/sheaf-" + string(w.get("Bundle/app").GetUID())
	return e
}

func (e expat) assertAbroad(exist bool) {
	e.t.Helper()
	assert.Equal(e.t, exist, e.there.exists("ConfigMap/away"), "whether the object in another namespace exists")
	assert.Equal(e.t, exist, e.exists(e.global), "whether the cluster-scoped object exists")
}

func TestObjectsInOtherNamespacesCarryNoOwnerReferenceYetAreRepairedAndPruned(t *testing.T) {
	t.Parallel()
	e := newExpat(t)
	away := e.there.get("ConfigMap/away")
	assert.Empty(t, away.GetOwnerReferences())
	assert.Empty(t, e.get(e.global).GetOwnerReferences())
	assert.NotNil(t, metav1.GetControllerOf(e.get(e.marker)))

	e.there.remove("ConfigMap/away")
	assert.NotEqual(t, away.GetUID(), e.there.awaitObject("ConfigMap/away").GetUID())
	e.remove(e.marker)
	e.awaitObject(e.marker)

	// Without its account the Bundle may not prune them, and must not forget them.
	e.bundle("app", configMap("home"))
	e.awaitStatus("app", func(c *assert.CollectT, s status) {
		require.Len(c, s.Pruning, 2)
		for _, r := range s.Pruning {
			assert.Equal(c, v1.ReasonForbidden, r.Reason)
		}
	})
	e.assertAbroad(true)

	e.bundleWith("app", asDeployer, configMap("home"))
	assert.Empty(t, e.awaitReady("app").Pruning)
	e.assertAbroad(false)
}

func TestObjectsInOtherNamespacesGoWithTheirBundleUnlessItOrphansThem(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		policy metav1.DeletionPropagation
		down   bool
	}{
		"a plain deletion":                               {metav1.DeletePropagationBackground, false},
		"a plain deletion with the controller down":      {metav1.DeletePropagationBackground, true},
		"a foreground one with the controller down":      {metav1.DeletePropagationForeground, true},
		"an orphaning deletion":                          {metav1.DeletePropagationOrphan, false},
		"an orphaning deletion with the controller down": {metav1.DeletePropagationOrphan, true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			e := newExpat(t)
			orphaned := tc.policy == metav1.DeletePropagationOrphan
			if orphaned {
				e.awaitDependentsSeen()
			}
			if tc.down {
				e.controller.stop()
			}
			e.removeWith("Bundle/app", tc.policy)
			if tc.down {
				// Once the garbage collector is done, the Bundle no longer shows how it was deleted.
				e.awaitField("Bundle/app", ".metadata.finalizers[*]", v1.Finalizer)
				e.start()
			}
			e.awaitGone("Bundle/app")

			e.assertAbroad(orphaned)
			if orphaned {
				assert.True(t, e.exists("ConfigMap/home"))
			} else {
				e.awaitGone("ConfigMap/home")
				e.awaitGone(e.marker)
			}
		})
	}
}

func TestAnObjectInAnotherNamespaceThatWaitsToBePrunedKeepsTheMarkerAndCanBeOrphaned(t *testing.T) {
	t.Parallel()
	e := newExpat(t)
	e.bundleWith("app", asDeployer, outside("v1", "ConfigMap", "absent"))
	assert.Len(t, e.awaitUnready("app", v1.ReasonReferenceUnresolved).Pruning, 3)
	e.remove(e.marker)
	e.awaitObject(e.marker)

	e.awaitCollector()
	e.awaitDependentsSeen()
	e.controller.stop()
	e.orphanAndAwaitCollector()
	e.start()
	e.awaitGone("Bundle/app")
	e.assertAbroad(true)
}

func TestAVanishedAccountLeavesCleanupToOwnerReferencesAndNamesTheRest(t *testing.T) {
	t.Parallel()
	e := newExpat(t)
	e.remove("ServiceAccount/deployer")
	e.awaitStalled("app", v1.ReasonForbidden, "deployer does not exist")

	e.remove("Bundle/app")
	e.awaitGone("Bundle/app")
	e.awaitGone("ConfigMap/home")
	e.assertAbroad(true)
	assert.Empty(t, e.requests().only("delete"))
	e.eventually(func(c *assert.CollectT) {
		assertSays(c, inline(e.events(c, "app")),
			"stay until you delete them: ConfigMap "+e.there.ns+"/away, PriorityClass "+e.ns,
			"left to the garbage collector: ConfigMap "+e.ns+"/home")
	})
}

func TestDeletionEndsThoughAnotherNamespaceHasTakenTheAccountsRightsAlong(t *testing.T) {
	t.Parallel()
	e := newExpat(t)
	e.remove("Namespace/" + e.there.ns)
	e.awaitState("app", "away", v1.StateError, v1.ReasonForbidden, "may not get")
	e.removeBundle("app")
	assert.False(t, e.exists(e.global))
}

func TestAnEventElsewhereNamesWhatStaysWhenTheNamespaceTakesTheAccountFirst(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	c := w.start()
	deployer := w.account("deployer")
	w.bind("ClusterRoleBinding", w.ns+"-admin", "ClusterRole", "cluster-admin", deployer)
	w.awaitAccess(deployer, "patch", w.kinds["ClusterRoleBinding"].GroupResource(), true)
	w.bundleWith("app", asDeployer, resource("binding", `{`+rbac+`, kind: ClusterRoleBinding, metadata: {name: $NS-app},
		roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: view}, subjects: [{kind: ServiceAccount, name: app, namespace: $NS}]}`))
	w.awaitReady("app")
	c.stop()
	w.remove("Namespace/" + w.ns)
	w.awaitGone("ServiceAccount/deployer")
	w.start()
	w.awaitGone("Namespace/" + w.ns)
	w.eventually(func(c *assert.CollectT) {
		events, err := w.client.CoreV1().Events(metav1.NamespaceDefault).List(w.ctx, metav1.ListOptions{FieldSelector: "involvedObject.name=" + w.ns + "-app"})
		require.NoError(c, err)
		assertSays(c, inline(events), "Bundle "+w.ns+"/app is deleted, and ClusterRoleBinding "+w.ns+"-app stays")
	})
}
