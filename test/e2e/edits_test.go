package e2e

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

const (
	revert        = "manualEdits: Revert"
	mainContainer = ".spec.template.spec.containers[0]"
)

func TestAnEditThatCollidesWithTheManifestIsRemovedAndOtherEditsStay(t *testing.T) {
	t.Parallel()
	w := running(t)
	token := resource("token", `{apiVersion: v1, kind: Secret, metadata: {name: token}, stringData: {url: one}}`)
	web := withContainer(workload("Deployment", "web"), `env: [{name: DB, valueFrom: {secretKeyRef: {name: token, key: url}}}], livenessProbe: {tcpSocket: {port: 80}}`)
	w.bundle("app", token, web, serviceOf("front", "ports: [{name: http, port: 80}]"))
	w.awaitReady("app")

	w.kubectl("patch", "service", "front", "--type=json", "-p", `[{"op": "replace", "path": "/spec/ports/0/port", "value": 81}]`)
	w.awaitField("Service/front", ".spec.ports[*].port", "80")
	w.awaitWarning(v1.ReasonRepaired, "Service front", "kubectl-patch", "spec.ports[81/TCP]")

	w.kubectl("set", "env", "deployment/web", "DB=hotfix", "EXTRA=1")
	w.awaitField("Deployment/web", mainContainer+".env[*].value", "1")
	w.kubectl("patch", "deployment", "web", "--type=json", "-p",
		`[{"op": "replace", "path": "/spec/template/spec/containers/0/livenessProbe", "value": {"httpGet": {"port": 80}, "periodSeconds": 7}}]`)
	w.awaitField("Deployment/web", mainContainer+".livenessProbe.tcpSocket.port", "80")
	assert.Equal(t, "7", w.field("Deployment/web", mainContainer+".livenessProbe.periodSeconds"))

	next := []string{token, withSpec(released(web, "2"), "strategy: {type: Recreate}"), serviceOf("front", "ports: [{name: http, port: 8080}]")}
	assertSays(t, w.diff(1, bundleManifest("app", "", next...)).stdout, "+    type: Recreate", "-    rollingUpdate:")
	w.bundle("app", next...)
	w.awaitReady("app")
	assert.JSONEq(t, `{"type": "Recreate"}`, w.field("Deployment/web", ".spec.strategy"))
	assert.Equal(t, "DB EXTRA", w.field("Deployment/web", mainContainer+".env[*].name"))
	assert.Equal(t, "8080", w.field("Service/front", ".spec.ports[*].port"))
}

func TestACollisionWithAControllersFieldIsAConflict(t *testing.T) {
	t.Parallel()
	w := running(t)
	w.bundle("app", serviceOf("front", "ports: [{name: http, port: 80}]"), configMapOf("scraper", "80", "front"))
	w.awaitReady("app")
	w.kubectl("patch", "service", "front", "--field-manager=mesh", "-p", `{"spec": {"ports": [{"name": "metrics", "port": 15090}]}}`)
	w.bundle("app", serviceOf("front", "ports: [{name: http, port: 80}, {name: metrics, port: 9090}]"), configMapOf("scraper", "9090", "front"))
	w.awaitStalled("app", v1.ReasonFieldConflict, "mesh", "spec.ports[15090/TCP]", "remove that field")
	w.awaitState("app", "scraper", v1.StateBlocked, v1.ReasonDependenciesNotReady, "waiting for front")
	assert.Equal(t, "80", w.field("ConfigMap/scraper", ".data.key"))
	w.kubectl("patch", "service", "front", "-p", `{"spec": {"ports": [{"$patch": "delete", "port": 15090}]}}`)
	w.awaitReady("app")

	// A manifest that is wrong in itself removes nothing.
	w.kubectl("patch", "service", "front", "-p", `{"spec": {"ports": [{"name": "debug", "port": 6060}]}}`)
	w.bundle("app", serviceOf("front", "ports: [{name: http, port: 80}, {name: http, port: 9090}]"))
	w.awaitStalled("app", v1.ReasonInvalid, "Duplicate value")
	assert.Contains(t, w.field("Service/front", ".spec.ports[*].name"), "debug")
}

