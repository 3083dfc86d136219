package integration

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	"sheaf.dev/sheaf/test/bubble"
	. "sheaf.dev/sheaf/test/kit"
)

func settings(data string) string {
	return Resource("settings", `{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {`+data+`}}`)
}

func (w *world) applyAs(manager, manifest string) {
	w.T.Helper()
	_, err := w.TryApply(manager, w.Parse(manifest))
	require.NoError(w.T, err)
}

// edit sends YAML as a JSON patch.
func (w *world) edit(manager, id, patch string) {
	w.T.Helper()
	client, name := w.Locate(id)
	_, err := client.Patch(w.Ctx, name, types.JSONPatchType, w.JSON(patch), metav1.PatchOptions{FieldManager: manager})
	require.NoError(w.T, err)
}

func TestADroppedFieldGoesWhoeverHadSetItBefore(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		w.applyAs("Terraform", `{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {old: a, later: b, theirs: c, kept: d}}`)
		for _, data := range []string{"kept: d, old: a, handed: e", "kept: d, later: b, handed: e"} {
			w.Bundle("app", Having(settings(data), Adopt))
			w.AwaitReady("app")
		}
		w.applyAs("next-owner", `{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {handed: e}}`)
		w.Bundle("app", Having(settings("kept: d"), Adopt))
		w.AwaitReady("app")
		assert.JSONEq(t, `{"kept": "d", "theirs": "c", "handed": "e"}`, w.Field("ConfigMap/settings", ".data"))
	})
}

func TestADroppedFieldGoesAfterTheServerHasLostItsManagers(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		w.Bundle("app", settings("kept: a, old: b"))
		w.AwaitReady("app")
		w.Patch("ConfigMap/settings", "metadata: {managedFields: [{}]}")
		w.settle()
		w.Bundle("app", settings("kept: a"))
		w.AwaitReady("app")
		assert.JSONEq(t, `{"kept": "a"}`, w.Field("ConfigMap/settings", ".data"))
	})
}

func TestAnEmptiedMapOrListIsEmptyAndNotNull(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		w.Define("Widget", WithSchema(`{type: object, properties: {spec: {type: object, properties: {
			size: {type: integer, maximum: 9},
			tls: {type: object, properties: {secretName: {type: string}}},
			nullable: {type: object, nullable: true, additionalProperties: {type: string}},
			hosts: {type: array, x-kubernetes-list-type: set, items: {type: string}},
			values: {type: object, x-kubernetes-preserve-unknown-fields: true}}}}}`))
		const full = `{"size": 1, "tls": {"secretName": "a"}, "nullable": {"a": "b"}, "hosts": ["a"], "values": {"tls": {"secretName": "a"}}}`
		const empty = `{"size": 1, "tls": {}, "nullable": {}, "hosts": [], "values": {"tls": {}}}`
		w.Bundle("app", WidgetOf("db", full))
		uid := w.AwaitReady("app").Of("db").UID

		w.Bundle("app", WidgetOf("db", strings.Replace(empty, "1", "10", 1)))
		w.AwaitStalled("app", v1.ReasonInvalid, "spec.size")
		assert.JSONEq(t, full, w.Field("Widget/db", ".spec"), "no part of a refused write is made")

		assert.Contains(t, w.Diff(1, BundleManifest("app", "", WidgetOf("db", empty))).Stdout, "+  tls: {}")
		for _, spec := range []string{empty, full, "{}"} {
			w.Bundle("app", WidgetOf("db", spec))
			assert.Equal(t, uid, w.AwaitReady("app").Of("db").UID)
			assert.JSONEq(t, spec, Inline(w.Get("Widget/db").Object["spec"]))
			assert.Empty(t, w.cost(func() { w.Nudge("app") }))
		}
	})
}

func TestAnItemThatIsAppendedToAnAtomicListIsReportedAtOnce(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		w.Bundle("app", Resource("account", `{apiVersion: v1, kind: ServiceAccount, metadata: {name: builder}, imagePullSecrets: [{name: mine}]}`))
		w.AwaitReady("app")
		w.edit("registry-controller", "ServiceAccount/builder", `[{op: add, path: /imagePullSecrets/-, value: {name: injected}}]`)
		w.AwaitWarning(v1.ReasonRepaired, "registry-controller changed imagePullSecrets", "atomic", "ignoreFields")
		assert.Equal(t, "mine", w.Field("ServiceAccount/builder", ".imagePullSecrets[*].name"))
	})
}

