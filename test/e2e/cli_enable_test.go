package e2e

import (
	"strings"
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

func TestEnableTakesSeveralCRDsOrAllThatAFileNeeds(t *testing.T) {
	t.Parallel()
	w, name, role := waitingForOptIn(t)
	w.define("Gadget", notOptedIn)
	assert.Contains(t, w.sheaf(1, "enable", name, "typos."+w.group).stderr, "typos")
	assert.False(t, w.exists(role))
	assert.Equal(t, 2, strings.Count(w.sheaf(0, "enable", name, "gadgets."+w.group, "--dry-run").stdout, "enabled"))

	absent := having(resource("absent", `{apiVersion: $GROUP/v1, kind: Absent, metadata: {name: a}}`), "optional: true")
	r := w.trySheaf(w.Kubeconfig, string(w.json(bundleManifest("app", "", widget("db"), absent))), "enable", "-f", "-")
	assert.Equal(t, 1, strings.Count(r.stdout, "enabled"), r.stderr)
	w.awaitProgressing("app", "db")

	w.patch("Bundle/app", "metadata: {labels: {team: a}}")
	assertSays(t, w.sheaf(0, "status", "-l", "team=a").stdout, "app")
	assertSays(t, w.sheaf(0, "status", "-l", "team=b").stdout, "No Bundles")
}
