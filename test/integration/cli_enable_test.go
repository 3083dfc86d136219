package integration

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	. "sheaf.dev/sheaf/test/kit"
)

// waitingForOptIn has a Bundle wait for Widgets, to which the controller has no right.
func waitingForOptIn(t *testing.T) (w *world, crdName, roleID string) {
	t.Helper()
	w = running(t)
	w.DenyCustomKinds()
	w.Define("Widget", NotOptedIn, WithStatus)
	w.Bundle("app", Widget("db"))
	w.AwaitUnready("app", v1.ReasonKindNotEnabled)
	return w, "widgets." + w.Group, "ClusterRole/sheaf:kind:widgets." + w.Group
}

func TestEnableIsAllThatAWaitingBundleNeedsAndDisableWarns(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w, name, role := waitingForOptIn(t)
		assert.Regexp(t, name+" +false +"+w.NS+"/app", w.Sheaf(0, "kinds").Stdout)
		assert.NotContains(t, w.Sheaf(0, "kinds").Stdout, "bundles.sheaf.dev")
		assert.Contains(t, w.Sheaf(1, "enable", "widgts."+w.Group).Stderr, `did you mean "`+name)
		assert.Contains(t, w.Sheaf(1, "enable", name, "--ready-when", "self.(").Stderr, "the rule")
		assert.False(t, w.Exists(role))

		w.Sheaf(0, "enable", name, "--for-editors", "--ready-when", "self.spec.size == 1")
		w.AwaitReady("app")
		assert.Regexp(t, name+" +true +"+w.NS+"/app +self.spec.size == 1", w.Sheaf(0, "kinds").Stdout)

		warning := "Bundle " + w.NS + "/app uses this kind"
		assert.Contains(t, w.Sheaf(0, "disable", name, "--dry-run").Stderr, warning)
		assert.True(t, w.Exists(role))
		assert.Contains(t, w.Sheaf(0, "disable", name).Stderr, warning)
		w.AwaitUnready("app", v1.ReasonKindNotEnabled)
		assert.False(t, w.Exists(role))
		assert.True(t, w.Exists("Widget/db"))
	})
}

func TestEnableBringsBackTheRulesOfAReplacedCRD(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w, name, _ := waitingForOptIn(t)
		crd := "CustomResourceDefinition/" + name
		w.Sheaf(0, "enable", name, "--for-editors", "--ready-when", "self.spec.size == 2", "--holds-data")
		w.AwaitProgressing("app", "db")
		before := w.Get(crd).GetAnnotations()

		w.Patch(crd, "metadata: {annotations: null}")
		w.AwaitStalled("app", v1.ReasonKindNotEnabled)
		AssertSays(t, w.Sheaf(0, "enable", name, "--for-editors").Stdout, "sheaf.dev/ready-when, sheaf.dev/holds-data again")
		w.AwaitProgressing("app", "db")
		assert.Equal(t, before, w.Get(crd).GetAnnotations())

		w.Patch(crd, "metadata: {annotations: {sheaf.dev/ready-when: null}}")
		w.Sheaf(0, "enable", name, "--for-editors")
		assert.NotContains(t, w.Get(crd).GetAnnotations(), v1.AnnotationReadyWhen, "a rule that a person removes stays removed")
	})
}

func TestWhatEnablePrintsDoesTheSameWhenApplied(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w, name, role := waitingForOptIn(t)
		printed := w.Sheaf(0, "enable", name, "--for-editors", "--ready-when", "self.spec.size == 1", "--dry-run", "-o", "yaml").Stdout
		assert.False(t, w.Exists(role))
		assert.Empty(t, w.Get("CustomResourceDefinition/"+name).GetAnnotations())

		w.ApplyAll(printed)
		w.AwaitReady("app")
	})
}

func TestEnableTakesSeveralCRDsOrAllThatAFileNeeds(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w, name, role := waitingForOptIn(t)
		w.Define("Gadget", NotOptedIn)
		assert.Contains(t, w.Sheaf(1, "enable", name, "typos."+w.Group).Stderr, "typos")
		assert.False(t, w.Exists(role))
		assert.Equal(t, 2, strings.Count(w.Sheaf(0, "enable", name, "gadgets."+w.Group, "--watch-only", "--dry-run").Stdout, "enabled"))

		absent := Having(Resource("absent", `{apiVersion: $GROUP/v1, kind: Absent, metadata: {name: a}}`), "optional: true")
		r := w.TrySheaf(w.Kubeconfig, string(w.JSON(BundleManifest("app", "", Widget("db"), absent))), "enable", "-f", "-", "--for-editors")
		assert.Equal(t, 1, strings.Count(r.Stdout, "enabled"), r.Stderr)
		w.AwaitProgressing("app", "db")

		w.Patch("Bundle/app", "metadata: {labels: {team: a}}")
		AssertSays(t, w.Sheaf(0, "status", "-l", "team=a").Stdout, "app")
		AssertSays(t, w.Sheaf(0, "status", "-l", "team=b").Stdout, "No Bundles")
	})
}

