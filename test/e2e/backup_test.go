package e2e

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"sheaf.dev/sheaf/internal/bundle/plan"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

func TestABundleComesBackFromABackupIntoAFreshCluster(t *testing.T) {
	t.Parallel()
	old, fresh := running(t), newWorldOn(t, privateCluster(t))
	(&pool{world: fresh}).addNodes(1)
	web := withContainer(workload("Deployment", "web"), "envFrom: [{secretRef: {name: login}}]")
	release := func(w *world, settings, data string) {
		w.bundleWith("app", settings, generated("{key: password}", ""), job("migrate", ""), web, having(configMap("kept"), retain),
			resource("settings", `{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {`+data+`}}`, "migrate"))
	}
	release(old, "adopt: true", "a: one, b: two")
	old.awaitReady("app")
	old.kubectl("scale", "deployment/web", "--replicas=3")
	old.awaitField("Deployment/web", ".status.readyReplicas", "3")

	// This is what Velero restores: no UID, owner or status, and no generated selector.
	restore := func(id string) {
		obj := old.get(id)
		saved := &unstructured.Unstructured{Object: obj.Object}
		labels, annotations := obj.GetLabels(), obj.GetAnnotations()
		delete(saved.Object, "status")
		saved.Object["metadata"] = map[string]any{"name": obj.GetName()}
		if obj.GetKind() == "Job" {
			unstructured.RemoveNestedField(saved.Object, "spec", "selector")
			for _, key := range []string{"controller-uid", batchv1.ControllerUidLabel} {
				unstructured.RemoveNestedField(saved.Object, "spec", "template", "metadata", "labels", key)
			}
		}
		saved.SetLabels(labels)
		saved.SetAnnotations(annotations)
		client, _ := fresh.locate(id)
		_, err := client.Create(t.Context(), saved, metav1.CreateOptions{FieldManager: "velero-server"})
		require.NoError(t, err)
	}
	uids := map[string]types.UID{}
	for _, id := range []string{"Secret/login", "ConfigMap/settings", "ConfigMap/kept", "Job/migrate", "Deployment/web", "PodDisruptionBudget/web-pdb"} {
		restore(id)
		uids[id] = fresh.uid(id)
	}
	fresh.awaitField("Job/migrate", ".status.succeeded", "1")
	fresh.start()
	restore("Bundle/app")

	assert.Equal(t, v1.BudgetManaged, fresh.awaitReady("app").DisruptionBudgets[0].State)
	release(fresh, "adopt: true", "a: one")
	fresh.awaitReady("app")
	for id, uid := range uids {
		assert.Equal(t, uid, fresh.uid(id), id)
	}
	assert.Equal(t, old.secretValue("password"), fresh.secretValue("password"))
	assert.JSONEq(t, `{"a": "one"}`, fresh.field("ConfigMap/settings", ".data"))
	assert.Equal(t, "1 3", fresh.field("Deployment/web", rolloutsPath+"} {.spec.replicas"))
	assert.Equal(t, fresh.uid("Bundle/app"), fresh.get("PodDisruptionBudget/web-pdb").GetOwnerReferences()[0].UID)
	assert.Zero(t, fresh.runs())
}

func TestARestoredBundleWaitsForItsDataAndKeysAndRunsNoJobUnasked(t *testing.T) {
	t.Parallel()
	w := running(t)
	class := w.lateClass()
	const restored = "labels: {" + plan.LabelRestore + ": nightly, " + v1.LabelBundle + ": app}"
	w.apply(strings.Replace(bundleManifest("app", "", generated("{key: password}", ""), claim("data", class), job("migrate", "")), "{name: app}", "{name: app, "+restored+"}", 1))
	w.awaitState("app", "login", v1.StateError, v1.ReasonSecretLost, "comes from a backup")
	w.awaitState("app", "data", v1.StateError, v1.ReasonDataLost, "comes from a backup")
	w.awaitState("app", "migrate", v1.StateError, v1.ReasonRunUnknown)
	assert.Empty(t, w.requests().on("secrets", "persistentvolumeclaims", "jobs").writes())

	w.apply(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data, ` + restored + `},
		spec: {storageClassName: ` + class + `, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`)
	w.apply(`{apiVersion: v1, kind: Secret, metadata: {name: login, ` + restored + `}, stringData: {password: saved}}`)
	w.awaitState("app", "data", v1.StateReady, "")
	w.awaitState("app", "login", v1.StateReady, "")
	assert.Equal(t, "saved", w.secretValue("password"))
	assert.Zero(t, w.runs())

	w.annotate("Bundle/app", v1.AnnotationRetry, "1")
	w.awaitReady("app")
	w.patch("Bundle/app", "spec: {resources: "+string(w.json(claim("added", class)))+"}")
	w.awaitReady("app")
	assert.Equal(t, 1, w.runs())
}
