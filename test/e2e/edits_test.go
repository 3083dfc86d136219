package e2e

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	. "sheaf.dev/sheaf/test/kit"
)

func TestAnEditThatCollidesWithTheManifestIsRemovedAndOtherEditsStay(t *testing.T) {
	t.Parallel()
	w := running(t)
	token := Resource("token", `{apiVersion: v1, kind: Secret, metadata: {name: token}, stringData: {url: one}}`)
	web := WithContainer(Workload("Deployment", "web"), `env: [{name: DB, valueFrom: {secretKeyRef: {name: token, key: url}}}], livenessProbe: {tcpSocket: {port: 80}}`)
	w.Bundle("app", token, web, ServiceOf("front", "ports: [{name: http, port: 80}]"))
	w.AwaitReady("app")

	w.kubectl("patch", "service", "front", "--type=json", "-p", `[{"op": "replace", "path": "/spec/ports/0/port", "value": 81}]`)
	w.AwaitField("Service/front", ".spec.ports[*].port", "80")
	w.AwaitWarning(v1.ReasonRepaired, "Service front", "kubectl-patch", "spec.ports[81/TCP]")

	w.kubectl("set", "env", "deployment/web", "DB=hotfix", "EXTRA=1")
	w.AwaitField("Deployment/web", MainContainer+".env[*].value", "1")
	w.kubectl("patch", "deployment", "web", "--type=json", "-p",
		`[{"op": "replace", "path": "/spec/template/spec/containers/0/livenessProbe", "value": {"httpGet": {"port": 80}, "periodSeconds": 7}}]`)
	w.AwaitField("Deployment/web", MainContainer+".livenessProbe.tcpSocket.port", "80")
	assert.Equal(t, "7", w.Field("Deployment/web", MainContainer+".livenessProbe.periodSeconds"))

	next := []string{token, WithSpec(Released(web, "2"), "strategy: {type: Recreate}"), ServiceOf("front", "ports: [{name: http, port: 8080}]")}
	AssertSays(t, w.Diff(1, BundleManifest("app", "", next...)).Stdout, "+    type: Recreate", "-    rollingUpdate:")
	w.Bundle("app", next...)
	w.AwaitReady("app")
	assert.JSONEq(t, `{"type": "Recreate"}`, w.Field("Deployment/web", ".spec.strategy"))
	assert.Equal(t, "DB EXTRA", w.Field("Deployment/web", MainContainer+".env[*].name"))
	assert.Equal(t, "8080", w.Field("Service/front", ".spec.ports[*].port"))
}

func TestACollisionWithAControllersFieldIsAConflict(t *testing.T) {
	t.Parallel()
	w := running(t)
	w.Bundle("app", ServiceOf("front", "ports: [{name: http, port: 80}]"), ConfigMapOf("scraper", "80", "front"))
	w.AwaitReady("app")
	w.kubectl("patch", "service", "front", "--field-manager=mesh", "-p", `{"spec": {"ports": [{"name": "metrics", "port": 15090}]}}`)
	w.Bundle("app", ServiceOf("front", "ports: [{name: http, port: 80}, {name: metrics, port: 9090}]"), ConfigMapOf("scraper", "9090", "front"))
	w.AwaitStalled("app", v1.ReasonFieldConflict, "mesh", "spec.ports[15090/TCP]", "remove that field")
	w.AwaitState("app", "scraper", v1.StateBlocked, v1.ReasonDependenciesNotReady, "waiting for front")
	assert.Equal(t, "80", w.Field("ConfigMap/scraper", ".data.key"))
	w.kubectl("patch", "service", "front", "-p", `{"spec": {"ports": [{"$patch": "delete", "port": 15090}]}}`)
	w.AwaitReady("app")

	// A manifest that is wrong in itself removes nothing.
	w.kubectl("patch", "service", "front", "-p", `{"spec": {"ports": [{"name": "debug", "port": 6060}]}}`)
	w.Bundle("app", ServiceOf("front", "ports: [{name: http, port: 80}, {name: http, port: 9090}]"))
	w.AwaitStalled("app", v1.ReasonInvalid, "Duplicate value")
	assert.Contains(t, w.Field("Service/front", ".spec.ports[*].name"), "debug")
}