func TestAChangeOfOrderIsRepairedAndOthersItemsAreNoChange(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		const steps = "/spec/template/spec/initContainers/"
		const names = ".spec.template.spec.initContainers[*].name"
		w := running(t)
		w.Bundle("app", WithPodSpec(Workload("Deployment", "web"),
			`initContainers: [{name: backup, image: a, resources: {requests: {cpu: "0.5"}}}, {name: migrate, image: b}]`))
		w.AwaitReady("app")

		injected := w.cost(func() {
			w.edit("injector", "Deployment/web", `[{op: add, path: `+steps+`0, value: {name: mesh, image: c}}]`)
		})
		assert.Empty(t, injected.On("deployments"))
		w.edit("kubectl-edit", "Deployment/web", `[{op: move, from: `+steps+`2, path: `+steps+`1}]`)
		w.AwaitField("Deployment/web", names, "mesh backup migrate")
		w.AwaitWarning(v1.ReasonRepaired, "the order of spec.template.spec.initContainers")
		assert.Empty(t, w.cost(func() { w.Nudge("app") }))
	})
}

func TestAnEditOfAnAtomicListThatHasAnIgnoredFieldIsRepaired(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		w.Define("Widget")
		w.Bundle("app", Having(WidgetOf("db", "{routes: [{host: a, weight: 1}]}"), "ignoreFields: [/spec/routes/0/weight]"))
		w.AwaitReady("app")
		w.edit("canary", "Widget/db", `[{op: replace, path: /spec/routes/0/weight, value: 5}]`)
		w.settle()
		w.edit("canary", "Widget/db", `[{op: replace, path: /spec/routes/0/host, value: b}]`)
		w.AwaitField("Widget/db", ".spec.routes[0].host", "a")
		assert.Equal(t, "5", w.Field("Widget/db", ".spec.routes[0].weight"))
	})
}

func TestAnnotationsThatAnOperatorCopiesAreNamedWithTheirWriter(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		w.Bundle("app", ConfigMap("merged"))
		w.AwaitReady("app")
		w.Bundle("app", ConfigMap("merged"), ConfigMap("source"))
		w.AwaitReady("app")
		w.applyAs("operator", `{apiVersion: v1, kind: ConfigMap, data: {added: a}, metadata: {name: merged, annotations: `+Inline(w.Get("ConfigMap/source").GetAnnotations())+`}}`)
		w.AwaitWarning(v1.ReasonRepaired, "operator changed metadata.annotations."+v1.AnnotationDigest)
		for _, e := range w.Events(t, "app") {
			assert.NotContains(t, e.Message, "removed")
		}
		assert.Equal(t, "a", w.Field("ConfigMap/merged", ".data.added"))
	})
}

