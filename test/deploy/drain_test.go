package deploy

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

func TestDrainingIsOffByDefaultAndItsRightsAreOneSeparateRole(t *testing.T) {
	text, err := withValues("").template()
	require.NoError(t, err)
	for _, word := range []string{"--enable-drain", "nodedrains", "pods/eviction"} {
		assert.NotContains(t, text, word)
	}

	off, on := withValues("").render(t), withValues("drain: {enabled: true}").render(t)
	added := slices.DeleteFunc(on, func(o unstructured.Unstructured) bool {
		return slices.ContainsFunc(off, func(same unstructured.Unstructured) bool { return assert.ObjectsAreEqual(o, same) })
	})
	require.Len(t, added, 3)
	assert.Contains(t, only[appsv1.Deployment](t, added, "Deployment").Spec.Template.Spec.Containers[0].Args, "--enable-drain")
	role := only[rbacv1.ClusterRole](t, added, "ClusterRole")
	assert.Equal(t, role.Name, only[rbacv1.ClusterRoleBinding](t, added, "ClusterRoleBinding").RoleRef.Name)
	assert.Contains(t, role.Rules, rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"pods/eviction"}, Verbs: []string{"create"}})
	assert.Equal(t, []string{"nodedrains.sheaf.dev", "podmoves.sheaf.dev"}, role.Rules[len(role.Rules)-1].ResourceNames)

	text, err = withValues("{drain: {enabled: true}, crds: {install: false}}").template()
	require.NoError(t, err)
	assert.NotContains(t, text, "nodedrains.sheaf.dev")
}
