package installer

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"
)

func TestWhichMarksKeepAnObject(t *testing.T) {
	const ownOptions = `annotations: {argocd.argoproj.io/sync-options: "Prune=false,Delete=false", argocd.argoproj.io/compare-options: IgnoreExtraneous}`
	for metadata, want := range map[string]bool{
		`annotations: {helm.sh/resource-policy: " Keep"}`:                              true,
		`labels: {kustomize.toolkit.fluxcd.io/prune: disabled}`:                        true,
		`annotations: {kustomize.toolkit.fluxcd.io/reconcile: disabled}`:               true,
		`annotations: {kustomize.toolkit.fluxcd.io/ssa: Ignore}`:                       true,
		`annotations: {argocd.argoproj.io/sync-options: "Replace=true, Delete=false"}`: true,
		ownOptions: true,
		ownOptions + `, labels: {sheaf.dev/bundle-uid: u}`:             false,
		`annotations: {kustomize.toolkit.fluxcd.io/ssa: Merge}`:        false,
		`annotations: {kustomize.toolkit.fluxcd.io/prune: enabled}`:    false,
		`annotations: {argocd.argoproj.io/sync-options: Replace=true}`: false,
	} {
		var obj metav1.ObjectMeta
		require.NoError(t, yaml.UnmarshalStrict([]byte("{"+metadata+"}"), &obj))
		assert.Equal(t, want, Keeps(&obj), metadata)
	}
}
