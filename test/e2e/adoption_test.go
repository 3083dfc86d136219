package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/types"

	. "sheaf.dev/sheaf/test/kit"
)

// installed is an application as another tool left it. Each of its objects has an extra to drop.
var installed = map[string]string{
	"ConfigMap":  `{apiVersion: v1, kind: ConfigMap, metadata: {name: app}, data: {key: value, extra: value}}`,
	"Service":    `{apiVersion: v1, kind: Service, metadata: {name: app, labels: {a: b, extra: value}}, spec: {ports: [{port: 80, protocol: TCP}]}}`,
	"Deployment": `{apiVersion: apps/v1, kind: Deployment, metadata: {name: app}, spec: {replicas: 1, selector: {matchLabels: {app: app}}, template: {metadata: {labels: {app: app}}, spec: {containers: [{name: main, image: example.invalid/app, env: [{name: A, value: b}, {name: extra, value: value}]}]}}}}`,
}

func TestObjectsOfKubectlAndHelmAreAdoptedAndADroppedFieldGoes(t *testing.T) {
	t.Parallel()
	for tool, install := range map[string]func(w *world, chart string){
		"kubectl apply": func(w *world, chart string) {
			w.kubectl("apply", "--validate=false", "--filename", filepath.Join(chart, "templates"))
		},
		"helm install": func(w *world, chart string) {
			w.helm("install", "app", chart, "--disable-openapi-validation")
		},
	} {
		t.Run(tool, func(t *testing.T) {
			t.Parallel()
			w := running(t)
			install(w, w.writeChart())
			w.AwaitField("Deployment/app", RolloutsPath, "1")
			w.Patch("ConfigMap/app", `data: {other: "someone's"}`)
			var resources []string
			uids := map[string]types.UID{}
			for kind, manifest := range installed {
				resources, uids[kind] = append(resources, Having(Resource(strings.ToLower(kind), manifest), Adopt)), w.UID(kind+"/app")
			}

			preview := w.Diff(1, BundleManifest("app", "", resources...)).Stdout
			AssertSays(t, preview, "the existing object is adopted")
			assert.NotContains(t, preview, "added by hand", "the defaults that the installer manages are nobody's edit")

			w.Bundle("app", resources...)
			w.AwaitReady("app")
			assert.Equal(t, "2", w.Field("Deployment/app", RolloutsPath), "the new pod labels roll the pods once")
			assert.Equal(t, "value", w.Field("ConfigMap/app", ".data.extra"))

			w.Bundle("app", strings.NewReplacer(", extra: value", "", ", {name: extra, value: value}", "").Replace(strings.Join(resources, "\n")))
			w.AwaitReady("app")
			assert.JSONEq(t, `{"key": "value", "other": "someone's"}`, w.Field("ConfigMap/app", ".data"))
			assert.Empty(t, w.Field("Service/app", ".metadata.labels.extra"))
			assert.Equal(t, "A", w.Field("Deployment/app", ".spec.template.spec.containers[0].env[*].name"))
			for kind, uid := range uids {
				assert.Equal(t, uid, w.UID(kind+"/app"), kind)
				assert.Equal(t, "Bundle", w.Field(kind+"/app", ".metadata.ownerReferences[*].kind"), kind)
			}
		})
	}
}

func (w *world) writeChart() string {
	dir := w.T.TempDir()
	require.NoError(w.T, os.Mkdir(filepath.Join(dir, "templates"), 0o700))
	require.NoError(w.T, os.WriteFile(filepath.Join(dir, "Chart.yaml"), []byte("{apiVersion: v2, name: app, version: 1.0.0}"), 0o600))
	for kind, manifest := range installed {
		require.NoError(w.T, os.WriteFile(filepath.Join(dir, "templates", kind+".yaml"), w.JSON(manifest), 0o600))
	}
	return dir
}
