package pack_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"sheaf.dev/sheaf/internal/cli/manifest"
	"sheaf.dev/sheaf/internal/cli/pack"
)

func tryPack(t *testing.T, o pack.Options, manifests ...string) (pack.Result, error) {
	t.Helper()
	docs, errs := manifest.Parse("f", strings.NewReader(strings.Join(manifests, "\n---\n")))
	require.Empty(t, errs)
	o.Name = "app"
	return pack.Pack(docs, o)
}

// besideOf names the objects that are printed beside a Bundle.
func besideOf(t *testing.T, r pack.Result) (names []string) {
	t.Helper()
	for _, obj := range r.Beside {
		m, err := meta.Accessor(obj)
		require.NoError(t, err)
		names = append(names, obj.GetObjectKind().GroupVersionKind().Kind+" "+m.GetNamespace()+"/"+m.GetName())
	}
	return names
}

func definition(plural, kind, scope string) string {
	return `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: ` + plural + `.example.com},
  spec: {group: example.com, scope: ` + scope + `, names: {kind: ` + kind + `, plural: ` + plural + `}}}`
}

func TestAnAccountWithMoreThanEditNeedsABundleNamespace(t *testing.T) {
	t.Parallel()
	const rbac = "{apiVersion: rbac.authorization.k8s.io/v1, metadata: {name: a}, kind: "
	for object, why := range map[string]string{
		core("Namespace", "prod"):                  "is cluster-scoped",
		rbac + "ClusterRole}":                      "is cluster-scoped",
		definition("widgets", "Widget", "Cluster"): "is cluster-scoped",
		rbac + "Role}":                             "gives out permissions",
		rbac + "RoleBinding, roleRef: {kind: ClusterRole, name: admin}}": "gives out permissions",
		core("ConfigMap", "a, namespace: other"):                         "is in another namespace",
		core("Secret", "a, namespace: other"):                            "is in another namespace",
		core("ResourceQuota", "a"):                                       "is not among the built-in kinds",
		core("ConfigMap", "a, namespace: prod"):                          "",
	} {
		o := pack.Options{Namespace: "prod", ServiceAccount: "deployer", Secrets: pack.Separate}
		if _, err := tryPack(t, o, object); why == "" {
			assert.NoError(t, err, object)
		} else {
			assert.Regexp(t, why+".*--bundle-namespace", err, object)
		}
		o.BundleNamespace = "admins"
		_, err := tryPack(t, o, object)
		assert.NoError(t, err, object)
	}
}

func TestABundleNamespaceMovesOnlyTheBundleAndItsAccount(t *testing.T) {
	t.Parallel()
	o := pack.Options{ServiceAccount: "deployer", BundleNamespace: "admins"}
	_, err := tryPack(t, o, core("ConfigMap", "a"))
	require.ErrorContains(t, err, "-n")

	o.Namespace = "prod"
	r, err := tryPack(t, o, core("Namespace", "prod"), core("ServiceAccount", "deployer"), core("ConfigMap", "b, namespace: prod"), core("ConfigMap", "c, namespace: admins"))
	require.NoError(t, err)
	assert.Equal(t, "admins", r.Bundle.Namespace)
	var namespaces []string
	for _, resource := range r.Bundle.Spec.Resources {
		var obj unstructured.Unstructured
		require.NoError(t, obj.UnmarshalJSON(resource.Spec.Object.Raw))
		namespaces = append(namespaces, obj.GetNamespace())
		assert.Empty(t, obj.GetAnnotations(), resource.Name)
		assert.Equal(t, obj.GetKind() == "Namespace", resource.Adopt, resource.Name)
	}
	assert.Equal(t, []string{"", "prod", "prod", ""}, namespaces)
	const role = "/sheaf:bundle:admins:app"
	assert.ElementsMatch(t, []string{
		"Namespace /prod", "ServiceAccount admins/deployer", "ClusterRole " + role, "ClusterRoleBinding " + role,
		"Role prod" + role, "RoleBinding prod" + role, "Role admins" + role, "RoleBinding admins" + role,
	}, besideOf(t, r))
}

func TestPackedKindsAreWatchOnlyUnlessTheyAreForEditors(t *testing.T) {
	t.Parallel()
	crds := []string{definition("widgets", "Widget", "Namespaced"), definition("gadgets", "Gadget", "Cluster"), core("ConfigMap", "a")}
	const widget, role = `{apiVersion: example.com/v1, kind: Widget, metadata: {name: a}}`, "ClusterRole /sheaf:"

	r, err := tryPack(t, pack.Options{CRDs: pack.Separate}, crds...)
	require.NoError(t, err)
	assert.Equal(t, []string{role + "watch:widgets.example.com", role + "watch:gadgets.example.com"}, besideOf(t, r)[2:])

	for _, crdsGo := range []pack.Placement{pack.Inline, pack.Separate} {
		_, err = tryPack(t, pack.Options{CRDs: crdsGo}, append(crds, widget)...)
		assert.ErrorContains(t, err, "--for-editors")
	}
	r, err = tryPack(t, pack.Options{CRDs: pack.Separate, ForEditors: true}, append(crds, widget)...)
	require.NoError(t, err)
	assert.Equal(t, []string{role + "edit:widgets.example.com", role + "manage:widgets.example.com", role + "watch:gadgets.example.com"}, besideOf(t, r)[2:])
}
