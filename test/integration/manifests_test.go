package integration

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	"sheaf.dev/sheaf/test/bubble"
	. "sheaf.dev/sheaf/test/kit"
)

func TestAnInjectedCABundleStands(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		w.Bind("ClusterRoleBinding", w.NS, "ClusterRole", "cluster-admin", w.Account("deployer"))
		declare := func(timeout string) {
			w.BundleWith("app", AsDeployer, Resource("hook", `{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration,
			metadata: {name: $NS, annotations: {cert-manager.io/inject-ca-from: $NS/serving}}, webhooks: [{name: $GROUP, admissionReviewVersions: [v1],
			sideEffects: None, timeoutSeconds: `+timeout+`, clientConfig: {url: "https://127.0.0.1:1", caBundle: Cg==}}]}`))
			w.AwaitReady("app")
		}
		declare("1")
		cost := w.cost(func() {
			client, name := w.Locate("ValidatingWebhookConfiguration/" + w.NS)
			_, err := client.Patch(w.Ctx, name, types.JSONPatchType, []byte(`[{"op": "replace", "path": "/webhooks/0/clientConfig/caBundle", "value": "cmVhbA=="}]`),
				metav1.PatchOptions{FieldManager: "cainjector"})
			require.NoError(t, err)
		})
		assert.Empty(t, cost.Writes(), "%s", cost)
		declare("2")
		assert.Equal(t, "cmVhbA==", w.Field("ValidatingWebhookConfiguration/"+w.NS, ".webhooks[0].clientConfig.caBundle"))
	})
}

func TestDuplicatesAndNullsWorkAsWithKubectlOrValidateSaysWhy(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		w.Define("Widget", WithSchema(`{type: object, properties: {spec: {type: object, properties: {
		size: {type: integer}, zone: {type: string, default: west}, cleared: {type: string, nullable: true},
		parts: {type: array, items: {type: object, properties: {tags: {type: array, items: {type: string}}}}}}}}}`))
		web := Workload("Deployment", "web")
		w.Bundle("app", WithContainer(web, "env: [{name: LEVEL, value: info}, {name: LEVEL, value: debug}], ports: [{containerPort: 80}, {containerPort: 80}]"),
			WidgetOf("db", "{size: null, zone: null, cleared: null, parts: [{tags: null}]}"))
		w.AwaitReady("app")
		assert.Equal(t, "debug", w.Field("Deployment/web", MainContainer+".env[*].value"))
		assert.JSONEq(t, `{"zone": "west", "cleared": null, "parts": [{}]}`, w.Field("Widget/db", ".spec"))
		assert.Empty(t, w.cost(func() { w.Nudge("app") }))

		for fields, words := range map[string]string{
			`env: [{name: PATH, value: /a}, {name: PATH, value: "$(PATH):/b"}]`:   "PATH twice",
			`ports: [{name: a, containerPort: 80}, {name: b, containerPort: 80}]`: "containerPort 80",
		} {
			AssertSays(t, w.validate(1, BundleManifest("app", "", WithContainer(web, fields))), words)
		}
	})
}

func TestAKindThatCannotBeUsedIsExplainedByItsTrueCause(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := newWorld(t)
		// The test plays an extension server's part in discovery.
		w.rewrite(func(r *http.Request, _ *http.Response) *http.Response {
			if r.URL.Path != "/apis/"+w.Group+"/v1" {
				return nil
			}
			return bubble.Respond(http.StatusOK, []byte(`{"kind": "APIResourceList", "apiVersion": "v1", "resources": [{"name": "widgets", "kind": "Widget"}]}`))
		})
		w.start()
		resources := []string{Widget("extended"),
			Resource("old", `{apiVersion: apps/v1beta1, kind: Deployment, metadata: {name: old}}`),
			Resource("moved", `{apiVersion: extensions/v1beta1, kind: NetworkPolicy, metadata: {name: moved}}`)}
		w.Bundle("app", resources...)
		previewed := w.TrySheaf(w.ControllerKubeconfig, string(w.JSON(BundleManifest("app", "", resources...))), "diff", "-f", "-").Stdout
		for name, words := range map[string]string{"extended": "extension API server", "old": "in apps/v1, not in apps/v1beta1", "moved": "in networking.k8s.io/v1"} {
			s := w.AwaitState("app", name, v1.StateBlocked, v1.ReasonKindNotFound, words)
			assert.NotContains(t, s.Of(name).Message, "install it")
			assert.Contains(t, previewed, words)
		}
	})
}
