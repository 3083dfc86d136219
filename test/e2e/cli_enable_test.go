package e2e

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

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

	w.sheaf(0, "enable", name, "--for-editors", "--ready-when", "self.spec.size == 1")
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
	printed := w.sheaf(0, "enable", name, "--for-editors", "--ready-when", "self.spec.size == 1", "--dry-run", "-o", "yaml").stdout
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
	assert.Equal(t, 2, strings.Count(w.sheaf(0, "enable", name, "gadgets."+w.group, "--watch-only", "--dry-run").stdout, "enabled"))

	absent := having(resource("absent", `{apiVersion: $GROUP/v1, kind: Absent, metadata: {name: a}}`), "optional: true")
	r := w.trySheaf(w.Kubeconfig, string(w.json(bundleManifest("app", "", widget("db"), absent))), "enable", "-f", "-", "--for-editors")
	assert.Equal(t, 1, strings.Count(r.stdout, "enabled"), r.stderr)
	w.awaitProgressing("app", "db")

	w.patch("Bundle/app", "metadata: {labels: {team: a}}")
	assertSays(t, w.sheaf(0, "status", "-l", "team=a").stdout, "app")
	assertSays(t, w.sheaf(0, "status", "-l", "team=b").stdout, "No Bundles")
}

// accessTo returns what "sheaf kinds" says of who can use an enabled kind.
func (w *world) accessTo(crdName string) string {
	w.t.Helper()
	type row struct{ CRD, Access string }
	var rows []row
	require.NoError(w.t, json.Unmarshal([]byte(w.sheaf(0, "kinds", "-o", "json").stdout), &rows))
	at := slices.IndexFunc(rows, func(r row) bool { return r.CRD == crdName })
	require.GreaterOrEqual(w.t, at, 0, "%s is not listed", crdName)
	return rows[at].Access
}

func TestEnableNeedsAChoiceUnlessEditHasTheKind(t *testing.T) {
	t.Parallel()
	w, name, role := waitingForOptIn(t)
	editor, widgets := w.as("edit"), w.kinds["Widget"].GroupResource()
	w.define("Gadget", notOptedIn, clusterScoped)
	gadgets := "gadgets." + w.group
	for _, flags := range [][]string{nil, {"--dry-run"}, {"--for-editors", "--watch-only"}} {
		assertSays(t, w.sheaf(1, append([]string{"enable", gadgets, name}, flags...)...).stderr, "--for-editors", "--watch-only")
	}
	w.sheaf(0, "enable", name, "--for-editors", "--dry-run")
	assert.NotContains(t, w.kubectl("get", "clusterroles", "-o", "name"), "."+w.group)
	assert.Empty(t, w.get("CustomResourceDefinition/"+gadgets).GetAnnotations())

	w.sheaf(0, "enable", gadgets)
	assertSays(t, w.sheaf(0, "enable", gadgets, name, "--for-editors").stdout, gadgets+" enabled, watch-only", name+" enabled, for-editors")
	editor.awaitObject("Widget/db")
	w.awaitAccess("edit-"+w.ns, "update", widgets, true)
	assert.Equal(t, "list watch", w.field("ClusterRole/sheaf:kind:"+gadgets, ".rules[*].verbs[*]"))
	assert.False(t, w.exists("ClusterRole/sheaf:edit:"+gadgets))

	w.sheaf(0, "disable", name)
	w.sheaf(1, "enable", name)
	w.awaitAccess("edit-"+w.ns, "get", widgets, false)

	// An operator's chart often adds its kinds to edit.
	grant := func(verbs string) {
		w.apply(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: $NS-editors, labels: {rbac.authorization.k8s.io/aggregate-to-edit: "true"}},
			rules: [{apiGroups: [$GROUP], resources: ["*"], verbs: ` + verbs + `}]}`)
	}
	grant("[get, list, watch]")
	w.sheaf(1, "enable", name)
	assert.False(t, w.exists(role))
	grant(manageVerbs)
	w.sheaf(0, "enable", name)
	assert.Equal(t, "for-editors", w.accessTo(name))
	w.sheaf(0, "disable", name)
	assert.True(t, w.exists("ClusterRole/"+w.ns+"-editors"))
}

func TestEnableNarrowsNoRoleAndKindsMarksOneThatLends(t *testing.T) {
	t.Parallel()
	w, name, role := waitingForOptIn(t)
	w.apply(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: "sheaf:kind:` + name + `", labels: {` + v1.LabelAggregate + `: "true"}},
		rules: [{apiGroups: [$GROUP], resources: [widgets], verbs: ` + manageVerbs + `}, {apiGroups: [$GROUP], resources: [widgets/finalizers], verbs: [update]}]}`)
	rules := w.field(role, ".rules")
	assertSays(t, w.sheaf(0, "enable", name, "--watch-only").stderr, "stays open to every Bundle", "sheaf disable")
	assert.Equal(t, rules, w.field(role, ".rules"))
	w.awaitProgressing("app", "db")
	assert.Regexp(t, name+" .* lends more than edit has: sheaf:kind:"+name, w.sheaf(0, "kinds").stdout)

	w.sheaf(0, "enable", name, "--for-editors")
	assert.Equal(t, rules, w.field(role, ".rules"))
	assert.NotContains(t, w.sheaf(0, "kinds").stdout, "sheaf:kind:"+name)
}
