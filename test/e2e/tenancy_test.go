package e2e

import (
	"encoding/base64"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

const tenantPassword = "correct-horse"

func (w *world) keepPassword(name string) {
	w.t.Helper()
	w.apply(fmt.Sprintf(`{apiVersion: v1, kind: Secret, metadata: {name: %s}, stringData: {password: %s}}`, name, tenantPassword))
}

// copyOfSecret is two resources: "source-<name>" reads a Secret, and "copy-<name>" puts its password in another.
func copyOfSecret(namespace, name string) string {
	return fmt.Sprintf(`
- name: source-%[2]s
  spec: {reference: {apiVersion: v1, kind: Secret, namespace: %[1]s, name: %[2]s}}
- name: copy-%[2]s
  references: [{name: value, resource: source-%[2]s, path: data.password}]
  spec: {object: {apiVersion: v1, kind: Secret, metadata: {name: copy-%[2]s}, data: {password: "!{value}"}}}`, namespace, name)
}

func TestAnEditorGainsNothingThroughABundle(t *testing.T) {
	t.Parallel()
	w, there := running(t), newWorld(t)
	editor := w.as("edit")
	there.keepPassword("theirs")
	// The account at home has what its editor has; its namesake next door has more.
	w.bind("RoleBinding", "deployer", "ClusterRole", "edit", w.account("deployer"))
	there.permit(there.account("deployer"), "ConfigMap")
	there.permit(there.account("neighbour"), "ConfigMap")

	const rbac = "apiVersion: rbac.authorization.k8s.io/v1"
	const promotion = `roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: edit}, subjects: [{kind: User, name: friend}]`
	beyond := []string{
		resource("role", `{`+rbac+`, kind: Role, metadata: {name: gain}}`),
		resource("binding", `{`+rbac+`, kind: RoleBinding, metadata: {name: gain}, `+promotion+`}`),
		resource("cluster-binding", `{`+rbac+`, kind: ClusterRoleBinding, metadata: {name: $NS-gain}, `+promotion+`}`),
		configMapIn(there, "gain"),
		copyOfSecret(there.ns, "theirs"),
	}
	editor.bundle("plain", append(beyond, configMap("home"))...)
	editor.bundleWith("acting", asDeployer, append(beyond, configMap("own"))...)
	for bundle, within := range map[string]string{"plain": "home", "acting": "own"} {
		for _, name := range []string{"role", "binding", "cluster-binding", "gain", "source-theirs"} {
			assert.Empty(t, w.awaitState(bundle, name, v1.StateError, v1.ReasonForbidden).of(name).UID)
		}
		w.awaitState(bundle, within, v1.StateReady, "")
	}

	editor.bundleWith("borrowing", "serviceAccountName: neighbour", configMapIn(there, "gain"))
	w.awaitStalled("borrowing", v1.ReasonForbidden, "neighbour does not exist")
	for _, name := range []string{there.ns + ":neighbour", there.ns + "/neighbour", "system:serviceaccount:" + there.ns + ":neighbour"} {
		_, err := editor.tryApply(tester, w.parse(bundleManifest("qualified", fmt.Sprintf("serviceAccountName: %q", name))))
		assert.True(t, apierrors.IsInvalid(err), "account %s: %v", name, err)
	}

	for _, id := range []string{"Role/gain", "RoleBinding/gain", "ClusterRoleBinding/" + w.ns + "-gain", "Secret/copy-theirs"} {
		assert.False(t, w.exists(id), id)
	}
	assert.False(t, there.exists("ConfigMap/gain"))
}

func TestNoUserRoleWritesABundlesStatus(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	const forged = `status: {pruning: [{name: victim, apiVersion: v1, kind: Secret, objectName: victim}]}`
	editor := w.as("edit")
	editor.bundle("app")
	for _, role := range []string{"view", "edit", "admin"} {
		user := w.as(role)
		bundles, name := user.locate("Bundle/app")
		_, err := bundles.UpdateStatus(w.ctx, w.get("Bundle/app"), metav1.UpdateOptions{})
		assert.True(t, apierrors.IsForbidden(err), "an update by %s: %v", role, err)
		_, err = bundles.Patch(w.ctx, name, types.MergePatchType, w.json(forged), metav1.PatchOptions{}, "status")
		assert.True(t, apierrors.IsForbidden(err), "a patch by %s: %v", role, err)
	}
	editor.patch("Bundle/app", forged)
	assert.Empty(t, w.field("Bundle/app", ".status.pruning"))

	_, err := w.as("view").tryApply(tester, w.parse(bundleManifest("viewed", "")))
	assert.True(t, apierrors.IsForbidden(err), "a viewer's Bundle: %v", err)
}

func TestAnAccountReadsNothingFromTheCacheThatItIsDenied(t *testing.T) {
	t.Parallel()
	w := running(t)
	secret := func(name string) string {
		return resource(name, `{apiVersion: v1, kind: Secret, metadata: {name: `+name+`}}`)
	}
	w.keepPassword("closed")
	w.keepPassword("open")
	// This Bundle brings the Secrets into the cache.
	w.bundle("landlord", secret("held"), copyOfSecret(w.ns, "closed"))
	w.awaitReady("landlord")

	deployer := w.account("deployer")
	w.apply(`{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: some},
		rules: [{apiGroups: [""], resources: [secrets], resourceNames: [open, copy-open, loot], verbs: ` + manageVerbs + `}]}`)
	w.bind("RoleBinding", "some", "Role", "some", deployer)
	w.bundleWith("app", asDeployer, secret("held"), secret("absent"), copyOfSecret(w.ns, "open"), `
- name: closed
  spec: {reference: {apiVersion: v1, kind: Secret, name: closed}}
- name: loot
  references: [{name: value, resource: closed, path: data.password}]
  spec: {object: {apiVersion: v1, kind: Secret, metadata: {name: loot}, data: {password: "!{value}"}}}`)

	w.awaitField("Secret/copy-open", ".data.password", base64.StdEncoding.EncodeToString([]byte(tenantPassword)))
	// What exists and what does not get the same answer.
	for _, name := range []string{"closed", "held", "absent"} {
		s := w.awaitState("app", name, v1.StateError, v1.ReasonForbidden, "deployer may not get")
		assert.Empty(t, s.of(name).UID)
	}
	w.awaitState("app", "loot", v1.StateBlocked, v1.ReasonDependenciesNotReady)
	assert.False(t, w.exists("Secret/loot"))
	assert.NotContains(t, inline(w.get("Bundle/app").Object["status"])+inline(w.events(t, "app")), "landlord")

	w.permit(deployer, "Secret")
	w.awaitState("app", "held", v1.StateError, v1.ReasonNotOwned, "Bundle landlord")
	w.awaitObject("Secret/loot")
}

func TestACircleNamesNoBundleThatTheAccountIsDenied(t *testing.T) {
	t.Parallel()
	w := running(t)
	waitsFor := func(name string) string {
		return `- {name: next, spec: {reference: {apiVersion: sheaf.dev/v1, kind: Bundle, name: ` + name + `}}}`
	}
	deployer := w.account("deployer")
	w.apply(`{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: some},
		rules: [{apiGroups: [sheaf.dev], resources: [bundles], resourceNames: [open], verbs: [get]}]}`)
	w.bind("RoleBinding", "some", "Role", "some", deployer)
	w.bundle("hidden", waitsFor("app"))
	w.bundle("open", waitsFor("hidden"))
	w.bundleWith("app", asDeployer, waitsFor("open"))
	w.awaitStalled("open", v1.ReasonInvalid, "open -> hidden -> app -> open")
	w.settle()
	s := w.awaitStatus("app", func(c *assert.CollectT, s status) { assert.NotEmpty(c, s.of("next").UID) })
	// It may repeat what the status of "open" says, but must not find the cycle itself.
	assert.NotContains(t, s.of("next").Message, "cycle: app ->")

	w.permit(deployer, "Bundle")
	w.eventually(func(c *assert.CollectT) {
		w.nudge("app")
		assert.Contains(c, w.field("Bundle/app", ".status.resources[0].message"), "cycle: app -> open -> hidden -> app")
	})
}

func TestSheafNeverFallsBackToItsOwnRights(t *testing.T) {
	t.Parallel()
	w := running(t)
	deployer := w.account("deployer")
	grant := func(verbs string) {
		w.apply(`{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: deployer},
			rules: [{apiGroups: [""], resources: [configmaps], verbs: ` + verbs + `}]}`)
	}
	configMaps := w.kinds["ConfigMap"].GroupResource()
	grant(manageVerbs)
	w.bind("RoleBinding", "deployer", "Role", "deployer", deployer)
	for _, name := range []string{"repair", "prune"} {
		w.bundleWith(name, asDeployer, configMap(name))
		w.awaitReady(name)
	}

	grant("[get]")
	w.awaitAccess(deployer, "patch", configMaps, false)
	before := len(w.requests())
	w.bundleWith("create", asDeployer, configMap("create"))
	w.patch("ConfigMap/repair", "data: {key: edited}")
	w.patch("Bundle/prune", "spec: {resources: []}")
	w.awaitStalled("create", v1.ReasonForbidden, deployer)
	w.awaitStalled("repair", v1.ReasonForbidden, deployer)
	w.awaitStatus("prune", func(c *assert.CollectT, s status) {
		require.Len(c, s.Pruning, 1)
		assertSays(c, s.Pruning[0].Message, deployer, "cannot delete")
	})
	assert.Empty(t, w.requests()[before:].on("configmaps").writes().succeeded())

	grant(manageVerbs)
	w.awaitObject("ConfigMap/create")
	w.awaitField("ConfigMap/repair", ".data.key", "declared")
	w.awaitGone("ConfigMap/prune")
}

func TestTheDefaultAccountServesBundlesThatNameNoneOnceItArrives(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.start("--default-service-account=tenant")
	w.permit(w.account("deployer"), "Secret")
	// The roles of an account that is gone must not count.
	w.permit(w.account("tenant"), "ConfigMap")
	w.remove("ServiceAccount/tenant")

	secret := resource("secret", `{apiVersion: v1, kind: Secret, metadata: {name: secret}}`)
	w.bundle("app", configMap("a"), secret)
	w.awaitStalled("app", v1.ReasonForbidden, "tenant does not exist")
	assert.False(t, w.exists("ConfigMap/a"))

	w.account("tenant")
	w.awaitState("app", "a", v1.StateReady, "")
	w.awaitState("app", "secret", v1.StateError, v1.ReasonForbidden, "tenant may not get")
	w.annotate("ServiceAccount/deployer", v1.AnnotationAllowBundles, "true")
	w.bundleWith("named", asDeployer, secret)
	w.awaitReady("named")
}

func TestOneBundleInstallsACRDAndThenUsesIt(t *testing.T) {
	t.Parallel()
	w := running(t)
	deployer := w.account("deployer")
	w.permit(deployer, "CustomResourceDefinition")
	var resources []string
	for name, c := range map[string]*crd{"widget": w.newCRD("Widget"), "gadget": w.newCRD("Gadget", clusterScoped)} {
		k := kind{namespaced: name == "widget"}
		k.Group, k.Version, k.Resource = w.group, "v1", c.Spec.Names.Plural
		w.kinds[c.Spec.Names.Kind] = k
		w.grantKind(k.GroupResource())
		w.permit(deployer, c.Spec.Names.Kind)
		resources = append(resources, resource(name+"-crd", inline(c)),
			resource(name, `{apiVersion: $GROUP/v1, kind: `+c.Spec.Names.Kind+`, metadata: {name: a}}`, name+"-crd"))
	}
	w.bundleWith("app", discarding, resources...)
	w.awaitReady("app")
	assert.NotNil(t, metav1.GetControllerOf(w.get("Widget/a")))
	assert.Empty(t, w.get("Gadget/a").GetOwnerReferences())

	w.remove("Bundle/app")
	w.awaitGone("Bundle/app")
	for _, plural := range []string{"widgets", "gadgets"} {
		assert.False(t, w.exists("CustomResourceDefinition/"+plural+"."+w.group))
		assert.Len(t, w.requests().on(plural).only("delete").succeeded(), 1, "%s go before their CRD", plural)
	}
}

func TestAFailedWatchNamesTheMissingRoleAndLeavesTheControllerReady(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.denyCustomKinds()
	w.define("Widget")
	c := w.start()
	w.bundle("app", widget("db"))
	rule := fmt.Sprintf(`{apiGroups: [%q], resources: ["widgets"], verbs: %s}`, w.group, manageVerbs)
	w.awaitUnready("app", v1.ReasonWatchFailed, v1.LabelAggregate+"=true", "sheaf enable widgets."+w.group)
	assert.Equal(t, "ok", c.fetch(t, c.probeAddress, "/readyz"))

	w.apply(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole,
		metadata: {name: $NS-widgets, labels: {` + v1.LabelAggregate + `: "true"}}, rules: [` + rule + `]}`)
	w.awaitReady("app")
}