func TestWhatPeopleAddIsNamedUnderKeepAndRemovedUnderRevert(t *testing.T) {
	t.Parallel()
	w := running(t)
	web := Workload("Deployment", "web")
	w.Bundle("app", WithContainer(web, `args: [--insecure], env: [{name: MODE, value: a}, {name: DEBUG, value: "1"}]`))
	w.AwaitReady("app")
	web = Having(WithContainer(Released(web, "2"), "env: [{name: MODE, value: a}]"), "ignoreFields: [/spec/minReadySeconds]")
	w.Bundle("app", web)
	w.AwaitReady("app")

	w.kubectl("rollout", "undo", "deployment/web")
	w.AwaitWarning(v1.ReasonRepaired, "kubectl changed", "image")
	w.kubectl("set", "env", "deployment/web", "EXTRA=1")
	w.kubectl("rollout", "restart", "deployment/web")
	w.kubectl("scale", "deployment/web", "--replicas=1")
	w.kubectl("patch", "deployment", "web", "-p", `{"metadata": {"labels": {"note": "mine"}, "finalizers": ["example.com/hold"]}, "spec": {"minReadySeconds": 1}}`)
	w.Patch("Deployment/web", "spec: {revisionHistoryLimit: 3}")
	added := []string{"containers[main].args", "env[DEBUG]", "env[EXTRA] (kubectl-set)"}
	w.AwaitSheaf([]string{"status", "app"}, append(added, "is Ready")...)
	kept := w.Diff(0, BundleManifest("app", "", web)).Stdout
	AssertSays(t, kept, added...)
	for _, unnamed := range []string{"note", "restartedAt", "replicas", "minReadySeconds", "revisionHistoryLimit"} {
		assert.NotContains(t, kept, unnamed)
	}

	AssertSays(t, w.Diff(1, BundleManifest("app", Revert, web)).Stdout, "rolls its pods", "- --insecure")
	w.BundleWith("app", Revert, web)
	assert.Empty(t, w.AwaitReady("app").Of("web").ManualEdits)
	assert.Equal(t, "MODE", w.Field("Deployment/web", MainContainer+".env[*].name"))
	assert.Empty(t, w.Field("Deployment/web", MainContainer+".args")+w.Field("Deployment/web", ".metadata.labels.note"))
	assert.Equal(t, "1 1 3", w.Field("Deployment/web", ".spec['replicas', 'minReadySeconds', 'revisionHistoryLimit']"))
	assert.Contains(t, w.Field("Deployment/web", ".spec.template.metadata.annotations"), "restartedAt")
	assert.Contains(t, w.Get("Deployment/web").GetFinalizers(), "example.com/hold")
	assert.Empty(t, w.cost(func() { w.Nudge("app") }))
}

func TestAServerSideApplyOfStringDataIsAnEdit(t *testing.T) {
	t.Parallel()
	w := running(t)
	login := Resource("login", `{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {user: app, host: db}}`)
	login = Having(login, "generate: [{key: password}]", "ignoreFields: [/stringData/host]")
	w.Bundle("app", login)
	w.AwaitReady("app")

	edit := w.JSON(`{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {user: root, host: a, password: b, debug: c}}`)
	w.runTool(w.cluster.Kubectl, string(edit), "apply", "--server-side", "-f", "-")
	w.AwaitField("Secret/login", ".data.user", "YXBw")
	w.AwaitWarning(v1.ReasonRepaired, "Secret login: kubectl changed data.user")
	w.AwaitSheaf([]string{"status", "app"}, "data.debug (kubectl)", "is Ready")
	assert.JSONEq(t, `{"user": "YXBw", "host": "YQ==", "password": "Yg==", "debug": "Yw=="}`, w.Field("Secret/login", ".data"))

	w.BundleWith("app", Revert, login)
	w.AwaitReady("app")
	assert.JSONEq(t, `{"user": "YXBw", "host": "YQ==", "password": "Yg=="}`, w.Field("Secret/login", ".data"))
	assert.Empty(t, w.cost(func() { w.Nudge("app") }))
}

func TestAnOrdinaryRepairCostsOneWriteAndOneEvent(t *testing.T) {
	t.Parallel()
	w := running(t)
	w.BundleWith("app", Revert, ConfigMap("settings"))
	w.AwaitReady("app")
	cost := w.cost(func() {
		w.kubectl("patch", "configmap", "settings", "-p", `{"data": {"key": "edited"}}`)
		w.AwaitWarning(v1.ReasonRepaired, "ConfigMap settings: kubectl-patch changed data.key")
	})
	assert.Len(t, cost.On("configmaps"), 1, "%s", cost)
	assert.Len(t, cost, 2, "%s", cost)
}

func TestAnEditThatCannotBeRevertedIsNamed(t *testing.T) {
	t.Parallel()
	w := running(t)
	w.BundleWith("app", Revert, ConfigMap("settings"))
	w.AwaitReady("app")
	w.kubectl("patch", "configmap", "settings", "-p", `{"immutable": true}`)
	w.AwaitStalled("app", v1.ReasonInvalid, "immutable (kubectl-patch)", "manualEdits is Revert")
	w.Bundle("app", ConfigMap("settings"))
	assert.Equal(t, "immutable (kubectl-patch)", w.AwaitReady("app").Of("settings").ManualEdits)
}

func TestARivalThatWritesThroughStatusIsNamed(t *testing.T) {
	t.Parallel()
	w := running(t)
	w.Bundle("app", strings.Replace(Workload("Deployment", "web"), "{name: web}", "{name: web, annotations: {owner: bundle}}", 1))
	w.AwaitReady("app")
	w.Patch("Deployment/web", "metadata: {annotations: {owner: rival}}", "status")
	w.AwaitWarning(v1.ReasonRepaired, Tester+" changed metadata.annotations.owner")
}
