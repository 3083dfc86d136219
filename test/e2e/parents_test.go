package e2e

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// discarding is asDeployer for a Bundle whose data may go.
const discarding = asDeployer + "\n" + discard

func TestANamespaceThatLeavesItsBundleStaysWithItsGuardsAndAForeignStatefulSet(t *testing.T) {
	t.Parallel()
	w, there := overNamespaces(t, "ConfigMap", "NetworkPolicy")
	guard := resource("guard", `{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: guard, namespace: `+there.ns+`}, spec: {podSelector: {}}}`)
	w.bundleWith("app", asDeployer, namespaceOf(there.ns), guard, configMapIn(there, "settings"))
	w.awaitReady("app")
	there.storage(2, false)
	var foreign []v1.Resource
	require.NoError(t, json.Unmarshal(there.json(database("1Gi")), &foreign))
	there.apply(inline(foreign[0].Spec.Object))
	there.awaitField("StatefulSet/db", ".status.readyReplicas", "2")
	before := there.uids("pods,pvc")

	w.permit(w.account("deployer"), "ConfigMap")
	smaller := bundleManifest("app", asDeployer, configMap("other"))
	assertSays(t, w.diff(1, smaller).stdout, "release Namespace "+there.ns)
	w.apply(smaller)
	w.awaitReady("app")
	w.assertLeft("Namespace/" + there.ns)
	there.assertLeft("NetworkPolicy/guard")
	assert.Equal(t, []string{"settings"}, w.deletions())
	assert.Equal(t, before, there.uids("pods,pvc"))

	w.bundleWith("app", discarding, namespaceOf(there.ns))
	w.awaitReady("app")
	assertSays(t, w.diff(1, bundleManifest("app", discarding, configMap("other")), "-o", "json").stdout, `"losesData": true`)
}

func TestANamespaceOrCRDIsNeverDeletedWithAnObjectThatIsToStay(t *testing.T) {
	t.Parallel()
	for name, change := range map[string]func(w *world, holders []string, db string){
		"the object is retained, and the Bundle deleted": func(w *world, holders []string, db string) {
			w.bundleWith("app", discarding, append(holders, having(db, retain))...)
			w.removeBundle("app")
		},
		"the object is still declared, and they are not": func(w *world, _ []string, db string) {
			assertSays(w.t, w.diff(1, bundleManifest("app", discarding, db)).stdout, "it is kept, because it holds Widget db", "everything in it is deleted with it")
			w.bundleWith("app", discarding, db)
			w.awaitGone("Namespace/" + w.ns + "-empty")
			w.awaitPruning("app", "widgets."+w.group, v1.ReasonInUse, "Widget db")
			w.awaitReady("app")
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w, there := running(t), newWorld(t)
			deployer := w.account("deployer")
			w.define("Widget")
			there.kinds["Widget"] = w.kinds["Widget"]
			there.permit(deployer, "Widget")
			w.permit(deployer, "Namespace")
			w.permit(deployer, "CustomResourceDefinition")
			holders := []string{namespaceOf(there.ns), namespaceOf("$NS-empty"), having(resource("crd", inline(w.newCRD("Widget"))), adopt)}
			db := resource("db", `{apiVersion: $GROUP/v1, kind: Widget, metadata: {name: db, namespace: `+there.ns+`}}`)
			w.bundleWith("app", discarding, append(holders, db)...)
			uid := w.awaitReady("app").of("db").UID

			change(w, holders, db)
			assert.Equal(t, []string{w.ns + "-empty"}, w.deletions())
			assert.Equal(t, uid, there.uid("Widget/db"))
		})
	}
}

// overNamespaces returns a world whose controller serves every namespace, and another world in which its "deployer" may manage the kinds.
func overNamespaces(t *testing.T, kinds ...string) (w, there *world) {
	t.Helper()
	w, there = newWorld(t), newWorld(t)
	w.start()
	deployer := w.account("deployer")
	w.permit(deployer, "Namespace")
	for _, kind := range kinds {
		there.permit(deployer, kind)
	}
	return w, there
}

// afterRetaining returns the worlds of a Bundle that declares a Namespace, and has retained and dropped the ConfigMap "data" in it.
func afterRetaining(t *testing.T) (w, there *world) {
	t.Helper()
	w, there = overNamespaces(t, "ConfigMap")
	w.bundleWith("app", discarding, namespaceOf(there.ns), having(configMapIn(there, "data"), retain))
	w.awaitReady("app")
	w.bundleWith("app", discarding, namespaceOf(there.ns))
	w.awaitStatus("app", func(c *assert.CollectT, s status) {
		assert.Empty(c, s.Pruning)
		assert.Len(c, s.Retained, 1)
		assert.Empty(c, s.Resources[0].DeletionPolicy, "while the object is being released, its Namespace is retained outright")
	})
	return w, there
}

func TestANamespaceStaysForAnObjectThatWasRetainedEarlier(t *testing.T) {
	t.Parallel()
	w, there := afterRetaining(t)
	w.removeBundle("app")
	w.awaitWarning(v1.ReasonRetained, "Namespace "+there.ns+" is retained", "ConfigMap data")
	w.assertLetGo("Namespace/" + there.ns)
	there.assertLetGo("ConfigMap/data")
}

func TestANamespaceIsPrunedOnceTheRetainedObjectInItIsGone(t *testing.T) {
	t.Parallel()
	w, there := afterRetaining(t)
	w.dropResources("app")
	w.awaitPruning("app", there.ns, v1.ReasonInUse, "ConfigMap data")
	w.awaitReady("app")

	there.remove("ConfigMap/data")
	w.awaitGone("Namespace/" + there.ns)
}

func TestABundleNeverDeletesItsOwnNamespace(t *testing.T) {
	t.Parallel()
	w, _ := overNamespaces(t)
	w.apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: unmanaged}}`)
	w.bundleWith("app", discarding, namespaceOf(w.ns))
	w.awaitReady("app")
	w.removeBundle("app")
	w.awaitWarning(v1.ReasonRetained, "it holds this Bundle")
	w.assertLetGo("Namespace/" + w.ns)
	assert.True(t, w.exists("ConfigMap/unmanaged"))
}

func TestANamespaceOrCRDStaysForAnotherBundle(t *testing.T) {
	t.Parallel()
	w, there := overNamespaces(t)
	w.permit(w.account("deployer"), "CustomResourceDefinition")
	definition := w.define("Widget")
	w.bundleWith("platform", discarding, namespaceOf(there.ns), having(resource("crd", inline(w.newCRD("Widget"))), adopt))
	w.bundle("app", widget("db"))
	there.bundle("tenant")
	w.awaitReady("platform")
	w.awaitReady("app")

	w.dropResources("platform")
	w.awaitPruning("platform", there.ns, v1.ReasonInUse, "Bundle "+there.ns+"/tenant")
	w.awaitPruning("platform", "widgets."+w.group, v1.ReasonInUse, "Widget db of Bundle "+w.ns+"/app")
	w.removeBundle("platform")
	w.assertLetGo(definition)
	w.assertLetGo("Namespace/" + there.ns)
}
