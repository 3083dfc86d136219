package kit

import (
	"fmt"
	"strings"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/client-go/dynamic"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// AsDeployer is the setting of a Bundle that acts as the account "deployer".
const AsDeployer = "serviceAccountName: deployer"

// As returns the world as a user who has a ClusterRole, such as edit, in its
// namespace and nothing else. Only the methods that name objects act as that user.
func (w *World) As(role string) *World {
	w.T.Helper()
	user := role + "-" + w.NS
	w.Bind("RoleBinding", role, "ClusterRole", role, user)
	// The chart's rules reach the role by aggregation.
	w.AwaitAccess(user, "get", v1.GroupVersion.WithResource("podmoves").GroupResource(), true)
	if role != "view" {
		w.AwaitAccess(user, "get", w.Kinds["Bundle"].GroupResource(), true)
	}
	_, cfg, err := w.User(user)
	require.NoError(w.T, err)

	c, tenant := *w.Cluster, *w
	c.Dynamic, tenant.Cluster = dynamic.NewForConfigOrDie(cfg), &c
	return &tenant
}

// Account creates a service account with no rights, and returns its user name.
func (w *World) Account(name string) string {
	w.T.Helper()
	w.Apply(`{apiVersion: v1, kind: ServiceAccount, metadata: {name: ` + name + `}}`)
	return serviceaccount.MakeUsername(w.NS, name)
}

// Permit lets a user manage a kind: in the world's namespace, unless the kind is cluster-scoped.
func (w *World) Permit(user, kindName string) {
	w.T.Helper()
	k, role := w.Kinds[kindName], "Role"
	if !k.Namespaced {
		role = "ClusterRole"
	}
	name := strings.Join([]string{w.NS, user, k.Resource}, ":")
	w.Apply(fmt.Sprintf(`{apiVersion: rbac.authorization.k8s.io/v1, kind: %s, metadata: {name: %q},
		rules: [{apiGroups: [%q], resources: [%s], verbs: %s}]}`, role, name, k.Group, k.Resource, ManageVerbs))
	w.Bind(role+"Binding", name, role, name, user)
	w.AwaitAccess(user, "patch", k.GroupResource(), true)
}

func (w *World) Bind(bindingKind, name, roleKind, role, user string) {
	w.T.Helper()
	w.Apply(fmt.Sprintf(`{apiVersion: rbac.authorization.k8s.io/v1, kind: %s, metadata: {name: %q},
		roleRef: {apiGroup: rbac.authorization.k8s.io, kind: %s, name: %q}, subjects: [{kind: User, name: %q}]}`,
		bindingKind, name, roleKind, role, user))
}

// ConfigMapIn is a resource, and a ConfigMap of the same name in another namespace.
func ConfigMapIn(namespace, name string) string {
	return Resource(name, fmt.Sprintf(`{apiVersion: v1, kind: ConfigMap, metadata: {name: %s, namespace: %s}}`, name, namespace))
}

const AllowBundles = v1.AnnotationAllowBundles + "=true"

const RBAC = "apiVersion: rbac.authorization.k8s.io/v1"

// Discarding is asDeployer for a Bundle whose data may go.
const Discarding = AsDeployer + "\n" + Discard

// AssertCannotRead checks that the world's user can neither get an object nor list its kind.
func (w *World) AssertCannotRead(id string) {
	w.T.Helper()
	_, err := w.Read(id)
	assert.True(w.T, apierrors.IsForbidden(err), "get %s: %v", id, err)
	all, _ := w.Locate(id)
	_, err = all.List(w.Ctx, metav1.ListOptions{})
	assert.True(w.T, apierrors.IsForbidden(err), "list %s: %v", id, err)
}

// PermitOver creates the account "deployer", and lets it manage Namespaces, and the kinds in another world.
func (w *World) PermitOver(there *World, kinds ...string) {
	w.T.Helper()
	deployer := w.Account("deployer")
	w.Permit(deployer, "Namespace")
	for _, kind := range kinds {
		there.Permit(deployer, kind)
	}
}
