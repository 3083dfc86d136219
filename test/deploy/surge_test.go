package deploy

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
)

func TestTheWebhookNeverHoldsUpAClusterAndSkipsSheafsOwnNamespace(t *testing.T) {
	text, err := withValues("").template()
	require.NoError(t, err)
	assert.NotContains(t, text, "surge")

	for values, want := range map[string]string{
		"surge: {enabled: true}":                         "kubernetes.io/metadata.name notin (sheaf-system)",
		"{surge: {enabled: true}, watchNamespace: prod}": "kubernetes.io/metadata.name in (prod)",
	} {
		hook := only[registrationv1.ValidatingWebhookConfiguration](t, withValues(values).render(t), "ValidatingWebhookConfiguration").Webhooks[0]
		assert.Equal(t, registrationv1.Ignore, *hook.FailurePolicy)
		assert.Equal(t, want, metav1.FormatLabelSelector(hook.NamespaceSelector))
	}
	_, err = withValues("{surge: {enabled: true}, watchNamespace: sheaf-system}").template()
	assert.ErrorContains(t, err, "own namespace")
}

func TestSurgeCanEvictButWritesNoNodeOrWebhookOfOthers(t *testing.T) {
	all := granted(t, withValues("{surge: {enabled: true}, watchNamespace: prod, crds: {install: false}}"))
	assert.True(t, all["prod"]["create"].HasAll(named("podmoves.sheaf.dev", "pods/eviction").UnsortedList()...))
	assert.ElementsMatch(t, []string{"get", "list", "watch"}, sets.KeySet(all[everywhere]).UnsortedList())
	assert.False(t, all["prod"]["update"].HasAny(named("deployments/scale.apps").UnsortedList()...))
}
