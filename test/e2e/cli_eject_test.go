package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestEjectLeavesTheObjectsOfOtherNamespacesAndNoMarker(t *testing.T) {
	t.Parallel()
	w, there := overNamespaces(t, "ConfigMap")
	w.permit(w.account("deployer"), "ConfigMap")
	w.bundleWith("app", asDeployer, configMapIn(there, "far"), configMap("near"))
	w.awaitReady("app")
	marker := "ConfigMap/sheaf-" + string(w.uid("Bundle/app"))
	w.sheaf(0, "eject", "app")
	w.barrier()
	there.assertLetGo("ConfigMap/far")
	assert.False(t, w.exists(marker))
	w.runTool(w.Kubectl, `{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "near"}, "data": {"key": "other"}}`, "apply", "--server-side", "-f", "-")
	assert.Equal(t, "other", w.field("ConfigMap/near", ".data.key"))
}

func TestEjectKeepsAnAdoptedBudgetThatHasTheGeneratedName(t *testing.T) {
	t.Parallel()
	w := running(t)
	const theirs = "PodDisruptionBudget/web-pdb"
	w.foreignBudget("web-pdb", "minAvailable: 1, "+webSelector)
	uid := w.uid(theirs)
	w.bundleWith("app", "disruptionBudget: {adopt: true}", workload("Deployment", "web"))
	w.awaitField(theirs, ".spec.maxUnavailable", "1")
	w.awaitReady("app")
	w.bundle("app", workload("Deployment", "web"))
	w.awaitReady("app")

	assertSays(t, w.sheaf(0, "eject", "app").stdout, "PodDisruptionBudget web-pdb released")
	w.assertLetGo(theirs)
	assert.Equal(t, uid, w.uid(theirs))
}

func TestEjectFinishesADeletionOnlyIfEveryObjectIsReleased(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	c := w.start()
	w.bundle("app", configMap("settings"))
	w.awaitReady("app")
	c.stop()
	w.patch("Bundle/app", "spec: {suspend: true}")
	w.remove("Bundle/app")
	assertSays(t, w.sheaf(1, "eject", "app").stderr, "the Bundle is being deleted")

	// This is what a run leaves that is interrupted just after its delete request.
	w.patch("ConfigMap/settings", "metadata: {ownerReferences: null, labels: null, annotations: {sheaf.dev/ejected-from: app}}")
	w.sheaf(0, "eject", "app")
	assert.False(t, w.exists("Bundle/app"))
	w.assertLetGo("ConfigMap/settings")
}
