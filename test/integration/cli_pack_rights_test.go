package integration

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	. "sheaf.dev/sheaf/test/kit"
)

// stream joins manifests, and fills in $NS and $GROUP.
func (w *world) stream(manifests ...string) string {
	w.T.Helper()
	var all []string
	for _, m := range manifests {
		all = append(all, string(w.JSON(m)))
	}
	return strings.Join(all, "\n---\n")
}

func TestAnEditorGainsNothingFromAPackedAccount(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w, admins := newWorld(t), running(t)
		const rbac = "apiVersion: rbac.authorization.k8s.io/v1"
		manifests := w.stream(
			`{apiVersion: v1, kind: ServiceAccount, metadata: {name: op}}`,
			`{apiVersion: v1, kind: Secret, metadata: {name: token}, stringData: {key: value}}`,
			`{apiVersion: apps/v1, kind: Deployment, metadata: {name: op}, spec: {replicas: 2, selector: {matchLabels: {app: op}}, template: {metadata: {labels: {app: op}},
			spec: {serviceAccountName: op, volumes: [{name: token, secret: {secretName: token}}], `+PodSpec+`}}}}`,
			`{`+rbac+`, kind: ClusterRole, metadata: {name: $NS-op}, rules: [{apiGroups: [""], resources: [nodes], verbs: [get]}]}`,
			`{`+rbac+`, kind: ClusterRoleBinding, metadata: {name: $NS-op}, roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: $NS-op},
			subjects: [{kind: ServiceAccount, name: op, namespace: $NS}]}`)
		pack := []string{"pack", "app", "-n", w.NS, "-f", "-", "--service-account", "op", "--secrets=separate"}
		refused := w.Offline(1, manifests, pack...)
		AssertSays(t, refused.Stderr, "ClusterRole "+w.NS+"-op is cluster-scoped", "every editor", "--bundle-namespace")
		assert.Empty(t, refused.Stdout)

		w.ApplyAll(w.Offline(0, manifests, append(pack, "--bundle-namespace", admins.NS)...).Stdout)
		admins.AwaitReady("app")
		for _, id := range []string{"Secret/token", "Deployment/op", "PodDisruptionBudget/op-pdb"} {
			assert.True(t, w.Exists(id), id)
			assert.False(t, admins.Exists(id), id)
		}
		assert.False(t, w.Exists("Bundle/app"))

		editor := w.As("edit")
		editor.NS = admins.NS
		editor.AssertCannotRead("Bundle/app")
		_, err := editor.TryApply(Tester, w.Parse(BundleManifest("app", "")))
		assert.True(t, apierrors.IsForbidden(err), "%v", err)

		// The account of the same name that the editor can use has only what the manifests give it.
		w.start()
		editor.NS = w.NS
		editor.BundleWith("app", "serviceAccountName: op", Having(Resource("role",
			`{`+rbac+`, kind: ClusterRole, metadata: {name: $NS-op}, rules: [{apiGroups: ["*"], resources: ["*"], verbs: ["*"]}]}`), Adopt))
		w.AwaitStalled("app", v1.ReasonForbidden, "op may not get")
		assert.Equal(t, "get", w.Field("ClusterRole/"+w.NS+"-op", ".rules[*].verbs[*]"))

		admins.RemoveBundle("app")
		for _, id := range []string{"Deployment/op", "ClusterRole/" + w.NS + "-op", "ClusterRoleBinding/" + w.NS + "-op"} {
			assert.False(t, w.Exists(id), id)
		}
	})
}

func TestPackGivesAKindToEditorsOnlyOpenlyAndNarrowsNoRole(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		w.DenyCustomKinds()
		definition := w.NewCRD("Widget", NotOptedIn)
		w.Define("Widget", NotOptedIn)
		widgets := w.Kinds["Widget"].GroupResource()
		manifests := w.stream(Inline(definition), `{apiVersion: $GROUP/v1, kind: Widget, metadata: {name: db}}`)
		pack := func(code int, flags ...string) CommandResult {
			return w.Offline(code, manifests, append([]string{"pack", "app", "-n", w.NS, "-f", "-", "--crds=separate"}, flags...)...)
		}
		AssertSays(t, pack(1).Stderr, "--for-editors", "--service-account")

		w.ApplyAll(pack(0, "--service-account", "deployer").Stdout)
		w.AwaitReady("app")
		assert.Equal(t, "watch-only", w.accessTo(definition.Name))
		w.AwaitAccess(w.ControllerUser, "get", widgets, false)

		w.ApplyAll(pack(0, "--for-editors").Stdout)
		w.As("edit").AwaitObject("Widget/db")
		w.AwaitAccess(w.ControllerUser, "patch", widgets, true)
		w.AwaitReady("app")

		w.ApplyAll(pack(0, "--service-account", "deployer").Stdout)
		assert.Equal(t, "for-editors", w.accessTo(definition.Name))

		w.Sheaf(0, "disable", definition.Name)
		w.AwaitAccess(w.ControllerUser, "list", widgets, false)
		w.AwaitAccess("edit-"+w.NS, "get", widgets, false)
	})
}
