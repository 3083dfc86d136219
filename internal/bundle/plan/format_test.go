package plan

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"sheaf.dev/sheaf/internal/bundle/drift"
	"sheaf.dev/sheaf/internal/disruption/pdb"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// Clusters hold the values in this file. A change to one would, at an upgrade,
// roll every pod, rerun a Job or rewrite every object, so it needs a migration.

const storedSpec = `
commonLabels: {team: payments}
podLabels: {tier: web}
resources:
- {name: settings, spec: {object: {apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {key: "a <b> é"}}}}
- {name: token, deletionPolicy: Retain, spec: {object: {apiVersion: v1, kind: Secret, metadata: {name: token}, stringData: {key: value}}}}
- name: web
  spec:
    object:
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: web}
      spec:
        selector: {matchLabels: {app: web}}
        template:
          metadata: {labels: {app: web}}
          spec: {containers: [{name: main, image: web, envFrom: [{configMapRef: {name: settings}}, {secretRef: {name: token}}]}]}
- name: migrate
  spec: {object: {apiVersion: batch/v1, kind: Job, metadata: {name: migrate}, spec: {template: {spec: {containers: [{name: main, image: web}]}}}}}`

func TestWhatIsStoredOnObjectsAndInStatusStaysTheSame(t *testing.T) {
	p := compile(t, strings.ReplaceAll(storedSpec, "\n", "\n  "))
	s := newServer(t, p.Bundle, "")
	require.Len(t, s.pass().writes, 4)
	live := func(i int) *unstructured.Unstructured { return s.objects[home.Key(s.status.Resources[i])] }

	assertYAML(t, `
sheaf.dev/digest: 5fc2bd2052dfb0c6fc65
sheaf.dev/owner: home/shop
sheaf.dev/revision: "2001-09-09T01:47:40Z"`, live(1).GetAnnotations())
	assertYAML(t, `{app.kubernetes.io/managed-by: sheaf, sheaf.dev/bundle: shop, sheaf.dev/bundle-uid: u, team: payments}`, live(1).GetLabels())

	template, _, err := unstructured.NestedMap(live(2).Object, "spec", "template", "metadata")
	require.NoError(t, err)
	assertYAML(t, `
annotations:
  sheaf.dev/config-digest: '{"ConfigMap/settings":"ac8665c1cfef456fe015","Secret/token":"67b6c3.7dc45e3279f696e441c6"}'
labels: {app: web, app.kubernetes.io/managed-by: sheaf, sheaf.dev/bundle: shop, team: payments, tier: web}`, template)
	assert.Equal(t, "a6f7d1eb4584b354eed4", live(2).GetAnnotations()[v1.AnnotationDigest])
	assert.Equal(t, "52a47048b0f608f2767e", s.status.Resources[3].Job.Run)

	workload := live(2)
	workload.SetUID("w")
	workload.SetCreationTimestamp(metav1.NewTime(s.now))
	step, err := p.Resources[2].NextPDB(PDBFacts{Record: s.status.DisruptionBudgets[0], Workload: workload, Server: pdb.Server{Version: "v1"}, Now: s.now})
	require.NoError(t, err)
	assert.JSONEq(t, `{"budget": "web-pdb", "kind": "Deployment", "name": "web", "uid": "w", "created": "2001-09-09T01:47:40Z",
		"podLabels": {"app": "web", "app.kubernetes.io/managed-by": "sheaf", "sheaf.dev/bundle": "shop", "team": "payments", "tier": "web"}}`,
		step.Write.Object.GetAnnotations()[v1.AnnotationBudgetFor])
}

func TestAnUnsaltedDigestStaysUntilTheSecretChanges(t *testing.T) {
	const unsalted = `{"ConfigMap/settings":"ac8665c1cfef456fe015","Secret/token":"e6911e29d2eba3343ceb"}`
	spec := strings.ReplaceAll(storedSpec, "\n", "\n  ")
	s := newServer(t, compile(t, spec).Bundle, "")
	s.pass()
	web := home.Key(s.status.Resources[2])
	digests := func() string {
		text, _, _ := unstructured.NestedString(s.objects[web].Object, configDigestPath...)
		return text
	}
	require.NoError(t, unstructured.SetNestedField(s.objects[web].Object, unsalted, configDigestPath...))
	for range 2 {
		s.pass()
		assert.JSONEq(t, unsalted, digests())
		assert.Equal(t, "ae449fc22f16c62d54d7", s.objects[web].GetAnnotations()[v1.AnnotationDigest])
	}

	s.bundle = compile(t, strings.Replace(spec, "key: value", "key: rotated", 1)).Bundle
	s.pass()
	assert.Contains(t, digests(), `"Secret/token":"67b6c3.`)
}

func TestTheStoredDigestOfManagedFieldsStaysTheSame(t *testing.T) {
	live := &unstructured.Unstructured{}
	require.NoError(t, yaml.Unmarshal([]byte(`metadata: {managedFields: [{manager: sheaf, operation: Apply, fieldsV1: {"f:data": {"f:key": {}}}}]}`), &live.Object))
	assert.Equal(t, "138e39a59015b2f3c797", drift.Fields(live))
}

func assertYAML[T any](t *testing.T, want string, value T) {
	t.Helper()
	text, err := yaml.Marshal(value)
	require.NoError(t, err)
	assert.YAMLEq(t, want, string(text))
}
