package integration

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"sheaf.dev/sheaf/internal/bundle/plan"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	. "sheaf.dev/sheaf/test/kit"
)

// asVeleroRestores returns an object with no UID, owner or status, and no generated selector.
func asVeleroRestores(obj *unstructured.Unstructured) *unstructured.Unstructured {
	labels, annotations := obj.GetLabels(), obj.GetAnnotations()
	delete(obj.Object, "status")
	obj.Object["metadata"] = map[string]any{"name": obj.GetName()}
	if obj.GetKind() == "Job" {
		unstructured.RemoveNestedField(obj.Object, "spec", "selector")
		for _, key := range []string{"controller-uid", batchv1.ControllerUidLabel} {
			unstructured.RemoveNestedField(obj.Object, "spec", "template", "metadata", "labels", key)
		}
	}
	obj.SetLabels(labels)
	obj.SetAnnotations(annotations)
	return obj
}

func TestABundleComesBackFromABackupIntoAFreshCluster(t *testing.T) {
	web := WithContainer(Workload("Deployment", "web"), "envFrom: [{secretRef: {name: login}}]")
	release := func(w *world, data string) {
		w.BundleWith("app", Adopt, Generated("{key: password}", ""), Job("migrate", ""), web, Having(ConfigMap("kept"), Retain),
			Resource("settings", `{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {`+data+`}}`, "migrate"))
		w.AwaitReady("app")
	}
	ids := []string{"Secret/login", "ConfigMap/settings", "ConfigMap/kept", "Job/migrate", "Deployment/web", "PodDisruptionBudget/web-pdb"}
	backup := map[string]*unstructured.Unstructured{}
	var password string
	inBubble(t, func(t *testing.T) {
		old := running(t)
		release(old, "a: one, b: two")
		old.Patch("Deployment/web", "spec: {replicas: 3}", "scale")
		old.AwaitField("Deployment/web", ".status.readyReplicas", "3")
		for _, id := range append(ids, "Bundle/app") {
			backup[id] = asVeleroRestores(old.Get(id))
		}
		password = old.SecretValue("password")
	})

	inBubble(t, func(t *testing.T) {
		fresh, uids := newWorld(t), map[string]types.UID{}
		for _, id := range ids {
			fresh.Create("velero-server", backup[id])
			uids[id] = fresh.UID(id)
		}
		fresh.AwaitField("Job/migrate", ".status.succeeded", "1")
		fresh.start()
		fresh.Create("velero-server", backup["Bundle/app"])
		assert.Equal(t, v1.BudgetManaged, fresh.AwaitReady("app").DisruptionBudgets[0].State)

		release(fresh, "a: one")
		for id, uid := range uids {
			assert.Equal(t, uid, fresh.UID(id), id)
		}
		assert.Equal(t, password, fresh.SecretValue("password"))
		assert.JSONEq(t, `{"a": "one"}`, fresh.Field("ConfigMap/settings", ".data"))
		assert.Equal(t, "1 3", fresh.Field("Deployment/web", RolloutsPath+"} {.spec.replicas"))
		assert.Equal(t, fresh.UID("Bundle/app"), fresh.Get("PodDisruptionBudget/web-pdb").GetOwnerReferences()[0].UID)
		assert.Zero(t, fresh.Runs())
	})
}

func TestARestoredBundleWaitsForItsDataAndKeysAndRunsNoJobUnasked(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		class := w.LateClass()
		const restored = "labels: {" + plan.LabelRestore + ": nightly, " + v1.LabelBundle + ": app}"
		w.Apply(strings.Replace(BundleManifest("app", "", Generated("{key: password}", ""), Claim("data", class), Job("migrate", "")), "{name: app}", "{name: app, "+restored+"}", 1))
		w.AwaitState("app", "login", v1.StateError, v1.ReasonSecretLost, "comes from a backup")
		w.AwaitState("app", "data", v1.StateError, v1.ReasonDataLost, "comes from a backup")
		w.AwaitState("app", "migrate", v1.StateError, v1.ReasonRunUnknown)
		assert.Empty(t, w.Requests().On("secrets", "persistentvolumeclaims", "jobs").Writes())

		w.Apply(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data, ` + restored + `},
		spec: {storageClassName: ` + class + `, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`)
		w.Apply(`{apiVersion: v1, kind: Secret, metadata: {name: login, ` + restored + `}, stringData: {password: saved}}`)
		w.AwaitState("app", "data", v1.StateReady, "")
		w.AwaitState("app", "login", v1.StateReady, "")
		assert.Equal(t, "saved", w.SecretValue("password"))
		assert.Zero(t, w.Runs())

		w.Annotate("Bundle/app", v1.AnnotationRetry, "1")
		w.AwaitReady("app")
		w.Patch("Bundle/app", "spec: {resources: "+string(w.JSON(Claim("added", class)))+"}")
		w.AwaitReady("app")
		assert.Equal(t, 1, w.Runs())
	})
}
