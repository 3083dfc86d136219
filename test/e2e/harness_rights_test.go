package e2e

import (
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
)

// admit makes the user of the world's controllers. Its rights are decided in this file alone.
func (w *world) admit() {
	w.t.Helper()
	var err error
	w.kubeconfig, _, err = w.User(w.user)
	require.NoError(w.t, err)
	w.apply(`
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: $NS}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: $NS}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: User, name: ` + w.user + `}]`)
	w.grantCustomKinds()
}

// grantCustomKinds gives the controller its usual rights.
func (w *world) grantCustomKinds() {
	w.t.Helper()
	w.grantGroups([]string{"*"}, true)
}

// denyCustomKinds leaves the controller no right to the kinds that tests define.
func (w *world) denyCustomKinds() {
	w.t.Helper()
	w.grantGroups(sets.List(groupsOf(w.builtin)), false)
}

func (w *world) grantGroups(groups []string, reachesOwnGroup bool) {
	w.t.Helper()
	w.apply(`
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: $NS}
rules: [{apiGroups: ` + inline(groups) + `, resources: ["*"], verbs: ["*"]}]`)
	w.awaitAccess(w.user, "list", schema.GroupResource{Group: w.group, Resource: "widgets"}, reachesOwnGroup)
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
