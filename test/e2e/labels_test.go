package e2e

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

const managedBy = "app.kubernetes.io/managed-by"

func (w *world) labels(id string, path ...string) map[string]string {
	w.t.Helper()
	labels, _, err := unstructured.NestedStringMap(w.get(id).Object, append(path, "metadata", "labels")...)
	require.NoError(w.t, err)
	return labels
}

func TestObjectsBudgetsAndPodTemplatesAreLabelled(t *testing.T) {
	t.Parallel()
	w := running(t)
	w.bundleWith("app", "commonLabels: {team: payments, tier: common}\npodLabels: {tier: pod, app: never}",
		workload("Deployment", "web"), `
- name: own
  spec: {object: {apiVersion: v1, kind: ConfigMap, metadata: {name: own, labels: {team: mine, sheaf.dev/bundle: forged}}}}
- name: store
  spec:
    object:
      apiVersion: apps/v1
      kind: StatefulSet
      metadata: {name: store}
      spec:
        replicas: 0
        serviceName: store
        selector: {matchLabels: {app: store}}
        template: {metadata: {labels: {app: store}}, spec: {`+podSpec+`}}
        volumeClaimTemplates:
        - {metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`)
	w.awaitReady("app")

	want := map[string]string{
		v1.LabelBundleUID: string(w.get("Bundle/app").GetUID()), v1.LabelBundle: "app", managedBy: "sheaf",
		"team": "payments", "tier": "common",
	}
	for _, id := range []string{"Deployment/web", "StatefulSet/store", "PodDisruptionBudget/web-pdb"} {
		assert.Equal(t, want, w.labels(id), id)
	}
	want["team"] = "mine"
	assert.Equal(t, want, w.labels("ConfigMap/own"))

	for id, app := range map[string]string{"Deployment/web": "web", "StatefulSet/store": "store"} {
		assert.Equal(t, map[string]string{v1.LabelBundle: "app", managedBy: "sheaf", "team": "payments", "tier": "pod", "app": app},
			w.labels(id, "spec", "template"), id)
		assert.JSONEq(t, `{"matchLabels": {"app": "`+app+`"}}`, w.field(id, ".spec.selector"))
	}
	assert.Empty(t, w.field("StatefulSet/store", ".spec.volumeClaimTemplates[0].metadata.labels"))
}

func TestADroppedLabelIsRemovedAndOthersLabelsStay(t *testing.T) {
	t.Parallel()
	w := running(t)
	w.bundleWith("app", "commonLabels: {team: payments}\npodLabels: {tier: web}", workload("Deployment", "web"))
	w.awaitReady("app")
	w.patch("Deployment/web", "metadata: {labels: {theirs: kept}}")

	w.bundle("app", workload("Deployment", "web"))
	w.awaitReady("app")
	assert.Equal(t, "kept", w.labels("Deployment/web")["theirs"])
	assert.NotContains(t, w.labels("Deployment/web"), "team")
	assert.NotContains(t, w.labels("PodDisruptionBudget/web-pdb"), "team")
	assert.Equal(t, map[string]string{v1.LabelBundle: "app", managedBy: "sheaf", "app": "web"}, w.labels("Deployment/web", "spec", "template"))
}

func TestALabelChangeUnderAJobCausesNoErrorAndNoSecondRun(t *testing.T) {
	t.Parallel()
	w := running(t)
	w.bundleWith("app", "commonLabels: {team: first}", job("migrate", ""))
	uid := w.awaitReady("app").of("migrate").UID

	w.bundleWith("app", "commonLabels: {team: second, added: later}", job("migrate", ""))
	assert.Equal(t, uid, w.awaitReady("app").of("migrate").UID)
	assert.Equal(t, "second", w.labels("Job/migrate")["team"])
	assert.Equal(t, "first", w.labels("Job/migrate", "spec", "template")["team"])
	for _, r := range w.requests().on("jobs").writes() {
		assert.NotEqual(t, http.StatusUnprocessableEntity, r.Code, r.URI)
	}
}

func TestLongBundleNamesGiveShortAndDistinctLabels(t *testing.T) {
	t.Parallel()
	w := running(t)
	stem := strings.Repeat("long-", 20)
	for _, name := range []string{"a", "b"} {
		w.bundle(stem+name, configMap(name))
		w.awaitReady(stem + name)
		assert.Regexp(t, "^long-long-.{1,53}$", w.labels("ConfigMap/" + name)[v1.LabelBundle])
	}
	assert.NotEqual(t, w.labels("ConfigMap/a")[v1.LabelBundle], w.labels("ConfigMap/b")[v1.LabelBundle])
}
