package e2e

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// applyAnywhere applies objects of several namespaces, which kubectl refuses together with --namespace.
func (w *world) applyAnywhere(manifests string) {
	w.t.Helper()
	everywhere := *w
	everywhere.ns = ""
	everywhere.runTool(w.Kubectl, manifests, "apply", "--server-side", "-f", "-")
}

// stream joins manifests, and fills in $NS and $GROUP.
func (w *world) stream(manifests ...string) string {
	w.t.Helper()
	var all []string
	for _, m := range manifests {
		all = append(all, string(w.json(m)))
	}
	return strings.Join(all, "\n---\n")
}

func TestAnEditorGainsNothingFromAPackedAccount(t *testing.T) {
	t.Parallel()
	w, admins := newWorld(t), running(t)
	const rbac = "apiVersion: rbac.authorization.k8s.io/v1"
	manifests := w.stream(
		`{apiVersion: v1, kind: ServiceAccount, metadata: {name: op}}`,
		`{apiVersion: v1, kind: Secret, metadata: {name: token}, stringData: {key: value}}`,
		`{apiVersion: apps/v1, kind: Deployment, metadata: {name: op}, spec: {replicas: 2, selector: {matchLabels: {app: op}}, template: {metadata: {labels: {app: op}},
			spec: {serviceAccountName: op, volumes: [{name: token, secret: {secretName: token}}], `+podSpec+`}}}}`,
		`{`+rbac+`, kind: ClusterRole, metadata: {name: $NS-op}, rules: [{apiGroups: [""], resources: [nodes], verbs: [get]}]}`,
		`{`+rbac+`, kind: ClusterRoleBinding, metadata: {name: $NS-op}, roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: $NS-op},
			subjects: [{kind: ServiceAccount, name: op, namespace: $NS}]}`)
	pack := []string{"pack", "app", "-n", w.ns, "-f", "-", "--service-account", "op", "--secrets=separate"}
	refused := w.offline(1, manifests, pack...)
	assertSays(t, refused.stderr, "ClusterRole "+w.ns+"-op is cluster-scoped", "every editor", "--bundle-namespace")
	assert.Empty(t, refused.stdout)

	w.applyAnywhere(w.offline(0, manifests, append(pack, "--bundle-namespace", admins.ns)...).stdout)
	admins.awaitReady("app")
	for _, id := range []string{"Secret/token", "Deployment/op", "PodDisruptionBudget/op-pdb"} {
		assert.True(t, w.exists(id), id)
		assert.False(t, admins.exists(id), id)
	}
	assert.False(t, w.exists("Bundle/app"))

	editor := w.as("edit")
	editor.ns = admins.ns
	editor.assertCannotRead("Bundle/app")
	_, err := editor.tryApply(tester, w.parse(bundleManifest("app", "")))
	assert.True(t, apierrors.IsForbidden(err), "%v", err)

	// The account of the same name that the editor can use has only what the manifests give it.
	w.start()
	editor.ns = w.ns
	editor.bundleWith("app", "serviceAccountName: op", having(resource("role",
		`{`+rbac+`, kind: ClusterRole, metadata: {name: $NS-op}, rules: [{apiGroups: ["*"], resources: ["*"], verbs: ["*"]}]}`), adopt))
	w.awaitStalled("app", v1.ReasonForbidden, "op may not get")
	assert.Equal(t, "get", w.field("ClusterRole/"+w.ns+"-op", ".rules[*].verbs[*]"))

	admins.removeBundle("app")
	for _, id := range []string{"Deployment/op", "ClusterRole/" + w.ns + "-op", "ClusterRoleBinding/" + w.ns + "-op"} {
		assert.False(t, w.exists(id), id)
	}
}

func TestPackGivesAKindToEditorsOnlyOpenlyAndNarrowsNoRole(t *testing.T) {
	t.Parallel()
	w := running(t)
	w.denyCustomKinds()
	definition := w.newCRD("Widget", notOptedIn)
	w.define("Widget", notOptedIn)
	widgets := w.kinds["Widget"].GroupResource()
	manifests := w.stream(inline(definition), `{apiVersion: $GROUP/v1, kind: Widget, metadata: {name: db}}`)
	pack := func(code int, flags ...string) commandResult {
		return w.offline(code, manifests, append([]string{"pack", "app", "-n", w.ns, "-f", "-", "--crds=separate"}, flags...)...)
	}
	assertSays(t, pack(1).stderr, "--for-editors", "--service-account")

	w.applyAnywhere(pack(0, "--service-account", "deployer").stdout)
	w.awaitReady("app")
	assert.Equal(t, "watch-only", w.accessTo(definition.Name))
	w.awaitAccess(w.user, "get", widgets, false)

	w.applyAnywhere(pack(0, "--for-editors").stdout)
	w.as("edit").awaitObject("Widget/db")
	w.awaitAccess(w.user, "patch", widgets, true)
	w.awaitReady("app")

	w.applyAnywhere(pack(0, "--service-account", "deployer").stdout)
	assert.Equal(t, "for-editors", w.accessTo(definition.Name))

	w.sheaf(0, "disable", definition.Name)
	w.awaitAccess(w.user, "list", widgets, false)
	w.awaitAccess("edit-"+w.ns, "get", widgets, false)
}
