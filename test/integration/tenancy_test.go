package integration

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
	. "sheaf.dev/sheaf/test/kit"
)

const tenantPassword = "correct-horse"

func (w *world) keepPassword(name string) {
	w.T.Helper()
	w.Apply(fmt.Sprintf(`{apiVersion: v1, kind: Secret, metadata: {name: %s}, stringData: {password: %s}}`, name, tenantPassword))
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
	inBubble(t, func(t *testing.T) {
		w, there := running(t), newWorld(t)
		editor := w.As("edit")
		there.keepPassword("theirs")
		// The account at home has what its editor has; its namesake next door has more.
		w.Bind("RoleBinding", "deployer", "ClusterRole", "edit", w.Account("deployer"))
		there.Permit(there.Account("deployer"), "ConfigMap")
		there.Permit(there.Account("neighbour"), "ConfigMap")

		const rbac = "apiVersion: rbac.authorization.k8s.io/v1"
		const promotion = `roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: edit}, subjects: [{kind: User, name: friend}]`
		beyond := []string{
			Resource("role", `{`+rbac+`, kind: Role, metadata: {name: gain}}`),
			Resource("binding", `{`+rbac+`, kind: RoleBinding, metadata: {name: gain}, `+promotion+`}`),
			Resource("cluster-binding", `{`+rbac+`, kind: ClusterRoleBinding, metadata: {name: $NS-gain}, `+promotion+`}`),
			ConfigMapIn(there.NS, "gain"),
			copyOfSecret(there.NS, "theirs"),
		}
		editor.Bundle("plain", append(beyond, ConfigMap("home"))...)
		editor.BundleWith("acting", AsDeployer, append(beyond, ConfigMap("own"))...)
		for bundle, within := range map[string]string{"plain": "home", "acting": "own"} {
			for _, name := range []string{"role", "binding", "cluster-binding", "gain", "source-theirs"} {
				assert.Empty(t, w.AwaitState(bundle, name, v1.StateError, v1.ReasonForbidden).Of(name).UID)
			}
			w.AwaitState(bundle, within, v1.StateReady, "")
		}

		editor.BundleWith("borrowing", "serviceAccountName: neighbour", ConfigMapIn(there.NS, "gain"))
		w.AwaitStalled("borrowing", v1.ReasonForbidden, "neighbour does not exist")
		for _, name := range []string{there.NS + ":neighbour", there.NS + "/neighbour", "system:serviceaccount:" + there.NS + ":neighbour"} {
			_, err := editor.TryApply(Tester, w.Parse(BundleManifest("qualified", fmt.Sprintf("serviceAccountName: %q", name))))
			assert.True(t, apierrors.IsInvalid(err), "account %s: %v", name, err)
		}

		for _, id := range []string{"Role/gain", "RoleBinding/gain", "ClusterRoleBinding/" + w.NS + "-gain", "Secret/copy-theirs"} {
			assert.False(t, w.Exists(id), id)
		}
		assert.False(t, there.Exists("ConfigMap/gain"))
	})
}

func TestNoUserRoleWritesABundlesStatus(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := newWorld(t)
		const forged = `status: {pruning: [{name: victim, apiVersion: v1, kind: Secret, objectName: victim}]}`
		editor := w.As("edit")
		editor.Bundle("app")
		for _, role := range []string{"view", "edit", "admin"} {
			user := w.As(role)
			bundles, name := user.Locate("Bundle/app")
			_, err := bundles.UpdateStatus(w.Ctx, w.Get("Bundle/app"), metav1.UpdateOptions{})
			assert.True(t, apierrors.IsForbidden(err), "an update by %s: %v", role, err)
			_, err = bundles.Patch(w.Ctx, name, types.MergePatchType, w.JSON(forged), metav1.PatchOptions{}, "status")
			assert.True(t, apierrors.IsForbidden(err), "a patch by %s: %v", role, err)
		}
		editor.Patch("Bundle/app", forged)
		assert.Empty(t, w.Field("Bundle/app", ".status.pruning"))

		_, err := w.As("view").TryApply(Tester, w.Parse(BundleManifest("viewed", "")))
		assert.True(t, apierrors.IsForbidden(err), "a viewer's Bundle: %v", err)
	})
}

