package integration

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	. "sheaf.dev/sheaf/test/kit"
)

const managedBy = "app.kubernetes.io/managed-by"

func (w *world) labels(id string, path ...string) map[string]string {
	w.T.Helper()
	labels, _, err := unstructured.NestedStringMap(w.Get(id).Object, append(path, "metadata", "labels")...)
	require.NoError(w.T, err)
	return labels
}

func TestObjectsBudgetsAndPodTemplatesAreLabelled(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		w.BundleWith("app", "commonLabels: {team: payments, tier: common}\npodLabels: {tier: pod, app: never}",
			Workload("Deployment", "web"), `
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
        template: {metadata: {labels: {app: store}}, spec: {`+PodSpec+`}}
        volumeClaimTemplates:
        - {metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`)
		w.AwaitReady("app")

		want := map[string]string{
			v1.LabelBundleUID: string(w.Get("Bundle/app").GetUID()), v1.LabelBundle: "app", managedBy: "sheaf",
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
			assert.JSONEq(t, `{"matchLabels": {"app": "`+app+`"}}`, w.Field(id, ".spec.selector"))
		}
		assert.Empty(t, w.Field("StatefulSet/store", ".spec.volumeClaimTemplates[0].metadata.labels"))
	})
}

func TestADroppedLabelIsRemovedAndOthersLabelsStay(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		w.BundleWith("app", "commonLabels: {team: payments}\npodLabels: {tier: web}", Workload("Deployment", "web"))
		w.AwaitReady("app")
		w.Patch("Deployment/web", "metadata: {labels: {theirs: kept}}")

		w.Bundle("app", Workload("Deployment", "web"))
		w.AwaitReady("app")
		assert.Equal(t, "kept", w.labels("Deployment/web")["theirs"])
		assert.NotContains(t, w.labels("Deployment/web"), "team")
		assert.NotContains(t, w.labels("PodDisruptionBudget/web-pdb"), "team")
		assert.Equal(t, map[string]string{v1.LabelBundle: "app", managedBy: "sheaf", "app": "web"}, w.labels("Deployment/web", "spec", "template"))
	})
}

func TestALabelChangeUnderAJobCausesNoErrorAndNoSecondRun(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		w.BundleWith("app", "commonLabels: {team: first}", Job("migrate", ""))
		uid := w.AwaitReady("app").Of("migrate").UID

		w.BundleWith("app", "commonLabels: {team: second, added: later}", Job("migrate", ""))
		assert.Equal(t, uid, w.AwaitReady("app").Of("migrate").UID)
		assert.Equal(t, "second", w.labels("Job/migrate")["team"])
		assert.Equal(t, "first", w.labels("Job/migrate", "spec", "template")["team"])
		for _, r := range w.Requests().On("jobs").Writes() {
			assert.NotEqual(t, http.StatusUnprocessableEntity, r.Code, r.URI)
		}
	})
}

func TestLongBundleNamesGiveShortAndDistinctLabels(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		stem := strings.Repeat("long-", 20)
		for _, name := range []string{"a", "b"} {
			w.Bundle(stem+name, ConfigMap(name))
			w.AwaitReady(stem + name)
			assert.Regexp(t, "^long-long-.{1,53}$", w.labels("ConfigMap/" + name)[v1.LabelBundle])
		}
		assert.NotEqual(t, w.labels("ConfigMap/a")[v1.LabelBundle], w.labels("ConfigMap/b")[v1.LabelBundle])
	})
}
