package integration

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	. "sheaf.dev/sheaf/test/kit"
)

// nestedIn returns a resource whose object is a Bundle of one item.
func nestedIn(name, item string) string {
	return Resource(name, fmt.Sprintf(`{apiVersion: sheaf.dev/v1, kind: Bundle, metadata: {name: %s}, spec: {resources: [%s]}}`, name, strings.TrimPrefix(strings.TrimSpace(item), "- ")))
}

func TestDiffMarksTheDataThatAChangedChildWouldDelete(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		w.Define("Widget", holdsData)
		family := func(item string) string { return nestedIn("child", nestedIn("grandchild", item)) }
		w.Bundle("app", family(Having(Widget("db"), Discard)))
		w.AwaitReady("app")

		harmless := w.Diff(1, BundleManifest("app", "", family(Having(WidgetOf("db", "{size: 2}"), Discard)))).Stdout
		assert.NotContains(t, harmless, "DATA LOSS")
		assert.NotContains(t, harmless, "could not be checked")
		AssertSays(t, w.Diff(1, BundleManifest("app", "", family(Widget("renamed")))).Stdout, "change Bundle child", "DATA LOSS", "its Bundle grandchild")
		assert.Empty(t, w.Deletions())
	})
}

func TestDiffAndApplyMarkTheClaimsThatScalingDownDeletes(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		app := func(whenScaled, replicas string) string {
			db := WithSpec(Workload("StatefulSet", "db"), "persistentVolumeClaimRetentionPolicy: {whenScaled: "+whenScaled+"}")
			return BundleManifest("app", "", strings.Replace(db, "replicas: 2", "replicas: "+replicas, 1))
		}
		w.Apply(app("Delete", "2"))
		w.AwaitReady("app")

		assert.NotContains(t, w.Diff(1, app("Delete", "3")).Stdout, "DATA LOSS")
		assert.NotContains(t, w.Diff(1, app("Retain", "1")).Stdout, "DATA LOSS")
		AssertSays(t, w.Diff(1, app("Delete", "1")).Stdout, "DATA LOSS", "whenScaled: Retain")
		AssertSays(t, w.TrySheaf(w.Kubeconfig, string(w.JSON(app("Delete", "1"))), "apply", "-f", "-").Stderr, "DATA LOSS")
	})
}

func TestThePreviewOfARollbackSaysThatPrunedDataComesBackEmpty(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		w.Define("Widget", holdsData)
		w.BundleWith("app", KeepHistory, ConfigMap("settings"), Having(Widget("db"), Discard))
		w.AwaitRevision("app", 1)
		w.BundleWith("app", KeepHistory, ConfigMap("settings"))
		w.AwaitRevision("app", 2)
		AssertSays(t, w.Sheaf(0, "rollback", "app", "--dry-run").Stdout, "create Widget db", "it is created empty")
	})
}

func TestDiffDoesNotCallAChildSafeThatItCannotRead(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		w.Define("Widget", holdsData)
		w.Bundle("app", ConfigMap("settings"), nestedIn("child", nestedIn("grandchild", Widget("db"))))
		w.AwaitReady("app")
		reviewer := "narrow-" + w.NS
		w.Apply(`{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: narrow}, rules: [
			{apiGroups: [""], resources: [configmaps], verbs: ["*"]},
			{apiGroups: [sheaf.dev], resources: [bundles], verbs: [list]},
			{apiGroups: [sheaf.dev], resources: [bundles], resourceNames: [app, child], verbs: ["*"]}]}`)
		w.Bind("RoleBinding", "narrow", "Role", "narrow", reviewer)
		kubeconfig, _, err := w.User(reviewer)
		require.NoError(t, err)
		w.AwaitAccess(reviewer, "list", w.Kinds["Bundle"].GroupResource(), true)

		pruned := BundleManifest("app", "", ConfigMap("settings"))
		assert.NotContains(t, w.Diff(1, pruned).Stdout, "DATA LOSS")
		r := w.TrySheaf(kubeconfig, string(w.JSON(pruned)), "diff", "-f", "-")
		AssertSays(t, r.Stdout+r.Stderr, "prune Bundle child", "DATA LOSS is possible", `"grandchild" is forbidden`)
	})
}
