package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	. "sheaf.dev/sheaf/test/kit"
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
	e := expat{world: w, there: there, controller: w.start(), global: "PriorityClass/" + w.NS}
	deployer := w.Account("deployer")
	w.Permit(deployer, "ConfigMap")
	w.Permit(deployer, "PriorityClass")
	there.Permit(deployer, "ConfigMap")
	w.BundleWith("app", AsDeployer, ConfigMap("home"), ConfigMapIn(there.NS, "away"),
		Resource("global", `{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: $NS}, value: 1}`))
	w.AwaitReady("app")
	e.marker = "ConfigMap/sheaf-" + string(w.Get("Bundle/app").GetUID())
	return e
}

func (e expat) assertAbroad(exist bool) {
	e.T.Helper()
	assert.Equal(e.T, exist, e.there.Exists("ConfigMap/away"), "whether the object in another namespace exists")
	assert.Equal(e.T, exist, e.Exists(e.global), "whether the cluster-scoped object exists")
}

func TestObjectsInOtherNamespacesCarryNoOwnerReferenceYetAreRepairedAndPruned(t *testing.T) {
	t.Parallel()
	e := newExpat(t)
	away := e.there.Get("ConfigMap/away")
	assert.Empty(t, away.GetOwnerReferences())
	assert.Empty(t, e.Get(e.global).GetOwnerReferences())
	assert.NotNil(t, metav1.GetControllerOf(e.Get(e.marker)))

	e.there.Remove("ConfigMap/away")
	assert.NotEqual(t, away.GetUID(), e.there.AwaitObject("ConfigMap/away").GetUID())
	e.Remove(e.marker)
	e.AwaitObject(e.marker)

	// Without its account the Bundle may not prune them, and must not forget them.
	e.Bundle("app", ConfigMap("home"))
	e.AwaitStatus("app", func(c *assert.CollectT, s Status) {
		require.Len(c, s.Pruning, 2)
		for _, r := range s.Pruning {
			assert.Equal(c, v1.ReasonForbidden, r.Reason)
		}
	})
	e.assertAbroad(true)

	e.BundleWith("app", AsDeployer, ConfigMap("home"))
	assert.Empty(t, e.AwaitReady("app").Pruning)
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
			e.RemoveWith("Bundle/app", tc.policy)
			if tc.down {
				// Once the garbage collector is done, the Bundle no longer shows how it was deleted.
				e.AwaitField("Bundle/app", ".metadata.finalizers[*]", v1.Finalizer)
				e.start()
			}
			e.AwaitGone("Bundle/app")

			e.assertAbroad(orphaned)
			if orphaned {
				assert.True(t, e.Exists("ConfigMap/home"))
			} else {
				e.AwaitGone("ConfigMap/home")
				e.AwaitGone(e.marker)
			}
		})
	}
}

func TestAnObjectInAnotherNamespaceThatWaitsToBePrunedKeepsTheMarkerAndCanBeOrphaned(t *testing.T) {
	t.Parallel()
	e := newExpat(t)
	e.BundleWith("app", AsDeployer, Outside("v1", "ConfigMap", "absent"))
	assert.Len(t, e.AwaitUnready("app", v1.ReasonReferenceUnresolved).Pruning, 3)
	e.Remove(e.marker)
	e.AwaitObject(e.marker)

	e.awaitCollector()
	e.awaitDependentsSeen()
	e.controller.stop()
	e.orphanAndAwaitCollector()
	e.start()
	e.AwaitGone("Bundle/app")
	e.assertAbroad(true)
}

func TestAVanishedAccountLeavesCleanupToOwnerReferencesAndNamesTheRest(t *testing.T) {
	t.Parallel()
	e := newExpat(t)
	e.Remove("ServiceAccount/deployer")
	e.AwaitStalled("app", v1.ReasonForbidden, "deployer does not exist")

	e.Remove("Bundle/app")
	e.AwaitGone("Bundle/app")
	e.AwaitGone("ConfigMap/home")
	e.assertAbroad(true)
	assert.Empty(t, e.Requests().Only("delete"))
	e.Eventually(func(c *assert.CollectT) {
		AssertSays(c, Inline(e.Events(c, "app")),
			"stay until you delete them: ConfigMap "+e.there.NS+"/away, PriorityClass "+e.NS,
			"left to the garbage collector: ConfigMap "+e.NS+"/home")
	})
}

func TestDeletionEndsThoughAnotherNamespaceHasTakenTheAccountsRightsAlong(t *testing.T) {
	t.Parallel()
	e := newExpat(t)
	e.Remove("Namespace/" + e.there.NS)
	e.AwaitState("app", "away", v1.StateError, v1.ReasonForbidden, "may not get")
	e.RemoveBundle("app")
	assert.False(t, e.Exists(e.global))
}

func TestAnEventElsewhereNamesWhatStaysWhenTheNamespaceTakesTheAccountFirst(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	c := w.start()
	deployer := w.Account("deployer")
	w.Bind("ClusterRoleBinding", w.NS+"-admin", "ClusterRole", "cluster-admin", deployer)
	w.AwaitAccess(deployer, "patch", w.Kinds["ClusterRoleBinding"].GroupResource(), true)
	w.BundleWith("app", AsDeployer, Resource("binding", `{`+RBAC+`, kind: ClusterRoleBinding, metadata: {name: $NS-app},
		roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: view}, subjects: [{kind: ServiceAccount, name: app, namespace: $NS}]}`))
	w.AwaitReady("app")
	c.stop()
	w.Remove("Namespace/" + w.NS)
	w.AwaitGone("ServiceAccount/deployer")
	w.start()
	w.AwaitGone("Namespace/" + w.NS)
	w.Eventually(func(c *assert.CollectT) {
		events, err := w.Client.CoreV1().Events(metav1.NamespaceDefault).List(w.Ctx, metav1.ListOptions{FieldSelector: "involvedObject.name=" + w.NS + "-app"})
		require.NoError(c, err)
		AssertSays(c, Inline(events), "Bundle "+w.NS+"/app is deleted, and ClusterRoleBinding "+w.NS+"-app stays")
	})
}