func TestAnAccountReadsNothingFromTheCacheThatItIsDenied(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		secret := func(name string) string {
			return Resource(name, `{apiVersion: v1, kind: Secret, metadata: {name: `+name+`}}`)
		}
		w.keepPassword("closed")
		w.keepPassword("open")
		// This Bundle brings the Secrets into the cache.
		w.Bundle("landlord", secret("held"), copyOfSecret(w.NS, "closed"))
		w.AwaitReady("landlord")

		deployer := w.Account("deployer")
		w.Apply(`{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: some},
		rules: [{apiGroups: [""], resources: [secrets], resourceNames: [open, copy-open, loot], verbs: ` + ManageVerbs + `}]}`)
		w.Bind("RoleBinding", "some", "Role", "some", deployer)
		w.BundleWith("app", AsDeployer, secret("held"), secret("absent"), copyOfSecret(w.NS, "open"), `
- name: closed
  spec: {reference: {apiVersion: v1, kind: Secret, name: closed}}
- name: loot
  references: [{name: value, resource: closed, path: data.password}]
  spec: {object: {apiVersion: v1, kind: Secret, metadata: {name: loot}, data: {password: "!{value}"}}}`)

		w.AwaitField("Secret/copy-open", ".data.password", base64.StdEncoding.EncodeToString([]byte(tenantPassword)))
		// What exists and what does not get the same answer.
		for _, name := range []string{"closed", "held", "absent"} {
			s := w.AwaitState("app", name, v1.StateError, v1.ReasonForbidden, "deployer may not get")
			assert.Empty(t, s.Of(name).UID)
		}
		w.AwaitState("app", "loot", v1.StateBlocked, v1.ReasonDependenciesNotReady)
		assert.False(t, w.Exists("Secret/loot"))
		assert.NotContains(t, Inline(w.Get("Bundle/app").Object["status"])+Inline(w.Events(t, "app")), "landlord")

		w.Permit(deployer, "Secret")
		w.AwaitState("app", "held", v1.StateError, v1.ReasonNotOwned, "Bundle landlord")
		w.AwaitObject("Secret/loot")
	})
}

func TestACircleNamesNoBundleThatTheAccountIsDenied(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		waitsFor := func(name string) string {
			return `- {name: next, spec: {reference: {apiVersion: sheaf.dev/v1, kind: Bundle, name: ` + name + `}}}`
		}
		deployer := w.Account("deployer")
		w.Apply(`{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: some},
		rules: [{apiGroups: [sheaf.dev], resources: [bundles], resourceNames: [open], verbs: [get]}]}`)
		w.Bind("RoleBinding", "some", "Role", "some", deployer)
		w.Bundle("hidden", waitsFor("app"))
		w.Bundle("open", waitsFor("hidden"))
		w.BundleWith("app", AsDeployer, waitsFor("open"))
		w.AwaitStalled("open", v1.ReasonInvalid, "open -> hidden -> app -> open")
		w.settle()
		s := w.AwaitStatus("app", func(c *assert.CollectT, s Status) { assert.NotEmpty(c, s.Of("next").UID) })
		// It may repeat what the status of "open" says, but must not find the cycle itself.
		assert.NotContains(t, s.Of("next").Message, "cycle: app ->")

		w.Permit(deployer, "Bundle")
		w.Eventually(func(c *assert.CollectT) {
			w.Nudge("app")
			assert.Contains(c, w.Field("Bundle/app", ".status.resources[0].message"), "cycle: app -> open -> hidden -> app")
		})
	})
}

