package e2e

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	. "sheaf.dev/sheaf/test/kit"
)

func TestANamespaceThatLeavesItsBundleStaysWithItsGuardsAndAForeignStatefulSet(t *testing.T) {
	t.Parallel()
	w, there := overNamespaces(t, "ConfigMap", "NetworkPolicy")
	guard := Resource("guard", `{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: guard, namespace: `+there.NS+`}, spec: {podSelector: {}}}`)
	w.BundleWith("app", AsDeployer, NamespaceOf(there.NS), guard, ConfigMapIn(there.NS, "settings"))
	w.AwaitReady("app")
	there.Storage(2, false)
	var foreign []v1.Resource
	require.NoError(t, json.Unmarshal(there.JSON(database("1Gi")), &foreign))
	there.Apply(Inline(foreign[0].Spec.Object))
	there.AwaitField("StatefulSet/db", ".status.readyReplicas", "2")
	before := there.UIDs("Pod", "PersistentVolumeClaim")

	w.Permit(w.Account("deployer"), "ConfigMap")
	smaller := BundleManifest("app", AsDeployer, ConfigMap("other"))
	AssertSays(t, w.Diff(1, smaller).Stdout, "release Namespace "+there.NS)
	w.Apply(smaller)
	w.AwaitReady("app")
	w.AssertLeft("Namespace/" + there.NS)
	there.AssertLeft("NetworkPolicy/guard")
	assert.Equal(t, []string{"settings"}, w.Deletions())
	assert.Equal(t, before, there.UIDs("Pod", "PersistentVolumeClaim"))

	w.BundleWith("app", Discarding, NamespaceOf(there.NS))
	w.AwaitReady("app")
	AssertSays(t, w.Diff(1, BundleManifest("app", Discarding, ConfigMap("other")), "-o", "json").Stdout, `"losesData": true`)
}

// overNamespaces returns a world whose controller serves every namespace, and another world in which its "deployer" may manage the kinds.
func overNamespaces(t *testing.T, kinds ...string) (w, there *world) {
	t.Helper()
	w, there = newWorld(t), newWorld(t)
	w.start()
	w.PermitOver(there.World, kinds...)
	return w, there
}
