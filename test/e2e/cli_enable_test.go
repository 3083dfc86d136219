package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// waitingForOptIn has a Bundle wait for Widgets, to which the controller has no right.
func waitingForOptIn(t *testing.T) (w *world, crdName, roleID string) {
	t.Helper()
	w = running(t)
	w.denyCustomKinds()
	w.define("Widget", notOptedIn, withStatus)
	w.bundle("app", widget("db"))
	w.awaitUnready("app", v1.ReasonKindNotEnabled)
	return w, "widgets." + w.group, "ClusterRole/sheaf:kind:widgets." + w.group
}

func TestEnableIsAllThatAWaitingBundleNeedsAndDisableWarns(t *testing.T) {
	t.Parallel()
	w, name, role := waitingForOptIn(t)
	assert.Regexp(t, name+" +false +"+w.ns+"/app", w.sheaf(0, "kinds").stdout)
	assert.NotContains(t, w.sheaf(0, "kinds").stdout, "bundles.sheaf.dev")
	assert.Contains(t, w.sheaf(1, "enable", "widgts."+w.group).stderr, `did you mean "`+name)
	assert.Contains(t, w.sheaf(1, "enable", name, "--ready-when", "self.(").stderr, "the rule")
	assert.False(t, w.exists(role))

	w.sheaf(0, "enable", name, "--ready-when", "self.spec.size == 1")
	w.awaitReady("app")
	assert.Regexp(t, name+" +true +"+w.ns+"/app +self.spec.size == 1", w.sheaf(0, "kinds").stdout)

	warning := "Bundle " + w.ns + "/app uses this kind"
	assert.Contains(t, w.sheaf(0, "disable", name, "--dry-run").stderr, warning)
	assert.True(t, w.exists(role))
	assert.Contains(t, w.sheaf(0, "disable", name).stderr, warning)
	w.awaitUnready("app", v1.ReasonKindNotEnabled)
	assert.False(t, w.exists(role))
	assert.True(t, w.exists("Widget/db"))
}

func TestWhatEnablePrintsDoesTheSameWhenApplied(t *testing.T) {
	t.Parallel()
	w, name, role := waitingForOptIn(t)
	printed := w.sheaf(0, "enable", name, "--ready-when", "self.spec.size == 1", "--dry-run", "-o", "yaml").stdout
	assert.False(t, w.exists(role))
	assert.Empty(t, w.get("CustomResourceDefinition/"+name).GetAnnotations())

	w.runTool(w.Kubectl, printed, "apply", "--server-side", "--validate=false", "-f", "-")
	w.awaitReady("app")
}
