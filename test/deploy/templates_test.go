package deploy

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
)

func TestTemplatesAreOffByDefaultAndReachOnlyTheirGroups(t *testing.T) {
	text, err := withValues("").template()
	require.NoError(t, err)
	assert.NotContains(t, text, "bundletemplates")

	on := withValues("templates: {enabled: true, groups: [a.example.com, b.example.com]}")
	assert.Contains(t, only[appsv1.Deployment](t, on.render(t), "Deployment").Spec.Template.Spec.Containers[0].Args, "--template-groups=a.example.com,b.example.com")
	assert.Equal(t, named("*.a.example.com", "*.b.example.com", "bundletemplaterevisions.sheaf.dev"),
		granted(t, on)[everywhere]["delete"].Difference(granted(t, withValues(""))[everywhere]["delete"]))

	for values, want := range map[string]string{
		"{templates: {enabled: true}, watchNamespace: prod}":                "cannot be combined",
		"{templates: {enabled: true}, bundleSelector: shard=a}":             "cannot be combined",
		"{templates: {enabled: true, groups: [rbac.authorization.k8s.io]}}": "is reserved",
	} {
		_, err := withValues(values).template()
		assert.ErrorContains(t, err, want)
	}
}
