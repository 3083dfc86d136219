// Package roles makes the ClusterRoles that enable a custom kind, and works out what a cluster's roles allow on one.
// A kind is given as a GroupResource, whose string is the name of its CRD.
package roles

import (
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// Access says which Bundles may use a kind.
type Access string

const (
	// ForEditors lets any Bundle manage the kind in its namespace.
	ForEditors Access = "for-editors"
	// WatchOnly leaves the kind to Bundles with a service account.
	WatchOnly Access = "watch-only"
)

var (
	watchVerbs = []string{"list", "watch"}
	// lentVerbs are the verbs that a Bundle with no service account uses with the controller's permissions.
	lentVerbs   = []string{"get", "create", "patch", "delete"}
	manageVerbs = []string{"get", "list", "watch", "create", "patch", "delete"}
	editVerbs   = []string{"get", "list", "watch", "create", "update", "patch", "delete", "deletecollection"}
)

// Controller returns the role that "sheaf enable" gives the controller. It keeps the rules of the cluster's role of that name.
func (c Cluster) Controller(kind schema.GroupResource, access Access) *rbacv1.ClusterRole {
	role := forController("sheaf:kind:", kind, access)
	existing := c[role.Name].Rules
	if len(missing(role.Rules[0].Verbs, existing, kind)) == 0 {
		role.Rules = nil
	}
	role.Rules = slices.Concat(existing, role.Rules)
	return role
}

// Packed returns the role that "sheaf pack" gives the controller. That command cannot see the
// cluster, so the name determines the rules, and applying the role never narrows another.
func Packed(kind schema.GroupResource, access Access) *rbacv1.ClusterRole {
	if access == WatchOnly {
		return forController("sheaf:watch:", kind, access)
	}
	return forController("sheaf:manage:", kind, access)
}

// Editors returns the role that adds a kind to the edit role, and so to admin.
func Editors(kind schema.GroupResource) *rbacv1.ClusterRole {
	return newRole("sheaf:edit:", kind, editVerbs, v1.LabelForEditors, rbacv1.GroupName+"/aggregate-to-edit")
}

// Made returns the names of the cluster's roles that the sheaf command has made for a kind, with that of the editors last.
func (c Cluster) Made(kind schema.GroupResource) []string {
	names := []string{c.Controller(kind, WatchOnly).Name, Packed(kind, ForEditors).Name, Packed(kind, WatchOnly).Name, Editors(kind).Name}
	return slices.DeleteFunc(names, func(name string) bool { return c[name].Name == "" })
}

func forController(prefix string, kind schema.GroupResource, access Access) *rbacv1.ClusterRole {
	if access == WatchOnly {
		return newRole(prefix, kind, watchVerbs, v1.LabelAggregate)
	}
	return newRole(prefix, kind, manageVerbs, v1.LabelAggregate)
}

func newRole(prefix string, kind schema.GroupResource, verbs []string, labels ...string) *rbacv1.ClusterRole {
	role := &rbacv1.ClusterRole{
		TypeMeta:   metav1.TypeMeta{APIVersion: rbacv1.SchemeGroupVersion.String(), Kind: "ClusterRole"},
		ObjectMeta: metav1.ObjectMeta{Name: prefix + kind.String()},
		Rules:      []rbacv1.PolicyRule{{APIGroups: []string{kind.Group}, Resources: []string{kind.Resource}, Verbs: slices.Clone(verbs)}},
	}
	for _, label := range labels {
		metav1.SetMetaDataLabel(&role.ObjectMeta, label, "true")
	}
	return role
}
