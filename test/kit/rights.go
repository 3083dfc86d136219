package kit

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// ManageVerbs are what Sheaf, or a Bundle's account, needs on a kind.
const ManageVerbs = "[get, list, watch, create, patch, delete]"

// rbacObject holds a role or a binding, of either scope.
type rbacObject struct {
	rbacv1.ClusterRole
	RoleRef rbacv1.RoleRef `json:"roleRef"`
}

// installRoles creates the manifest's ClusterRoles, and keeps the rest of its RBAC for admit.
func (c *Catalog) installRoles(ctx context.Context, client kubernetes.Interface) error {
	manifest, err := os.Open(filepath.Join(RepoRoot, "deploy", "sheaf.yaml"))
	if err != nil {
		return err
	}
	defer manifest.Close()
	for documents := yaml.NewYAMLToJSONDecoder(manifest); ; {
		var o rbacObject
		switch err := documents.Decode(&o); {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		case o.Kind == "ClusterRole":
			if _, err := client.RbacV1().ClusterRoles().Create(ctx, &o.ClusterRole, metav1.CreateOptions{}); err != nil {
				return err
			}
		case o.APIVersion == rbacv1.SchemeGroupVersion.String():
			c.grants = append(c.grants, o)
		}
	}
}

// admit makes the user of the world's controllers, in place of the manifest's
// service account. The world's namespace stands for the release's, so it holds the Lease.
func (w *World) admit() {
	w.T.Helper()
	var err error
	w.ControllerKubeconfig, _, err = w.User(w.ControllerUser)
	require.NoError(w.T, err)
	config, err := clientcmd.LoadFromFile(w.ControllerKubeconfig)
	require.NoError(w.T, err)
	config.Contexts[config.CurrentContext].Namespace = w.NS
	config.Clusters[config.Contexts[config.CurrentContext].Cluster].DisableCompression = true
	require.NoError(w.T, clientcmd.WriteToFile(*config, w.ControllerKubeconfig))

	for _, o := range w.grants {
		if o.Kind == "Role" {
			w.Apply(fmt.Sprintf(`{apiVersion: %s, kind: Role, metadata: {name: %q}, rules: %s}`, o.APIVersion, o.Name, Inline(o.Rules)))
			continue
		}
		w.Apply(fmt.Sprintf(`{apiVersion: %s, kind: %s, metadata: {name: "%s:$NS"}, roleRef: %s, subjects: [{kind: User, name: %s}]}`,
			o.APIVersion, o.Kind, o.Name, Inline(o.RoleRef), w.ControllerUser))
	}
	w.AwaitAccess(w.ControllerUser, "list", schema.GroupResource{Group: v1.GroupVersion.Group, Resource: "bundles"}, true)
	w.AwaitAccess(w.ControllerUser, "list", w.builtin["CustomResourceDefinition"].GroupResource(), true)
}

// GrantKind creates the aggregated ClusterRole that opts a kind in, for every world's controllers.
func (w *World) GrantKind(r schema.GroupResource) {
	w.T.Helper()
	w.Apply(fmt.Sprintf(`
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "sheaf:%s", labels: {%s: "true"}}
rules: [{apiGroups: [%s], resources: [%s], verbs: %s}]`, r, v1.LabelAggregate, r.Group, r.Resource, ManageVerbs))
	w.AwaitAccess(w.ControllerUser, "list", r, true)
}

// DenyCustomKinds leaves the controller no right to the kinds that the test defines from now on.
func (w *World) DenyCustomKinds() { w.deniesKinds = true }

// GrantCustomKinds makes up for denyCustomKinds, and ends it.
func (w *World) GrantCustomKinds() {
	w.T.Helper()
	w.deniesKinds = false
	for name, k := range w.Kinds {
		if k != w.builtin[name] {
			w.GrantKind(k.GroupResource())
		}
	}
}

// AwaitAccess waits for the authorizer's answer in the world's namespace, since it reads roles from a cache.
func (w *World) AwaitAccess(user, verb string, r schema.GroupResource, want bool) {
	w.T.Helper()
	w.EventuallyOnServer(func(c *assert.CollectT) {
		review, err := w.Client.AuthorizationV1().SubjectAccessReviews().Create(w.Ctx, &authorizationv1.SubjectAccessReview{
			Spec: authorizationv1.SubjectAccessReviewSpec{
				User:               user,
				ResourceAttributes: &authorizationv1.ResourceAttributes{Namespace: w.NS, Verb: verb, Group: r.Group, Resource: r.Resource},
			},
		}, metav1.CreateOptions{})
		require.NoError(c, err)
		assert.Equal(c, want, review.Status.Allowed, "whether %s may %s %s", user, verb, r)
	})
}

func groupsOf(kinds map[string]Kind) sets.Set[string] {
	groups := sets.New[string]()
	for _, k := range kinds {
		groups.Insert(k.Group)
	}
	return groups
}
