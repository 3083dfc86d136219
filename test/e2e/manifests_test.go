package e2e

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

func TestObjectsThatWereSavedFromTheClusterSettleAndCanBeReleased(t *testing.T) {
	t.Parallel()
	w := running(t)
	w.kubectl("create", "deployment", "web", "--image=example.invalid/app:1")
	w.kubectl("create", "job", "seed", "--image=example.invalid/app:1")
	w.awaitField("Job/seed", ".status.succeeded", "1")
	w.awaitField("Deployment/web", ".status.readyReplicas", "1")
	seed := w.uid("Job/seed")
	packed := w.offline(0, w.kubectl("get", "deployment,job", "-o", "yaml"), "pack", "app", "-f", "-", "--adopt")
	w.apply(packed.stdout)
	w.awaitReady("app")
	assert.Equal(t, seed, w.uid("Job/seed"))

	w.apply(strings.ReplaceAll(packed.stdout, "app:1", "app:2"))
	second := w.awaitReplaced("Job/seed", seed).GetUID()
	w.awaitReady("app")
	assert.Equal(t, "example.invalid/app:2", w.field("Deployment/web", firstImage))
	w.annotate("Bundle/app", v1.AnnotationRetry, "1")
	w.awaitField("Job/seed", `.metadata.annotations.sheaf\.dev/retry`, "1")
	assert.Empty(t, w.cost(func() { w.nudge("app") }))
	assert.Equal(t, second, w.uid("Job/seed"))
	assert.Equal(t, "3", w.field("Deployment/web", rolloutsPath), "the first, the adoption and the release")
}

func TestAnInjectedCABundleStands(t *testing.T) {
	t.Parallel()
	w := running(t)
	w.bind("ClusterRoleBinding", w.ns, "ClusterRole", "cluster-admin", w.account("deployer"))
	declare := func(timeout string) {
		w.bundleWith("app", asDeployer, resource("hook", `{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration,
			metadata: {name: $NS, annotations: {cert-manager.io/inject-ca-from: $NS/serving}}, webhooks: [{name: $GROUP, admissionReviewVersions: [v1],
			sideEffects: None, timeoutSeconds: `+timeout+`, clientConfig: {url: "https://127.0.0.1:1", caBundle: Cg==}}]}`))
		w.awaitReady("app")
	}
	declare("1")
	cost := w.cost(func() {
		w.kubectl("patch", "validatingwebhookconfiguration", w.ns, "--field-manager=cainjector", "--type=json", "-p",
			`[{"op": "replace", "path": "/webhooks/0/clientConfig/caBundle", "value": "cmVhbA=="}]`)
	})
	assert.Empty(t, cost.writes(), "%s", cost)
	declare("2")
	assert.Equal(t, "cmVhbA==", w.field("ValidatingWebhookConfiguration/"+w.ns, ".webhooks[0].clientConfig.caBundle"))
}

func TestDuplicatesAndNullsWorkAsWithKubectlOrValidateSaysWhy(t *testing.T) {
	t.Parallel()
	w := running(t)
	w.define("Widget", withSchema(`{type: object, properties: {spec: {type: object, properties: {
		size: {type: integer}, zone: {type: string, default: west}, cleared: {type: string, nullable: true},
		parts: {type: array, items: {type: object, properties: {tags: {type: array, items: {type: string}}}}}}}}}`))
	web := workload("Deployment", "web")
	w.bundle("app", withContainer(web, "env: [{name: LEVEL, value: info}, {name: LEVEL, value: debug}], ports: [{containerPort: 80}, {containerPort: 80}]"),
		widgetOf("db", "{size: null, zone: null, cleared: null, parts: [{tags: null}]}"))
	w.awaitReady("app")
	assert.Equal(t, "debug", w.field("Deployment/web", mainContainer+".env[*].value"))
	assert.JSONEq(t, `{"zone": "west", "cleared": null, "parts": [{}]}`, w.field("Widget/db", ".spec"))
	assert.Empty(t, w.cost(func() { w.nudge("app") }))

	for fields, words := range map[string]string{
		`env: [{name: PATH, value: /a}, {name: PATH, value: "$(PATH):/b"}]`:   "PATH twice",
		`ports: [{name: a, containerPort: 80}, {name: b, containerPort: 80}]`: "containerPort 80",
	} {
		assertSays(t, w.validate(1, bundleManifest("app", "", withContainer(web, fields))), words)
	}
}

func TestAKindThatCannotBeUsedIsExplainedByItsTrueCause(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	// The proxy plays an extension server's part in discovery.
	w.proxy().rewrite.Store(new(func(resp *http.Response) {
		if resp.Request.URL.Path == "/apis/"+w.group+"/v1" {
			answer(resp, http.StatusOK, []byte(`{"kind": "APIResourceList", "apiVersion": "v1", "resources": [{"name": "widgets", "kind": "Widget"}]}`))
			resp.Header.Set("Content-Type", "application/json")
		}
	}))
	w.start()
	resources := []string{widget("extended"),
		resource("old", `{apiVersion: apps/v1beta1, kind: Deployment, metadata: {name: old}}`),
		resource("moved", `{apiVersion: extensions/v1beta1, kind: NetworkPolicy, metadata: {name: moved}}`)}
	w.bundle("app", resources...)
	previewed := w.trySheaf(w.kubeconfig, string(w.json(bundleManifest("app", "", resources...))), "diff", "-f", "-").stdout
	for name, words := range map[string]string{"extended": "extension API server", "old": "in apps/v1, not in apps/v1beta1", "moved": "in networking.k8s.io/v1"} {
		s := w.awaitState("app", name, v1.StateBlocked, v1.ReasonKindNotFound, words)
		assert.NotContains(t, s.of(name).Message, "install it")
		assert.Contains(t, previewed, words)
	}
}