func TestWhatPeopleAddIsNamedUnderKeepAndRemovedUnderRevert(t *testing.T) {
	t.Parallel()
	w := running(t)
	web := workload("Deployment", "web")
	w.bundle("app", withContainer(web, `args: [--insecure], env: [{name: MODE, value: a}, {name: DEBUG, value: "1"}]`))
	w.awaitReady("app")
	web = having(withContainer(released(web, "2"), "env: [{name: MODE, value: a}]"), "ignoreFields: [/spec/minReadySeconds]")
	w.bundle("app", web)
	w.awaitReady("app")

	w.kubectl("rollout", "undo", "deployment/web")
	w.awaitWarning(v1.ReasonRepaired, "kubectl changed", "image")
	w.kubectl("set", "env", "deployment/web", "EXTRA=1")
	w.kubectl("rollout", "restart", "deployment/web")
	w.kubectl("scale", "deployment/web", "--replicas=1")
	w.kubectl("patch", "deployment", "web", "-p", `{"metadata": {"labels": {"note": "mine"}, "finalizers": ["example.com/hold"]}, "spec": {"minReadySeconds": 1}}`)
	w.patch("Deployment/web", "spec: {revisionHistoryLimit: 3}")
	added := []string{"containers[main].args", "env[DEBUG]", "env[EXTRA] (kubectl-set)"}
	w.awaitSheaf([]string{"status", "app"}, append(added, "is Ready")...)
	kept := w.diff(0, bundleManifest("app", "", web)).stdout
	assertSays(t, kept, added...)
	for _, unnamed := range []string{"note", "restartedAt", "replicas", "minReadySeconds", "revisionHistoryLimit"} {
		assert.NotContains(t, kept, unnamed)
	}

	assertSays(t, w.diff(1, bundleManifest("app", revert, web)).stdout, "rolls its pods", "- --insecure")
	w.bundleWith("app", revert, web)
	assert.Empty(t, w.awaitReady("app").of("web").ManualEdits)
	assert.Equal(t, "MODE", w.field("Deployment/web", mainContainer+".env[*].name"))
	assert.Empty(t, w.field("Deployment/web", mainContainer+".args")+w.field("Deployment/web", ".metadata.labels.note"))
	assert.Equal(t, "1 1 3", w.field("Deployment/web", ".spec['replicas', 'minReadySeconds', 'revisionHistoryLimit']"))
	assert.Contains(t, w.field("Deployment/web", ".spec.template.metadata.annotations"), "restartedAt")
	assert.Contains(t, w.get("Deployment/web").GetFinalizers(), "example.com/hold")
	assert.Empty(t, w.cost(func() { w.nudge("app") }))
}

func TestAServerSideApplyOfStringDataIsAnEdit(t *testing.T) {
	t.Parallel()
	w := running(t)
	login := resource("login", `{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {user: app, host: db}}`)
	login = having(login, "generate: [{key: password}]", "ignoreFields: [/stringData/host]")
	w.bundle("app", login)
	w.awaitReady("app")

	edit := w.json(`{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {user: root, host: a, password: b, debug: c}}`)
	w.runTool(w.Kubectl, string(edit), "apply", "--server-side", "-f", "-")
	w.awaitField("Secret/login", ".data.user", "YXBw")
	w.awaitWarning(v1.ReasonRepaired, "Secret login: kubectl changed data.user")
	w.awaitSheaf([]string{"status", "app"}, "data.debug (kubectl)", "is Ready")
	assert.JSONEq(t, `{"user": "YXBw", "host": "YQ==", "password": "Yg==", "debug": "Yw=="}`, w.field("Secret/login", ".data"))

	w.bundleWith("app", revert, login)
	w.awaitReady("app")
	assert.JSONEq(t, `{"user": "YXBw", "host": "YQ==", "password": "Yg=="}`, w.field("Secret/login", ".data"))
	assert.Empty(t, w.cost(func() { w.nudge("app") }))
}

func TestAnOrdinaryRepairCostsOneWriteAndOneEvent(t *testing.T) {
	t.Parallel()
	w := running(t)
	w.bundleWith("app", revert, configMap("settings"))
	w.awaitReady("app")
	cost := w.cost(func() {
		w.kubectl("patch", "configmap", "settings", "-p", `{"data": {"key": "edited"}}`)
		w.awaitWarning(v1.ReasonRepaired, "ConfigMap settings: kubectl-patch changed data.key")
	})
	assert.Len(t, cost.on("configmaps"), 1, "%s", cost)
	assert.Len(t, cost, 2, "%s", cost)
}

func TestAnEditThatCannotBeRevertedIsNamed(t *testing.T) {
	t.Parallel()
	w := running(t)
	w.bundleWith("app", revert, configMap("settings"))
	w.awaitReady("app")
	w.kubectl("patch", "configmap", "settings", "-p", `{"immutable": true}`)
	w.awaitStalled("app", v1.ReasonInvalid, "immutable (kubectl-patch)", "manualEdits is Revert")
	w.bundle("app", configMap("settings"))
	assert.Equal(t, "immutable (kubectl-patch)", w.awaitReady("app").of("settings").ManualEdits)
}

func TestARivalThatWritesThroughStatusIsNamed(t *testing.T) {
	t.Parallel()
	w := running(t)
	w.bundle("app", strings.Replace(workload("Deployment", "web"), "{name: web}", "{name: web, annotations: {owner: bundle}}", 1))
	w.awaitReady("app")
	w.patch("Deployment/web", "metadata: {annotations: {owner: rival}}", "status")
	w.awaitWarning(v1.ReasonRepaired, tester+" changed metadata.annotations.owner")
}