// accessTo returns what "sheaf kinds" says of who can use an enabled kind.
func (w *world) accessTo(crdName string) string {
	w.T.Helper()
	type row struct{ CRD, Access string }
	var rows []row
	require.NoError(w.T, json.Unmarshal([]byte(w.Sheaf(0, "kinds", "-o", "json").Stdout), &rows))
	at := slices.IndexFunc(rows, func(r row) bool { return r.CRD == crdName })
	require.GreaterOrEqual(w.T, at, 0, "%s is not listed", crdName)
	return rows[at].Access
}

func TestEnableNeedsAChoiceUnlessEditHasTheKind(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w, name, role := waitingForOptIn(t)
		editor, widgets := w.As("edit"), w.Kinds["Widget"].GroupResource()
		w.Define("Gadget", NotOptedIn, ClusterScoped)
		gadgets := "gadgets." + w.Group
		for _, flags := range [][]string{nil, {"--dry-run"}, {"--for-editors", "--watch-only"}} {
			AssertSays(t, w.Sheaf(1, append([]string{"enable", gadgets, name}, flags...)...).Stderr, "--for-editors", "--watch-only")
		}
		w.Sheaf(0, "enable", name, "--for-editors", "--dry-run")
		assert.NotContains(t, w.Names("ClusterRole", ""), "."+w.Group)
		assert.Empty(t, w.Get("CustomResourceDefinition/"+gadgets).GetAnnotations())

		w.Sheaf(0, "enable", gadgets)
		AssertSays(t, w.Sheaf(0, "enable", gadgets, name, "--for-editors").Stdout, gadgets+" enabled, watch-only", name+" enabled, for-editors")
		editor.AwaitObject("Widget/db")
		w.AwaitAccess("edit-"+w.NS, "update", widgets, true)
		assert.Equal(t, "list watch", w.Field("ClusterRole/sheaf:kind:"+gadgets, ".rules[*].verbs[*]"))
		assert.False(t, w.Exists("ClusterRole/sheaf:edit:"+gadgets))

		w.Sheaf(0, "disable", name)
		w.Sheaf(1, "enable", name)
		w.AwaitAccess("edit-"+w.NS, "get", widgets, false)

		// An operator's chart often adds its kinds to edit.
		grant := func(verbs string) {
			w.Apply(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: $NS-editors, labels: {rbac.authorization.k8s.io/aggregate-to-edit: "true"}},
			rules: [{apiGroups: [$GROUP], resources: ["*"], verbs: ` + verbs + `}]}`)
		}
		grant("[get, list, watch]")
		w.Sheaf(1, "enable", name)
		assert.False(t, w.Exists(role))
		grant(ManageVerbs)
		w.Sheaf(0, "enable", name)
		assert.Equal(t, "for-editors", w.accessTo(name))
		w.Sheaf(0, "disable", name)
		assert.True(t, w.Exists("ClusterRole/"+w.NS+"-editors"))
	})
}

func TestEnableNarrowsNoRoleAndKindsMarksOneThatLends(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w, name, role := waitingForOptIn(t)
		w.Apply(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: "sheaf:kind:` + name + `", labels: {` + v1.LabelAggregate + `: "true"}},
		rules: [{apiGroups: [$GROUP], resources: [widgets], verbs: ` + ManageVerbs + `}, {apiGroups: [$GROUP], resources: [widgets/finalizers], verbs: [update]}]}`)
		rules := w.Field(role, ".rules")
		AssertSays(t, w.Sheaf(0, "enable", name, "--watch-only").Stderr, "stays open to every Bundle", "sheaf disable")
		assert.Equal(t, rules, w.Field(role, ".rules"))
		w.AwaitProgressing("app", "db")
		assert.Regexp(t, name+" .* lends more than edit has: sheaf:kind:"+name, w.Sheaf(0, "kinds").Stdout)

		w.Sheaf(0, "enable", name, "--for-editors")
		assert.Equal(t, rules, w.Field(role, ".rules"))
		assert.NotContains(t, w.Sheaf(0, "kinds").Stdout, "sheaf:kind:"+name)
	})
}
