package pack_test

import (
	"encoding/json"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"sheaf.dev/sheaf/internal/bundle/plan"
	"sheaf.dev/sheaf/internal/cli/manifest"
	"sheaf.dev/sheaf/internal/cli/pack"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

func packed(t *testing.T, o pack.Options, manifests ...string) (*v1.Bundle, []string) {
	t.Helper()
	docs, errs := manifest.Parse("f", strings.NewReader(strings.Join(manifests, "\n---\n")))
	require.Empty(t, errs)
	o.Name = "app"
	b, notes, err := pack.Pack(docs, o)
	require.NoError(t, err, manifests)
	return b, notes
}

func core(kind, name string) string {
	return "{apiVersion: v1, kind: " + kind + ", metadata: {name: " + name + "}}"
}

func TestDependenciesAreInferredFromWhatAnObjectNames(t *testing.T) {
	t.Parallel()
	b, notes := packed(t, pack.Options{},
		`{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: web}, spec: {scaleTargetRef: {kind: Deployment, name: web}}}`,
		`{apiVersion: apps/v1, kind: Deployment, metadata: {name: web, namespace: prod}, spec: {template: {spec: {
  serviceAccountName: web, imagePullSecrets: [{name: pull}], volumes: [{persistentVolumeClaim: {claimName: data}}],
  containers: [{envFrom: [{configMapRef: {name: web}}, {secretRef: {name: token}}, {secretRef: {name: elsewhere}}]}]}}}}`,
		core("ConfigMap", "web"), core("Secret", "token"), core("Secret", "pull"), core("Secret", "web"),
		core("ServiceAccount", "web"), core("PersistentVolumeClaim", "data"))
	assert.Empty(t, notes)
	assert.Equal(t, "prod", b.Namespace)
	needs := map[string][]string{}
	for _, r := range b.Spec.Resources {
		for _, ref := range r.References {
			needs[r.Name] = append(needs[r.Name], ref.Resource)
		}
	}
	assert.Equal(t, map[string][]string{
		"horizontalpodautoscaler-web": {"deployment-web"},
		"deployment-web":              {"configmap-web", "secret-token", "secret-pull", "serviceaccount-web", "persistentvolumeclaim-data"},
	}, needs)
}

func TestWhatCannotBeCarriedOverIsNamed(t *testing.T) {
	t.Parallel()
	b, notes := packed(t, pack.Options{Adopt: true},
		`{apiVersion: batch/v1, kind: Job, metadata: {name: migrate, annotations: {helm.sh/hook: pre-install}}}`,
		`{apiVersion: batch/v1, kind: Job, metadata: {generateName: once-}}`,
		`{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: "app:read"}}`,
		`{apiVersion: db.example.com/v1, kind: Database, metadata: {name: a, uid: b, labels: {app.kubernetes.io/managed-by: Helm}, annotations: {helm.sh/resource-policy: keep}}, status: {}}`)
	require.Len(t, notes, 4)
	for i, want := range []string{"f:1: Job migrate is left out: it is a hook (pre-install)", "fixed metadata.name", "serviceAccountName", "sheaf enable"} {
		assert.Contains(t, notes[i], want)
	}
	require.Len(t, b.Spec.Resources, 2)
	assert.Equal(t, "role-app-read", b.Spec.Resources[0].Name)
	db := b.Spec.Resources[1]
	assert.True(t, db.Adopt)
	assert.Equal(t, v1.DeletionRetain, db.DeletionPolicy)
	assert.NotRegexp(t, "uid|status|labels", string(db.Spec.Object.Raw))
}

func TestAnyTextRendersBackAsItWasPacked(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(1, 2))
	pieces := []string{"!", "!{", "!!{", "{", "}", "!{a}", "a", " ", "\n", `"`, "$", "#"}
	for range 500 {
		var text string
		for range 1 + random.IntN(6) {
			text += pieces[random.IntN(len(pieces))]
		}
		data := map[string]any{"key": text}
		plain, err := json.Marshal(map[string]any{"apiVersion": "v1", "kind": "ConfigMap", "metadata": map[string]string{"name": "a"}, "data": data})
		require.NoError(t, err)
		b, _ := packed(t, pack.Options{}, string(plain))
		rendered, err := plan.Compile(b).Resources[0].Sample()
		require.NoError(t, err)
		require.Equal(t, data, rendered["data"])
	}
}
