package e2e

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
)

func TestCreateOnlyCreatesWhatIsAbsentAndChangesNothing(t *testing.T) {
	t.Parallel()
	w := running(t)
	w.apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: adopted}, data: {key: theirs}}`)
	declare := func(value string) {
		w.bundle("app", having(configMapOf("seed", value), "updatePolicy: CreateOnly"), having(configMapOf("adopted", value), "updatePolicy: CreateOnly", adopt))
		w.awaitReady("app")
	}
	declare("first")
	w.patch("ConfigMap/seed", `data: {key: edited}`)
	declare("second")
	assert.Equal(t, "edited", w.field("ConfigMap/seed", ".data.key"))
	assert.Equal(t, "theirs", w.field("ConfigMap/adopted", ".data.key"))

	w.remove("ConfigMap/seed")
	w.awaitField("ConfigMap/seed", ".data.key", "second")
}

func TestRecreateDeletesOnlyForImmutabilityAndOnlyIfTheReplacementWouldPass(t *testing.T) {
	t.Parallel()
	w := running(t)
	var refusing atomic.Bool
	w.webhook(func(r *admissionRequest) admissionResponse {
		if refusing.Load() && r.Operation == admissionv1.Create {
			return refuse(http.StatusForbidden, metav1.StatusReasonForbidden, "no new objects")
		}
		return allow()
	})
	const recreate = "updatePolicy: Recreate"
	frozen := func(label, value string) string {
		return resource("frozen", `{apiVersion: v1, kind: ConfigMap, metadata: {name: frozen, labels: {a: "`+label+`"}}, immutable: true, data: {key: `+value+`}}`)
	}
	w.bundle("app", frozen("b", "first"))
	w.awaitReady("app")
	first := w.uid("ConfigMap/frozen")

	w.bundle("app", frozen("b", "second"))
	w.awaitStalled("app", v1.ReasonInvalid, "updatePolicy: Recreate")
	w.bundle("app", having(frozen("mutable", "first"), recreate))
	w.awaitReady("app")
	w.bundle("app", having(frozen("field is immutable", "first"), recreate))
	w.awaitStalled("app", v1.ReasonInvalid, "metadata.labels")
	w.bundle("app", having(frozen("not a label", "second"), recreate))
	w.awaitStalled("app", v1.ReasonInvalid, "it is kept", "metadata.labels")
	w.bundle("app", having(frozen("b", "second"), recreate, retain))
	w.awaitStalled("app", v1.ReasonInvalid, "Retain forbids")
	w.bundle("app", having(frozen("b", "second"), recreate), having(claim("data", "any"), recreate))
	w.awaitStalled("app", v1.ReasonInvalid, "refused for a PersistentVolumeClaim")
	refusing.Store(true)
	w.bundle("app", having(frozen("b", "second"), recreate))
	w.awaitStalled("app", v1.ReasonForbidden, "it is kept", "no new objects")
	assert.Empty(t, w.deletions())

	refusing.Store(false)
	w.awaitReplaced("ConfigMap/frozen", first)
	w.awaitReady("app")
	assert.Equal(t, "second", w.field("ConfigMap/frozen", ".data.key"))
}

func TestAStatefulSetIsNotRecreatedIfItWouldTakeItsClaimsAlong(t *testing.T) {
	t.Parallel()
	w := running(t)
	w.awaitCollector()
	store := func(name, whenDeleted string) string {
		return having(strings.Replace(workload("StatefulSet", "store"), "replicas: 2,", `replicas: 0,
			persistentVolumeClaimRetentionPolicy: {whenDeleted: `+whenDeleted+`}, volumeClaimTemplates: [{metadata: {name: `+name+`},
			spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}],`, 1), "updatePolicy: Recreate")
	}
	w.bundle("app", store("old", "Delete"))
	first := w.awaitReady("app").of("store").UID

	assertSays(t, w.diff(2, bundleManifest("app", "", store("new", "Delete"))).stdout, "fail StatefulSet store", "its claims")
	w.bundle("app", store("new", "Retain"))
	w.awaitStalled("app", v1.ReasonInvalid, "its claims would be deleted")
	assert.Empty(t, w.deletions())

	w.bundle("app", store("old", "Retain"))
	w.awaitReady("app")
	w.bundle("app", store("new", "Retain"))
	w.awaitReplaced("StatefulSet/store", first)
}

func TestAChangeThatOnlyANewObjectCanTakeIsImmutableInAnyWords(t *testing.T) {
	t.Parallel()
	w := running(t)
	w.bind("ClusterRoleBinding", w.ns, "ClusterRole", "cluster-admin", w.account("deployer"))
	w.grantKind(w.kinds["StorageClass"].GroupResource())
	class := func(speed string) string {
		return resource("class", `{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: $NS}, provisioner: example.com/none, parameters: {speed: `+speed+`}}`)
	}
	w.bundleWith("app", asDeployer, class("slow"))
	first := w.awaitReady("app").of("class").UID
	w.bundleWith("app", asDeployer, class("fast"))
	w.awaitStalled("app", v1.ReasonInvalid, "parameters", "updatePolicy: Recreate")
	w.bundleWith("app", asDeployer, having(class("fast"), "updatePolicy: Recreate"))
	w.awaitReplaced("StorageClass/"+w.ns, first)
	w.awaitReady("app")
}

func TestADroppedFieldThatTheServerWouldKeepIsReported(t *testing.T) {
	t.Parallel()
	w := running(t)
	const port = "ports: [{port: 80}]"
	w.bundle("app", serviceOf("db", "clusterIP: None, sessionAffinity: None, "+port))
	w.awaitReady("app")
	w.bundle("app", serviceOf("db", "clusterIP: None, "+port))
	w.awaitReady("app") // The server puts its default back, which is right.

	assertSays(t, w.diff(2, bundleManifest("app", "", serviceOf("db", port))).stdout, "spec.clusterIP")
	w.bundle("app", serviceOf("db", port))
	w.awaitStalled("app", v1.ReasonInvalid, "spec.clusterIP", "updatePolicy: Recreate")
	w.bundle("app", having(serviceOf("db", port), "updatePolicy: Recreate"))
	w.awaitReady("app")
	assert.NotEqual(t, "None", w.field("Service/db", ".spec.clusterIP"))
}

func TestAFixToTheObjectIsNoticedWithoutWaitingForTheBackoff(t *testing.T) {
	t.Parallel()
	w := running(t)
	var refusals atomic.Int32
	w.webhook(func(r *admissionRequest) admissionResponse {
		if bytes.Contains(r.OldObject.Raw, []byte(`"frozen"`)) {
			refusals.Add(1)
			return refuse(http.StatusForbidden, metav1.StatusReasonForbidden, "remove the key frozen first")
		}
		return allow()
	})
	w.bundle("app", configMap("settings"))
	w.bundle("witness", configMap("witness"))
	w.awaitReady("app")
	w.awaitReady("witness")
	w.patch("ConfigMap/settings", `data: {frozen: "yes"}`)
	w.bundle("app", configMapOf("settings", "second"))
	// After the seventh refusal, the next try is more than ten seconds away.
	w.eventually(func(c *assert.CollectT) { assert.GreaterOrEqual(c, refusals.Load(), int32(7)) })
	w.patch("ConfigMap/settings", `data: {frozen: null}`)
	// One watch carries both changes, so the fix has arrived once this edit is undone.
	w.patch("ConfigMap/witness", "data: {key: edited}")
	w.awaitField("ConfigMap/witness", ".data.key", "declared")
	w.settle()
	assert.Equal(t, "second", w.field("ConfigMap/settings", ".data.key"))
}

func TestIgnoredFieldsAreSetAtCreationThenLeftToOthersAtNoCost(t *testing.T) {
	t.Parallel()
	w := running(t)
	declare := func(value, containers string) {
		w.bundleWith("app", noBudgets,
			having(resource("settings", `{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {key: `+value+`, theirs: seed, removed: seed}}`),
				"ignoreFields: [/data/theirs, /data/removed]"),
			having(resource("web", `{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {replicas: 0, selector: {matchLabels: {app: web}},
				template: {metadata: {labels: {app: web}}, spec: {containers: [`+containers+`]}}}}`),
				"ignoreFields: [/spec/template/spec/containers/0/image, /spec/template/spec/containers/1/image]"))
		w.awaitReady("app")
	}
	editWeb := func(patch string) {
		_, err := w.client.AppsV1().Deployments(w.ns).Patch(w.ctx, "web", types.JSONPatchType, w.json(patch), metav1.PatchOptions{FieldManager: tester})
		require.NoError(t, err)
	}
	const main = `.spec.template.spec.containers[?(@.name=="main")]`
	declare("first", "{name: main, image: seed, workingDir: /first}")
	assert.Equal(t, "seed", w.field("ConfigMap/settings", ".data.theirs"))

	cost := w.cost(func() {
		w.patch("ConfigMap/settings", `data: {theirs: edited, removed: null}`)
		editWeb(`[{op: replace, path: /spec/template/spec/containers/0/image, value: edited},
			{op: add, path: /spec/template/spec/containers/0, value: {name: injected, image: sidecar}}]`)
	})
	assert.Empty(t, cost.on("configmaps", "deployments"), "%s", cost)

	declare("second", "{name: main, image: other, workingDir: /second}, {name: added, image: seed}")
	assert.JSONEq(t, `{"key": "second", "theirs": "edited"}`, w.field("ConfigMap/settings", ".data"))
	assert.ElementsMatch(t, []string{"sidecar", "edited", "seed"}, strings.Fields(w.field("Deployment/web", ".spec.template.spec.containers[*].image")))
	assert.Equal(t, "edited", w.field("Deployment/web", main+".image"))

	editWeb(`[{op: test, path: /spec/template/spec/containers/1/name, value: main}, {op: replace, path: /spec/template/spec/containers/1/workingDir, value: /drift}]`)
	w.awaitField("Deployment/web", main+".workingDir", "/second")
	assert.Equal(t, "edited", w.field("Deployment/web", main+".image"))
}

func TestASuspendedBundleReportsButWritesNothingAndCanBeDeleted(t *testing.T) {
	t.Parallel()
	w := running(t)
	w.bundle("app", configMap("edited"), configMap("dropped"))
	w.awaitReady("app")
	before := len(w.requests().on("configmaps").writes())

	w.bundleWith("app", "suspend: true", configMap("edited"))
	assertSays(t, w.awaitReady("app").ready().Message, "suspended")
	w.patch("ConfigMap/edited", `data: {key: edited}`)
	w.awaitUnready("app", v1.ReasonSuspended, `"edited"`)
	w.bundleWith("app", "suspend: true", configMap("edited"), configMap("added"))
	w.awaitState("app", "added", v1.StateBlocked, v1.ReasonSuspended)
	assert.Len(t, w.requests().on("configmaps").writes(), before)

	w.bundle("app", configMap("edited"), configMap("added"))
	w.awaitReady("app")
	assert.Equal(t, "declared", w.field("ConfigMap/edited", ".data.key"))
	assert.False(t, w.exists("ConfigMap/dropped"))

	w.patch("Bundle/app", "spec: {suspend: true}")
	w.removeBundle("app")
	assert.ElementsMatch(t, []string{"dropped", "edited", "added"}, w.deletions())
}
