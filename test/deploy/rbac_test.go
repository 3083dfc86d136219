package deploy

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"sheaf.dev/sheaf/internal/bundle/access"
)

const everywhere = ""

type resources = sets.Set[schema.GroupResource]

func named(names ...string) resources {
	all := resources{}
	for _, name := range names {
		all.Insert(schema.ParseGroupResource(name))
	}
	return all
}

// rights holds the resources that each verb is allowed on, whatever their names.
type rights map[string]resources

func (r rights) add(rules []rbacv1.PolicyRule) {
	for _, rule := range rules {
		if len(rule.ResourceNames) > 0 {
			continue
		}
		for _, verb := range rule.Verbs {
			for _, group := range rule.APIGroups {
				for _, resource := range rule.Resources {
					r[verb] = r[verb].Union(sets.New(schema.GroupResource{Group: group, Resource: resource}))
				}
			}
		}
	}
}

// granted follows the release's bindings, and returns its rights by namespace.
func granted(t *testing.T, r release) map[string]rights {
	objects := r.render(t)
	type role struct{ namespace, name string }
	rules := map[role][]rbacv1.PolicyRule{}
	for _, o := range slices.Concat(ofKind[rbacv1.ClusterRole](t, objects, "ClusterRole"), ofKind[rbacv1.ClusterRole](t, objects, "Role")) {
		rules[role{o.Namespace, o.Name}] = o.Rules
	}
	all := map[string]rights{}
	for _, b := range slices.Concat(ofKind[rbacv1.RoleBinding](t, objects, "ClusterRoleBinding"), ofKind[rbacv1.RoleBinding](t, objects, "RoleBinding")) {
		bound := role{name: b.RoleRef.Name}
		if b.RoleRef.Kind == "Role" {
			bound.namespace = b.Namespace
		}
		require.Contains(t, rules, bound)
		if all[b.Namespace] == nil {
			all[b.Namespace] = rights{}
		}
		all[b.Namespace].add(rules[bound])
	}
	return all
}

func TestTheControllerWritesJustWhatAnyBundleMay(t *testing.T) {
	may := granted(t, withValues(""))[everywhere]
	managed := access.Allowed.Union(named("bundles.sheaf.dev"))
	const crds = "customresourcedefinitions.apiextensions.k8s.io"

	assert.ElementsMatch(t, []string{"get", "list", "watch", "create", "update", "patch", "delete", "impersonate"}, sets.KeySet(may).UnsortedList())
	assert.Equal(t, managed.Union(named(crds, "podmoves.sheaf.dev")), may["get"])
	assert.Equal(t, managed.Union(named(crds, "events")), may["create"])
	assert.Equal(t, managed.Union(named("events")), may["patch"])
	assert.Equal(t, managed, may["delete"])
	assert.Equal(t, named("bundles/status.sheaf.dev"), may["update"])
	assert.Equal(t, named("serviceaccounts"), may["impersonate"])
	assert.Empty(t, managed.Difference(may["list"]))
	assert.Equal(t, may["list"], may["watch"])
}

func TestNoRuleHasAWildcard(t *testing.T) {
	for _, values := range []string{"", "watchNamespace: prod"} {
		text, err := withValues(values).template()
		require.NoError(t, err)
		assert.NotContains(t, text, "*")
	}
}

func TestOneNamespaceModeReachesNoOther(t *testing.T) {
	all := granted(t, withValues("{watchNamespace: prod, crds: {install: false}}"))
	crds := named("customresourcedefinitions.apiextensions.k8s.io")
	watched := crds.Union(named("storageclasses.storage.k8s.io"))

	assert.Len(t, all, 3)
	assert.Equal(t, rights{"get": crds, "list": watched, "watch": watched}, all[everywhere])
	assert.Equal(t, access.Allowed.Union(named("bundles.sheaf.dev")), all["prod"]["delete"])
	assert.Equal(t, named("leases.coordination.k8s.io", "events"), all["sheaf-system"]["create"])
}

func TestImpersonationCanBeWithheld(t *testing.T) {
	may := granted(t, withValues("rbac: {impersonate: false}"))[everywhere]
	assert.Empty(t, may["impersonate"])
	assert.Equal(t, named("storageclasses.storage.k8s.io"), may["list"].Difference(may["get"]))
}

// ofUsers returns what the chart adds to each standard role, apart from what that gets from the one below it.
func ofUsers(t *testing.T, values string) map[string]rights {
	users := map[string]rights{"view": {}, "edit": {}, "admin": {}}
	for _, role := range ofKind[rbacv1.ClusterRole](t, withValues(values).render(t), "ClusterRole") {
		for name, may := range users {
			if role.Labels["rbac.authorization.k8s.io/aggregate-to-"+name] == "true" {
				may.add(role.Rules)
			}
		}
	}
	return users
}

func TestUsersWriteBundlesButNeverTheirStatus(t *testing.T) {
	users := ofUsers(t, "")
	for _, verb := range []string{"create", "update", "patch", "delete"} {
		assert.Equal(t, named("bundles.sheaf.dev"), users["edit"][verb], verb)
		assert.Equal(t, named("bundles.sheaf.dev"), users["admin"][verb], verb)
	}
}

func TestViewReadsBundlesAndInstancesOnlyIfAsked(t *testing.T) {
	reads := func(r resources) rights { return rights{"get": r, "list": r, "watch": r} }
	moves, private := named("podmoves.sheaf.dev"), named("bundles.sheaf.dev", "bundles/status.sheaf.dev", "*.apps.sheaf.dev")

	users := ofUsers(t, "templates: {enabled: true}")
	assert.Equal(t, reads(moves), users["view"])
	assert.Subset(t, users["edit"], reads(private))
	assert.Subset(t, users["admin"], reads(private))
	assert.Equal(t, reads(moves.Union(private)), ofUsers(t, "{templates: {enabled: true}, rbac: {viewBundles: true}}")["view"])
}