func TestAReplacementMayNeedWhatOnlyTheOldObjectHolds(t *testing.T) {
	const recreate = "updatePolicy: Recreate"
	subtest(t, "a node port", func(t *testing.T) {
		w := running(t)
		service := func(class string, nodePort int) string {
			return Having(ServiceOf("web", fmt.Sprintf("type: LoadBalancer, loadBalancerClass: example.com/%s, ports: [{port: 80, nodePort: %d}]", class, nodePort)), recreate, `readyWhen: "true"`)
		}
		w.Apply(`{apiVersion: v1, kind: Service, metadata: {name: other}, spec: {type: NodePort, ports: [{port: 80, nodePort: 30081}]}}`)
		w.Bundle("app", service("a", 30080))
		uid := w.AwaitReady("app").Of("web").UID

		w.Bundle("app", service("b", 30081))
		w.AwaitStalled("app", v1.ReasonInvalid, "already allocated")
		require.Equal(t, uid, w.UID("Service/web"))
		w.Bundle("app", service("b", 30080))
		w.AwaitReplaced("Service/web", uid)
		assert.Equal(t, "30080", w.Field("Service/web", ".spec.ports[0].nodePort"))
	})
	subtest(t, "but no other Service's cluster IP", func(t *testing.T) {
		w, other := running(t), newWorld(t)
		other.Apply(`{apiVersion: v1, kind: Service, metadata: {name: other}, spec: {clusterIP: 10.96.0.13, ports: [{port: 80}]}}`)
		service := func(ip string) string {
			return Having(ServiceOf("web", "ports: [{port: 80}], clusterIP: "+ip), recreate)
		}
		w.Bundle("app", service("10.96.0.12"))
		uid := w.AwaitReady("app").Of("web").UID

		assert.Contains(t, w.Diff(2, BundleManifest("app", "", service("10.96.0.13"))).Stdout, "10.96.0.13")
		w.Bundle("app", service("10.96.0.13"))
		w.AwaitStalled("app", v1.ReasonInvalid, "it is kept", "10.96.0.13")
		require.Equal(t, uid, w.UID("Service/web"))

		w.rewrite(func(r *http.Request, _ *http.Response) *http.Response {
			if r.URL.Path != "/api/v1/services" {
				return nil
			}
			return bubble.Respond(http.StatusForbidden, []byte(`{"apiVersion":"v1","kind":"Status","status":"Failure","reason":"Forbidden","code":403}`))
		})
		w.Bundle("app", service("10.96.0.14"))
		w.AwaitStalled("app", v1.ReasonForbidden, "it is kept", "all namespaces")
		require.Equal(t, uid, w.UID("Service/web"))
		cluster.Intercept(w.ControllerUser, nil)
		w.AwaitReplaced("Service/web", uid)
	})
	subtest(t, "a place in a quota", func(t *testing.T) {
		w := running(t)
		fixed := func(value string) string {
			return Having(Resource("fixed", `{apiVersion: v1, kind: ConfigMap, metadata: {name: fixed}, immutable: true, data: {key: `+value+`}}`), recreate)
		}
		quota := func(hard, used int) {
			w.Apply(fmt.Sprintf(`{apiVersion: v1, kind: ResourceQuota, metadata: {name: few}, spec: {hard: {count/configmaps: "%d"}}}`, hard))
			cluster.Settle()
			w.Report("ResourceQuota/few", fmt.Sprintf(`{hard: {count/configmaps: "%d"}, used: {count/configmaps: "%d"}}`, hard, used))
			w.EventuallyOnServer(func(c *assert.CollectT) {
				client, _ := w.Locate("ConfigMap")
				_, err := client.Create(w.Ctx, w.Parse(`{apiVersion: v1, kind: ConfigMap, metadata: {name: probe}}`), metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
				assert.ErrorContains(c, err, fmt.Sprintf("used: count/configmaps=%d, limited: count/configmaps=%d", used, hard))
			})
		}
		w.Bundle("app", fixed("a"))
		uid := w.AwaitReady("app").Of("fixed").UID

		quota(0, 1)
		w.Bundle("app", fixed("b"))
		w.AwaitStalled("app", v1.ReasonForbidden, "its replacement would fail", "exceeded quota")
		require.Equal(t, uid, w.UID("ConfigMap/fixed"))
		quota(1, 1)
		w.AwaitGone("ConfigMap/fixed")
		w.Report("ResourceQuota/few", `{used: {count/configmaps: "0"}}`) // as the quota's controller would
		w.AwaitField("ConfigMap/fixed", ".data.key", "b")
	})
	subtest(t, "a Job's place in a quota", func(t *testing.T) {
		w := running(t)
		w.Bundle("app", Job("migrate", ""))
		w.AwaitReady("app")
		w.Apply(`{apiVersion: v1, kind: ResourceQuota, metadata: {name: one}, spec: {hard: {count/jobs.batch: "1"}}}`)
		cluster.Settle()
		w.Report("ResourceQuota/one", `{hard: {count/jobs.batch: "1"}, used: {count/jobs.batch: "1"}}`)
		w.AwaitOverQuota(`{apiVersion: batch/v1, kind: Job, metadata: {name: probe}, spec: {template: {spec: {restartPolicy: Never, ` + PodSpec + `}}}}`)

		w.Bundle("app", Released(Job("migrate", ""), "2"))
		w.AwaitGone("Job/migrate")
		w.Report("ResourceQuota/one", `{used: {count/jobs.batch: "0"}}`)
		w.AwaitField("Job/migrate", FirstImage, "example.invalid/app:2")
		w.AwaitReady("app")
	})
}
