package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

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
