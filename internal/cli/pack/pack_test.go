package pack_test

import (
	"cmp"
	"encoding/json"
	"fmt"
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
	r, err := pack.Pack(docs, o)
	require.NoError(t, err, manifests)
	return r.Bundle, r.Notes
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
	assert.Equal(t, map[string][]string{
		"horizontalpodautoscaler-web": {"deployment-web"},
		"deployment-web":              {"configmap-web", "secret-token", "secret-pull", "serviceaccount-web", "persistentvolumeclaim-data"},
	}, needsOf(b))
}

func needsOf(b *v1.Bundle) map[string][]string {
	needs := map[string][]string{}
	for _, r := range b.Spec.Resources {
		for _, ref := range r.References {
			needs[r.Name] = append(needs[r.Name], ref.Resource)
		}
	}
	return needs
}

func annotated(kind, name, annotations string) string {
	apiVersion := map[string]string{"Job": "batch/v1", "Deployment": "apps/v1"}[kind]
	return fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {name: %s, annotations: {%s}}}", cmp.Or(apiVersion, "v1"), kind, name, annotations)
}

func TestHooksWeightsAndWavesBecomeDependencies(t *testing.T) {
	t.Parallel()
	b, notes := packed(t, pack.Options{},
		annotated("Job", "smoke", "argocd.argoproj.io/hook: PostSync"),
		annotated("Deployment", "web", `argocd.argoproj.io/sync-wave: "1"`), core("Service", "web"),
		annotated("Job", "migrate", `helm.sh/hook: "pre-install, pre-upgrade", helm.sh/hook-weight: 10`),
		annotated("Job", "init", `helm.sh/hook: pre-install, helm.sh/hook-weight: "-5"`),
		annotated("Job", "alarm", "argocd.argoproj.io/hook: SyncFail"), annotated("Pod", "a", "helm.sh/hook: test"), annotated("Pod", "b", "helm.sh/hook: test"))
	assert.Equal(t, map[string][]string{"job-smoke": {"deployment-web"}, "deployment-web": {"service-web"}, "service-web": {"job-migrate"}, "job-migrate": {"job-init"}}, needsOf(b))
	assert.Equal(t, v1.UpdateCreateOnly, b.Spec.Resources[4].UpdatePolicy)
	assert.NotContains(t, string(b.Spec.Resources[3].Spec.Object.Raw), "hook")
	require.Len(t, notes, 2)
	assert.Regexp(t, `Pod a is left out.*The same holds for Pod b`, notes[1])
}

func TestAHookThatNamesALaterObjectMakesNoCycle(t *testing.T) {
	t.Parallel()
	b, _ := packed(t, pack.Options{}, core("ServiceAccount", "app"), core("Service", "web"),
		`{apiVersion: batch/v1, kind: Job, metadata: {generateName: migrate-, annotations: {argocd.argoproj.io/hook: PreSync}}, spec: {template: {spec: {serviceAccountName: app}}}}`)
	assert.Equal(t, map[string][]string{"job-migrate": {"serviceaccount-app"}, "service-web": {"job-migrate"}}, needsOf(b))
}

func TestAJobWaitsForItsBindingAndNoResourceNeedsADeletionPolicy(t *testing.T) {
	t.Parallel()
	b, _ := packed(t, pack.Options{}, core("Namespace", "own"), core("PersistentVolumeClaim", "data"),
		annotated("ConfigMap", "flux", "kustomize.toolkit.fluxcd.io/prune: disabled"), annotated("ConfigMap", "argo", `argocd.argoproj.io/sync-options: "Validate=false,Prune=false"`),
		`{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: setup, namespace: own}, subjects: [{kind: ServiceAccount, name: setup, namespace: own}]}`,
		`{apiVersion: batch/v1, kind: Job, metadata: {name: setup, namespace: own}, spec: {template: {spec: {serviceAccountName: setup}}}}`)
	assert.Contains(t, needsOf(b)["job-setup"], "rolebinding-setup")
	assert.True(t, b.Spec.Resources[0].Adopt)
	for _, r := range b.Spec.Resources {
		assert.Empty(t, r.DeletionPolicy, r.Name)
	}
	assert.Contains(t, string(b.Spec.Resources[2].Spec.Object.Raw), "prune")
	assert.Contains(t, string(b.Spec.Resources[3].Spec.Object.Raw), "Prune=false")
}

func TestALabelThatAPackedSelectorUsesStays(t *testing.T) {
	t.Parallel()
	const service = `{apiVersion: v1, kind: Service, metadata: {name: api, labels: {app.kubernetes.io/managed-by: Helm}}}`
	for _, selector := range []string{"matchLabels: {app.kubernetes.io/managed-by: Helm}", "matchExpressions: [{key: app.kubernetes.io/managed-by, operator: Exists}]"} {
		b, _ := packed(t, pack.Options{}, service, `{apiVersion: monitoring.example.com/v1, kind: Monitor, metadata: {name: api}, spec: {selector: {`+selector+`}}}`)
		assert.Contains(t, string(b.Spec.Resources[0].Spec.Object.Raw), "Helm")
	}
}

func TestANoteIsSaidOnceHoweverManyObjectsItConcerns(t *testing.T) {
	t.Parallel()
	manifests := []string{`{apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {password: x}}`}
	for i := range 37 {
		manifests = append(manifests, fmt.Sprintf(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: r%d}}`, i))
	}
	_, notes := packed(t, pack.Options{}, manifests...)
	require.Len(t, notes, 2)
	assert.Regexp(t, "--secrets=separate.*Recipe", notes[0])
	assert.Contains(t, notes[1], "33 more")
}

func TestWhatCannotBeCarriedOverIsNamed(t *testing.T) {
	t.Parallel()
	b, notes := packed(t, pack.Options{Adopt: true},
		`{apiVersion: batch/v1, kind: Job, metadata: {name: migrate, annotations: {helm.sh/hook: pre-delete}}}`,
		`{apiVersion: batch/v1, kind: Job, metadata: {generateName: once-}}`,
		`{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: "app:read"}}`,
		`{apiVersion: db.example.com/v1, kind: Database, metadata: {name: a, uid: b, labels: {app.kubernetes.io/managed-by: Helm}, annotations: {helm.sh/resource-policy: keep}}, status: {}}`)
	require.Len(t, notes, 4)
	for i, want := range []string{"f:1: Job migrate is left out: it is a hook (pre-delete)", "fixed metadata.name", "serviceAccountName", "sheaf enable"} {
		assert.Contains(t, notes[i], want)
	}
	require.Len(t, b.Spec.Resources, 2)
	assert.Equal(t, "role-app-read", b.Spec.Resources[0].Name)
	db := b.Spec.Resources[1]
	assert.True(t, db.Adopt)
	assert.Contains(t, string(db.Spec.Object.Raw), "helm.sh/resource-policy")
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
