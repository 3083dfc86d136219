package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/types"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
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
			w.awaitField("Deployment/app", rolloutsPath, "1")
			w.patch("ConfigMap/app", `data: {other: "someone's"}`)
			var resources []string
			uids := map[string]types.UID{}
			for kind, manifest := range installed {
				resources, uids[kind] = append(resources, having(resource(strings.ToLower(kind), manifest), adopt)), w.uid(kind+"/app")
			}

			preview := w.diff(1, bundleManifest("app", "", resources...)).stdout
			assertSays(t, preview, "the existing object is adopted")
			assert.NotContains(t, preview, "added by hand", "the defaults that the installer manages are nobody's edit")

			w.bundle("app", resources...)
			w.awaitReady("app")
			assert.Equal(t, "2", w.field("Deployment/app", rolloutsPath), "the new pod labels roll the pods once")
			assert.Equal(t, "value", w.field("ConfigMap/app", ".data.extra"))

			w.bundle("app", strings.NewReplacer(", extra: value", "", ", {name: extra, value: value}", "").Replace(strings.Join(resources, "\n")))
			w.awaitReady("app")
			assert.JSONEq(t, `{"key": "value", "other": "someone's"}`, w.field("ConfigMap/app", ".data"))
			assert.Empty(t, w.field("Service/app", ".metadata.labels.extra"))
			assert.Equal(t, "A", w.field("Deployment/app", ".spec.template.spec.containers[0].env[*].name"))
			for kind, uid := range uids {
				assert.Equal(t, uid, w.uid(kind+"/app"), kind)
				assert.Equal(t, "Bundle", w.field(kind+"/app", ".metadata.ownerReferences[*].kind"), kind)
			}
		})
	}
}

func (w *world) writeChart() string {
	dir := w.t.TempDir()
	require.NoError(w.t, os.Mkdir(filepath.Join(dir, "templates"), 0o700))
	require.NoError(w.t, os.WriteFile(filepath.Join(dir, "Chart.yaml"), []byte("{apiVersion: v2, name: app, version: 1.0.0}"), 0o600))
	for kind, manifest := range installed {
		require.NoError(w.t, os.WriteFile(filepath.Join(dir, "templates", kind+".yaml"), w.json(manifest), 0o600))
	}
	return dir
}

func TestAnObjectThatSmithTiedToItsDependencyCanBeRetained(t *testing.T) {
	t.Parallel()
	w := running(t)
	ownedBy := func(id string) string {
		owner := w.get(id)
		return fmt.Sprintf("{apiVersion: v1, kind: %s, name: %s, uid: %s, blockOwnerDeletion: true}", owner.GetKind(), owner.GetName(), owner.GetUID())
	}
	w.apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: base}}`)
	w.apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: kept, ownerReferences: [` + ownedBy("ConfigMap/base") + `]}}`)
	w.apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: shared, ownerReferences: [` + ownedBy("ConfigMap/base") + `, ` + ownedBy("ServiceAccount/default") + `]}}`)

	// The migration is given up while the retained object still waits its turn.
	w.bundle("app", having(configMap("base"), adopt, `readyWhen: "false"`), having(configMap("kept", "base"), adopt, retain), having(configMap("shared"), adopt))
	w.awaitState("app", "shared", v1.StateReady, "")
	w.awaitState("app", "kept", v1.StateBlocked, v1.ReasonDependenciesNotReady)
	assert.ElementsMatch(t, []string{"default", "app"}, strings.Fields(w.field("ConfigMap/shared", ".metadata.ownerReferences[*].name")))
	assert.Empty(t, w.cost(func() { w.nudge("app") }))
	w.removeBundle("app")
	w.assertLetGo("ConfigMap/kept")
}

func TestAdoptionRefusesWhatAControllerOrALiveBundleHolds(t *testing.T) {
	t.Parallel()
	w := running(t)
	w.bundle("first", configMap("tied"), having(configMap("retained"), retain))
	w.awaitReady("first")
	w.apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: child, ownerReferences: [
		{apiVersion: v1, kind: ServiceAccount, name: default, controller: true, uid: ` + string(w.uid("ServiceAccount/default")) + `}]}}`)
	w.apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: frozen}, immutable: true, data: {key: theirs}}`)
	retained := w.uid("ConfigMap/retained")

	claim := func(name string) string { return having(configMapOf(name, "second"), adopt) }
	w.bundle("second", claim("tied"), claim("retained"), claim("child"), having(claim("frozen"), "updatePolicy: Recreate"))
	w.awaitState("second", "tied", v1.StateError, v1.ReasonNotOwned, "Bundle first")
	w.awaitState("second", "retained", v1.StateError, v1.ReasonNotOwned, "Bundle "+w.ns+"/first")
	w.awaitState("second", "child", v1.StateError, v1.ReasonNotOwned, "ServiceAccount default")
	w.awaitState("second", "frozen", v1.StateError, v1.ReasonInvalid, "immutable")
	assert.Equal(t, "declared", w.field("ConfigMap/retained", ".data.key"))

	w.bundle("second", claim("retained"))
	w.awaitStalled("second", v1.ReasonNotOwned)
	w.bundle("first", configMap("tied"))
	w.awaitReady("second")
	assert.Equal(t, retained, w.uid("ConfigMap/retained"), "once let go of, it passes to the second")
	assert.Equal(t, "second", w.field("ConfigMap/retained", ".data.key"))
	assert.Empty(t, w.deletions(), "what was refused is neither replaced nor pruned")
}