func TestSheafNeverFallsBackToItsOwnRights(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		deployer := w.Account("deployer")
		grant := func(verbs string) {
			w.Apply(`{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: deployer},
			rules: [{apiGroups: [""], resources: [configmaps], verbs: ` + verbs + `}]}`)
		}
		configMaps := w.Kinds["ConfigMap"].GroupResource()
		grant(ManageVerbs)
		w.Bind("RoleBinding", "deployer", "Role", "deployer", deployer)
		for _, name := range []string{"repair", "prune"} {
			w.BundleWith(name, AsDeployer, ConfigMap(name))
			w.AwaitReady(name)
		}

		grant("[get]")
		w.AwaitAccess(deployer, "patch", configMaps, false)
		before := len(w.Requests())
		w.BundleWith("create", AsDeployer, ConfigMap("create"))
		w.Patch("ConfigMap/repair", "data: {key: edited}")
		w.Patch("Bundle/prune", "spec: {resources: []}")
		w.AwaitStalled("create", v1.ReasonForbidden, deployer)
		w.AwaitStalled("repair", v1.ReasonForbidden, deployer)
		w.AwaitStatus("prune", func(c *assert.CollectT, s Status) {
			require.Len(c, s.Pruning, 1)
			AssertSays(c, s.Pruning[0].Message, deployer, "cannot delete")
		})
		assert.Empty(t, w.Requests()[before:].On("configmaps").Writes().Succeeded())

		grant(ManageVerbs)
		w.AwaitObject("ConfigMap/create")
		w.AwaitField("ConfigMap/repair", ".data.key", "declared")
		w.AwaitGone("ConfigMap/prune")
	})
}

func TestTheDefaultAccountServesBundlesThatNameNoneOnceItArrives(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := newWorld(t)
		w.start(withDefaultAccount)
		w.Permit(w.Account("deployer"), "Secret")
		// The roles of an account that is gone must not count.
		w.Permit(w.Account("tenant"), "ConfigMap")
		w.Remove("ServiceAccount/tenant")

		secret := Resource("secret", `{apiVersion: v1, kind: Secret, metadata: {name: secret}}`)
		w.Bundle("app", ConfigMap("a"), secret)
		w.AwaitStalled("app", v1.ReasonForbidden, "tenant does not exist")
		assert.False(t, w.Exists("ConfigMap/a"))

		w.Account("tenant")
		w.AwaitState("app", "a", v1.StateReady, "")
		w.AwaitState("app", "secret", v1.StateError, v1.ReasonForbidden, "tenant may not get")
		w.Annotate("ServiceAccount/deployer", v1.AnnotationAllowBundles, "true")
		w.BundleWith("named", AsDeployer, secret)
		w.AwaitReady("named")
	})
}

func TestOneBundleInstallsACRDAndThenUsesIt(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		deployer := w.Account("deployer")
		w.Permit(deployer, "CustomResourceDefinition")
		var resources []string
		for name, c := range map[string]*CRD{"widget": w.NewCRD("Widget"), "gadget": w.NewCRD("Gadget", ClusterScoped)} {
			k := Kind{Namespaced: name == "widget"}
			k.Group, k.Version, k.Resource = w.Group, "v1", c.Spec.Names.Plural
			w.Kinds[c.Spec.Names.Kind] = k
			w.GrantKind(k.GroupResource())
			w.Permit(deployer, c.Spec.Names.Kind)
			resources = append(resources, Resource(name+"-crd", Inline(c)),
				Resource(name, `{apiVersion: $GROUP/v1, kind: `+c.Spec.Names.Kind+`, metadata: {name: a}}`, name+"-crd"))
		}
		w.BundleWith("app", Discarding, resources...)
		w.AwaitReady("app")
		assert.NotNil(t, metav1.GetControllerOf(w.Get("Widget/a")))
		assert.Empty(t, w.Get("Gadget/a").GetOwnerReferences())

		w.Remove("Bundle/app")
		w.AwaitGone("Bundle/app")
		for _, plural := range []string{"widgets", "gadgets"} {
			assert.False(t, w.Exists("CustomResourceDefinition/"+plural+"."+w.Group))
			assert.Len(t, w.Requests().On(plural).Only("delete").Succeeded(), 1, "%s go before their CRD", plural)
		}
	})
}
