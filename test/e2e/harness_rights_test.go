package e2e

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
	"k8s.io/client-go/tools/clientcmd"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// A controller under test has the rights that deploy/sheaf.yaml gives the real
// one, and for each kind that a test defines, the role that the docs ask for.

// manageVerbs are what Sheaf, or a Bundle's account, needs on a kind.
const manageVerbs = "[get, list, watch, create, patch, delete]"

// rbacObject holds a role or a binding, of either scope.
type rbacObject struct {
	rbacv1.ClusterRole
	RoleRef rbacv1.RoleRef `json:"roleRef"`
}

// installRoles creates the manifest's ClusterRoles, and keeps the rest of its RBAC for admit.
func (c *cluster) installRoles(ctx context.Context) error {
	manifest, err := os.Open(filepath.Join(repoRoot, "deploy", "sheaf.yaml"))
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
			if _, err := c.client.RbacV1().ClusterRoles().Create(ctx, &o.ClusterRole, metav1.CreateOptions{}); err != nil {
				return err
			}
		case o.APIVersion == rbacv1.SchemeGroupVersion.String():
			c.grants = append(c.grants, o)
		}
	}
}

// admit makes the user of the world's controllers, in place of the manifest's
// service account. The world's namespace stands for the release's, so it holds the Lease.
func (w *world) admit() {
	w.t.Helper()
	var err error
	w.kubeconfig, _, err = w.User(w.user)
	require.NoError(w.t, err)
	config, err := clientcmd.LoadFromFile(w.kubeconfig)
	require.NoError(w.t, err)
	config.Contexts[config.CurrentContext].Namespace = w.ns
	config.Clusters[config.Contexts[config.CurrentContext].Cluster].DisableCompression = true
	require.NoError(w.t, clientcmd.WriteToFile(*config, w.kubeconfig))

	for _, o := range w.grants {
		if o.Kind == "Role" {
			w.apply(fmt.Sprintf(`{apiVersion: %s, kind: Role, metadata: {name: %q}, rules: %s}`, o.APIVersion, o.Name, inline(o.Rules)))
			continue
		}
		w.apply(fmt.Sprintf(`{apiVersion: %s, kind: %s, metadata: {name: "%s:$NS"}, roleRef: %s, subjects: [{kind: User, name: %s}]}`,
			o.APIVersion, o.Kind, o.Name, inline(o.RoleRef), w.user))
	}
	w.awaitAccess(w.user, "list", schema.GroupResource{Group: v1.GroupVersion.Group, Resource: "bundles"}, true)
	w.awaitAccess(w.user, "list", w.builtin["CustomResourceDefinition"].GroupResource(), true)
}

// grantKind creates the aggregated ClusterRole that opts a kind in, for every world's controllers.
func (w *world) grantKind(r schema.GroupResource) {
	w.t.Helper()
	w.apply(fmt.Sprintf(`
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "sheaf:%s", labels: {%s: "true"}}
rules: [{apiGroups: [%s], resources: [%s], verbs: %s}]`, r, v1.LabelAggregate, r.Group, r.Resource, manageVerbs))
	w.awaitAccess(w.user, "list", r, true)
}

// denyCustomKinds leaves the controller no right to the kinds that the test defines from now on.
func (w *world) denyCustomKinds() { w.deniesKinds = true }

// grantCustomKinds makes up for denyCustomKinds, and ends it.
func (w *world) grantCustomKinds() {
	w.t.Helper()
	w.deniesKinds = false
	for name, k := range w.kinds {
		if k != w.builtin[name] {
			w.grantKind(k.GroupResource())
		}
	}
}

// awaitAccess waits for the authorizer's answer in the world's namespace, since it reads roles from a cache.
func (w *world) awaitAccess(user, verb string, r schema.GroupResource, want bool) {
	w.t.Helper()
	w.eventually(func(c *assert.CollectT) {
		review, err := w.client.AuthorizationV1().SubjectAccessReviews().Create(w.ctx, &authorizationv1.SubjectAccessReview{
			Spec: authorizationv1.SubjectAccessReviewSpec{
				User:               user,
				ResourceAttributes: &authorizationv1.ResourceAttributes{Namespace: w.ns, Verb: verb, Group: r.Group, Resource: r.Resource},
			},
		}, metav1.CreateOptions{})
		require.NoError(c, err)
		assert.Equal(c, want, review.Status.Allowed, "whether %s may %s %s", user, verb, r)
	})
}

func groupsOf(kinds map[string]kind) sets.Set[string] {
	groups := sets.New[string]()
	for _, k := range kinds {
		groups.Insert(k.Group)
	}
	return groups
}
