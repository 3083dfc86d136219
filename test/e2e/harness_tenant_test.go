package e2e

import (
	"fmt"
	"strings"

	"github.com/stretchr/testify/require"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/client-go/dynamic"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// asDeployer is the setting of a Bundle that acts as the account "deployer".
const asDeployer = "serviceAccountName: deployer"

// as returns the world as a user who has a ClusterRole, such as edit, in its
// namespace and nothing else. Only the methods that name objects act as that user.
func (w *world) as(role string) *world {
	w.t.Helper()
	user := role + "-" + w.ns
	w.bind("RoleBinding", role, "ClusterRole", role, user)
	// The chart's rules reach the role by aggregation.
	w.awaitAccess(user, "get", v1.GroupVersion.WithResource("podmoves").GroupResource(), true)
	if role != "view" {
		w.awaitAccess(user, "get", w.kinds["Bundle"].GroupResource(), true)
	}
	_, cfg, err := w.User(user)
	require.NoError(w.t, err)

	c, tenant := *w.cluster, *w
	c.dynamic, tenant.cluster = dynamic.NewForConfigOrDie(cfg), &c
	return &tenant
}

// account creates a service account with no rights, and returns its user name.
func (w *world) account(name string) string {
	w.t.Helper()
	w.apply(`{apiVersion: v1, kind: ServiceAccount, metadata: {name: ` + name + `}}`)
	return serviceaccount.MakeUsername(w.ns, name)
}

// permit lets a user manage a kind: in the world's namespace, unless the kind is cluster-scoped.
func (w *world) permit(user, kindName string) {
	w.t.Helper()
	k, role := w.kinds[kindName], "Role"
	if !k.namespaced {
		role = "ClusterRole"
	}
	name := strings.Join([]string{w.ns, user, k.Resource}, ":")
	w.apply(fmt.Sprintf(`{apiVersion: rbac.authorization.k8s.io/v1, kind: %s, metadata: {name: %q},
		rules: [{apiGroups: [%q], resources: [%s], verbs: %s}]}`, role, name, k.Group, k.Resource, manageVerbs))
	w.bind(role+"Binding", name, role, name, user)
	w.awaitAccess(user, "patch", k.GroupResource(), true)
}

func (w *world) bind(bindingKind, name, roleKind, role, user string) {
	w.t.Helper()
	w.apply(fmt.Sprintf(`{apiVersion: rbac.authorization.k8s.io/v1, kind: %s, metadata: {name: %q},
		roleRef: {apiGroup: rbac.authorization.k8s.io, kind: %s, name: %q}, subjects: [{kind: User, name: %q}]}`,
		bindingKind, name, roleKind, role, user))
}

// configMapIn is a resource, and a ConfigMap of the same name in another world's namespace.
func configMapIn(there *world, name string) string {
	return resource(name, fmt.Sprintf(`{apiVersion: v1, kind: ConfigMap, metadata: {name: %s, namespace: %s}}`, name, there.ns))
}
