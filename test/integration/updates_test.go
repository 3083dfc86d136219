package integration

import (
	"bytes"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	. "sheaf.dev/sheaf/test/kit"
)

func TestCreateOnlyCreatesWhatIsAbsentAndChangesNothing(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		w.Apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: adopted}, data: {key: theirs}}`)
		declare := func(value string) {
			w.Bundle("app", Having(ConfigMapOf("seed", value), "updatePolicy: CreateOnly"), Having(ConfigMapOf("adopted", value), "updatePolicy: CreateOnly", Adopt))
			w.AwaitReady("app")
		}
		declare("first")
		w.Patch("ConfigMap/seed", `data: {key: edited}`)
		declare("second")
		assert.Equal(t, "edited", w.Field("ConfigMap/seed", ".data.key"))
		assert.Equal(t, "theirs", w.Field("ConfigMap/adopted", ".data.key"))

		w.Remove("ConfigMap/seed")
		w.AwaitField("ConfigMap/seed", ".data.key", "second")
	})
}

func TestRecreateDeletesOnlyForImmutabilityAndOnlyIfTheReplacementWouldPass(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		var refusing atomic.Bool
		w.Webhook(func(r *AdmissionRequest) AdmissionResponse {
			if refusing.Load() && r.Operation == admissionv1.Create {
				return Refuse(http.StatusForbidden, metav1.StatusReasonForbidden, "no new objects")
			}
			return Allow()
		})
		const recreate = "updatePolicy: Recreate"
		frozen := func(label, value string) string {
			return Resource("frozen", `{apiVersion: v1, kind: ConfigMap, metadata: {name: frozen, labels: {a: "`+label+`"}}, immutable: true, data: {key: `+value+`}}`)
		}
		w.Bundle("app", frozen("b", "first"))
		w.AwaitReady("app")
		first := w.UID("ConfigMap/frozen")

		w.Bundle("app", frozen("b", "second"))
		w.AwaitStalled("app", v1.ReasonInvalid, "updatePolicy: Recreate")
		w.Bundle("app", Having(frozen("mutable", "first"), recreate))
		w.AwaitReady("app")
		w.Bundle("app", Having(frozen("field is immutable", "first"), recreate))
		w.AwaitStalled("app", v1.ReasonInvalid, "metadata.labels")
		w.Bundle("app", Having(frozen("not a label", "second"), recreate))
		w.AwaitStalled("app", v1.ReasonInvalid, "it is kept", "metadata.labels")
		w.Bundle("app", Having(frozen("b", "second"), recreate, Retain))
		w.AwaitStalled("app", v1.ReasonInvalid, "Retain forbids")
		w.Bundle("app", Having(frozen("b", "second"), recreate), Having(Claim("data", "any"), recreate))
		w.AwaitStalled("app", v1.ReasonInvalid, "refused for a PersistentVolumeClaim")
		refusing.Store(true)
		w.Bundle("app", Having(frozen("b", "second"), recreate))
		w.AwaitStalled("app", v1.ReasonForbidden, "it is kept", "no new objects")
		assert.Empty(t, w.Deletions())

		refusing.Store(false)
		w.AwaitReplaced("ConfigMap/frozen", first)
		w.AwaitReady("app")
		assert.Equal(t, "second", w.Field("ConfigMap/frozen", ".data.key"))
	})
}

func TestRecreateHeedsAnotherToolsMarkToKeepUntilTheResourceSaysDelete(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		frozen := func(value string) string {
			return Having(Resource("frozen", `{apiVersion: v1, kind: ConfigMap, metadata: {name: frozen}, immutable: true, data: {key: `+value+`}}`), "updatePolicy: Recreate")
		}
		w.Bundle("app", frozen("first"))
		first := w.AwaitReady("app").Of("frozen").UID
		w.Patch("ConfigMap/frozen", `metadata: {annotations: {helm.sh/resource-policy: keep}}`)

		w.Bundle("app", frozen("second"))
		w.AwaitStalled("app", v1.ReasonInvalid, "the old one is retained")
		assert.Empty(t, w.Deletions())

		w.Bundle("app", Having(frozen("second"), Discard))
		w.AwaitReplaced("ConfigMap/frozen", first)
		w.AwaitReady("app")
	})
}

func TestAStatefulSetIsNotRecreatedIfItWouldTakeItsClaimsAlong(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		store := func(name, whenDeleted string) string {
			return Having(strings.Replace(Workload("StatefulSet", "store"), "replicas: 2,", `replicas: 0,
			persistentVolumeClaimRetentionPolicy: {whenDeleted: `+whenDeleted+`}, volumeClaimTemplates: [{metadata: {name: `+name+`},
			spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}],`, 1), "updatePolicy: Recreate")
		}
		w.Bundle("app", store("old", "Delete"))
		first := w.AwaitReady("app").Of("store").UID

		AssertSays(t, w.Diff(2, BundleManifest("app", "", store("new", "Delete"))).Stdout, "fail StatefulSet store", "its claims")
		w.Bundle("app", store("new", "Retain"))
		w.AwaitStalled("app", v1.ReasonInvalid, "its claims would be deleted")
		assert.Empty(t, w.Deletions())

		w.Bundle("app", store("old", "Retain"))
		w.AwaitReady("app")
		w.Bundle("app", store("new", "Retain"))
		w.AwaitReplaced("StatefulSet/store", first)
	})
}

func TestAChangeThatOnlyANewObjectCanTakeIsImmutableInAnyWords(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		w.Bind("ClusterRoleBinding", w.NS, "ClusterRole", "cluster-admin", w.Account("deployer"))
		w.GrantKind(w.Kinds["StorageClass"].GroupResource())
		class := func(speed string) string {
			return Resource("class", `{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: $NS}, provisioner: example.com/none, parameters: {speed: `+speed+`}}`)
		}
		w.BundleWith("app", AsDeployer, class("slow"))
		first := w.AwaitReady("app").Of("class").UID
		w.BundleWith("app", AsDeployer, class("fast"))
		w.AwaitStalled("app", v1.ReasonInvalid, "parameters", "updatePolicy: Recreate")
		w.BundleWith("app", AsDeployer, Having(class("fast"), "updatePolicy: Recreate"))
		w.AwaitReplaced("StorageClass/"+w.NS, first)
		w.AwaitReady("app")
	})
}

func TestADroppedFieldThatTheServerWouldKeepIsReported(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		const port = "ports: [{port: 80}]"
		w.Bundle("app", ServiceOf("db", "clusterIP: None, sessionAffinity: None, "+port))
		w.AwaitReady("app")
		w.Bundle("app", ServiceOf("db", "clusterIP: None, "+port))
		w.AwaitReady("app") // The server puts its default back, which is right.

		AssertSays(t, w.Diff(2, BundleManifest("app", "", ServiceOf("db", port))).Stdout, "spec.clusterIP")
		w.Bundle("app", ServiceOf("db", port))
		w.AwaitStalled("app", v1.ReasonInvalid, "spec.clusterIP", "updatePolicy: Recreate")
		w.Bundle("app", Having(ServiceOf("db", port), "updatePolicy: Recreate"))
		w.AwaitReady("app")
		assert.NotEqual(t, "None", w.Field("Service/db", ".spec.clusterIP"))
	})
}

func TestAFixToTheObjectIsNoticedWithoutWaitingForTheBackoff(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		var refusals atomic.Int32
		w.Webhook(func(r *AdmissionRequest) AdmissionResponse {
			if bytes.Contains(r.OldObject.Raw, []byte(`"frozen"`)) {
				refusals.Add(1)
				return Refuse(http.StatusForbidden, metav1.StatusReasonForbidden, "remove the key frozen first")
			}
			return Allow()
		})
		w.Bundle("app", ConfigMap("settings"))
		w.Bundle("witness", ConfigMap("witness"))
		w.AwaitReady("app")
		w.AwaitReady("witness")
		w.Patch("ConfigMap/settings", `data: {frozen: "yes"}`)
		w.Bundle("app", ConfigMapOf("settings", "second"))
		// After the seventh refusal, the next try is more than ten seconds away.
		w.Eventually(func(c *assert.CollectT) { assert.GreaterOrEqual(c, refusals.Load(), int32(7)) })
		w.Patch("ConfigMap/settings", `data: {frozen: null}`)
		// One watch carries both changes, so the fix has arrived once this edit is undone.
		w.Patch("ConfigMap/witness", "data: {key: edited}")
		w.AwaitField("ConfigMap/witness", ".data.key", "declared")
		w.settle()
		assert.Equal(t, "second", w.Field("ConfigMap/settings", ".data.key"))
	})
}

func TestIgnoredFieldsAreSetAtCreationThenLeftToOthersAtNoCost(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		declare := func(value, containers string) {
			w.BundleWith("app", NoBudgets,
				Having(Resource("settings", `{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {key: `+value+`, theirs: seed, removed: seed}}`),
					"ignoreFields: [/data/theirs, /data/removed]"),
				Having(Resource("web", `{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {replicas: 0, selector: {matchLabels: {app: web}},
				template: {metadata: {labels: {app: web}}, spec: {containers: [`+containers+`]}}}}`),
					"ignoreFields: [/spec/template/spec/containers/0/image, /spec/template/spec/containers/1/image]"))
			w.AwaitReady("app")
		}
		editWeb := func(patch string) {
			_, err := w.Client.AppsV1().Deployments(w.NS).Patch(w.Ctx, "web", types.JSONPatchType, w.JSON(patch), metav1.PatchOptions{FieldManager: Tester})
			require.NoError(t, err)
		}
		const main = `.spec.template.spec.containers[?(@.name=="main")]`
		declare("first", "{name: main, image: seed, workingDir: /first}")
		assert.Equal(t, "seed", w.Field("ConfigMap/settings", ".data.theirs"))

		cost := w.cost(func() {
			w.Patch("ConfigMap/settings", `data: {theirs: edited, removed: null}`)
			editWeb(`[{op: replace, path: /spec/template/spec/containers/0/image, value: edited},
			{op: add, path: /spec/template/spec/containers/0, value: {name: injected, image: sidecar}}]`)
		})
		assert.Empty(t, cost.On("configmaps", "deployments"), "%s", cost)

		declare("second", "{name: main, image: other, workingDir: /second}, {name: added, image: seed}")
		assert.JSONEq(t, `{"key": "second", "theirs": "edited"}`, w.Field("ConfigMap/settings", ".data"))
		assert.ElementsMatch(t, []string{"sidecar", "edited", "seed"}, strings.Fields(w.Field("Deployment/web", ".spec.template.spec.containers[*].image")))
		assert.Equal(t, "edited", w.Field("Deployment/web", main+".image"))

		editWeb(`[{op: test, path: /spec/template/spec/containers/1/name, value: main}, {op: replace, path: /spec/template/spec/containers/1/workingDir, value: /drift}]`)
		w.AwaitField("Deployment/web", main+".workingDir", "/second")
		assert.Equal(t, "edited", w.Field("Deployment/web", main+".image"))
	})
}

func TestASuspendedBundleReportsButWritesNothingAndCanBeDeleted(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		w.Bundle("app", ConfigMap("edited"), ConfigMap("dropped"))
		w.AwaitReady("app")
		before := len(w.Requests().On("configmaps").Writes())

		w.BundleWith("app", "suspend: true", ConfigMap("edited"))
		AssertSays(t, w.AwaitReady("app").ReadyCondition().Message, "suspended")
		w.Patch("ConfigMap/edited", `data: {key: edited}`)
		w.AwaitUnready("app", v1.ReasonSuspended, `"edited"`)
		w.BundleWith("app", "suspend: true", ConfigMap("edited"), ConfigMap("added"))
		w.AwaitState("app", "added", v1.StateBlocked, v1.ReasonSuspended)
		assert.Len(t, w.Requests().On("configmaps").Writes(), before)

		w.Bundle("app", ConfigMap("edited"), ConfigMap("added"))
		w.AwaitReady("app")
		assert.Equal(t, "declared", w.Field("ConfigMap/edited", ".data.key"))
		assert.False(t, w.Exists("ConfigMap/dropped"))

		w.Patch("Bundle/app", "spec: {suspend: true}")
		w.RemoveBundle("app")
		assert.ElementsMatch(t, []string{"dropped", "edited", "added"}, w.Deletions())
	})
}
