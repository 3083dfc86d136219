package integration

import (
	"net/http"
	"path"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	. "sheaf.dev/sheaf/test/kit"
)

func TestEjectLeavesTheObjectsOfOtherNamespacesAndNoMarker(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w, there := overNamespaces(t, "ConfigMap")
		w.Permit(w.Account("deployer"), "ConfigMap")
		w.BundleWith("app", AsDeployer, ConfigMapIn(there.NS, "far"), ConfigMap("near"))
		w.AwaitReady("app")
		marker := "ConfigMap/sheaf-" + string(w.UID("Bundle/app"))
		w.Sheaf(0, "eject", "app")
		w.settle()
		there.AssertLetGo("ConfigMap/far")
		assert.False(t, w.Exists(marker))
		w.ApplyAll(`{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "near"}, "data": {"key": "other"}}`)
		assert.Equal(t, "other", w.Field("ConfigMap/near", ".data.key"))
	})
}

func TestEjectKeepsAnAdoptedBudgetThatHasTheGeneratedName(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		const theirs = "PodDisruptionBudget/web-pdb"
		w.ForeignBudget("web-pdb", "minAvailable: 1, "+webSelector)
		uid := w.UID(theirs)
		w.BundleWith("app", "disruptionBudget: {adopt: true}", Workload("Deployment", "web"))
		w.AwaitField(theirs, ".spec.maxUnavailable", "1")
		w.AwaitReady("app")
		w.Bundle("app", Workload("Deployment", "web"))
		w.AwaitReady("app")

		AssertSays(t, w.Sheaf(0, "eject", "app").Stdout, "PodDisruptionBudget web-pdb released")
		w.AssertLetGo(theirs)
		assert.Equal(t, uid, w.UID(theirs))
	})
}

func TestEjectFinishesADeletionOnlyIfEveryObjectIsReleased(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := newWorld(t)
		c := w.start()
		w.Bundle("app", ConfigMap("settings"))
		w.AwaitReady("app")
		c.Stop()
		w.Patch("Bundle/app", "spec: {suspend: true}")
		w.Remove("Bundle/app")
		AssertSays(t, w.Sheaf(1, "eject", "app").Stderr, "the Bundle is being deleted")

		// This is what a run leaves that is interrupted just after its delete request.
		w.Patch("ConfigMap/settings", "metadata: {ownerReferences: null, labels: null, annotations: {sheaf.dev/ejected-from: app}}")
		w.Sheaf(0, "eject", "app")
		assert.False(t, w.Exists("Bundle/app"))
		w.AssertLetGo("ConfigMap/settings")
	})
}

func TestAnEjectionThatFailsKeepsTheHistory(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		w.BundleWith("app", AutoRollback, ConfigMap("settings"))
		w.AwaitRevision("app", 1)
		kubeconfig, _, err := w.User("ejector", "system:masters")
		require.NoError(t, err)
		cluster.Intercept("ejector", func(r *http.Request, send func() (*http.Response, error)) (*http.Response, error) {
			if r.Method == http.MethodPatch && path.Base(r.URL.Path) == "settings" {
				return nil, assert.AnError
			}
			return send()
		})
		AssertSays(t, w.TrySheaf(kubeconfig, "", "eject", "app").Stderr, "the Bundle stays")
		assert.True(t, w.Exists(w.revisionSecret(1)))
	})
}
