package label

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/yaml"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

func object(t *testing.T, manifest string) *unstructured.Unstructured {
	obj := &unstructured.Unstructured{}
	require.NoError(t, yaml.Unmarshal([]byte(manifest), &obj.Object))
	return obj
}

var shop = &v1.Bundle{
	ObjectMeta: metav1.ObjectMeta{Name: "shop", UID: "u"},
	Spec:       v1.BundleSpec{CommonLabels: map[string]string{"team": "a", "tier": "all"}, PodLabels: map[string]string{"tier": "web"}},
}

func TestAnObjectsOwnLabelsWinExceptOverSheafs(t *testing.T) {
	obj := object(t, `
apiVersion: batch/v1
kind: CronJob
metadata: {labels: {team: own, sheaf.dev/bundle: other}}
spec: {jobTemplate: {spec: {template: {metadata: {labels: {sheaf.dev/bundle-uid: x}}}}}}`)
	require.NoError(t, Apply(shop, obj, nil))
	assert.Equal(t, object(t, `
apiVersion: batch/v1
kind: CronJob
metadata: {labels: {team: own, tier: all, sheaf.dev/bundle: shop, sheaf.dev/bundle-uid: u, app.kubernetes.io/managed-by: sheaf}}
spec: {jobTemplate: {spec: {template: {metadata: {labels: {team: a, tier: web, sheaf.dev/bundle: shop, app.kubernetes.io/managed-by: sheaf}}}}}}`), obj)
}

func TestAnExistingJobKeepsItsPodLabels(t *testing.T) {
	obj := object(t, `{apiVersion: batch/v1, kind: Job, spec: {template: {}}}`)
	require.NoError(t, Apply(shop, obj, object(t, `{spec: {template: {metadata: {labels: {team: old, job-name: j}}}}}`)))
	assert.Equal(t, object(t, `{template: {metadata: {labels: {team: old}}}}`).Object, obj.Object["spec"])
}

func TestATemplateThatIsAlsoTheSelectorIsLeftAlone(t *testing.T) {
	obj := object(t, `{apiVersion: v1, kind: ReplicationController, spec: {template: {metadata: {labels: {app: x}}}}}`)
	require.NoError(t, Apply(shop, obj, nil))
	assert.Equal(t, object(t, `{template: {metadata: {labels: {app: x}}}}`).Object, obj.Object["spec"])
}

func TestALongNameBecomesADistinctValidValue(t *testing.T) {
	exact := strings.Repeat("a.", 31) + "a"
	assert.Equal(t, exact, Name(exact))
	assert.Equal(t, exact[:54]+"-900151f7", Name(exact+"b"), "pod templates hold this, so a change would roll them")
	assert.NotEqual(t, Name(exact+"b"), Name(exact+"c"))
	assert.Empty(t, validation.IsValidLabelValue(Name(exact+"b")))
}
