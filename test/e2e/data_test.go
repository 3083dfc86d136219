package e2e

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

const dataClaim = "PersistentVolumeClaim/data"

func holdsData(c *crd) { c.Annotations[v1.AnnotationHoldsData] = "true" }

const mountingClaim = `volumes: [{name: v, persistentVolumeClaim: {claimName: data}}]`

func TestAKustomizePatchWithoutTheSchemaPrunesNoClaim(t *testing.T) {
	t.Parallel()
	w := running(t)
	base := bundleManifest("app", "", claim("data", w.lateClass()), configMap("settings"))
	w.apply(base)
	uid := w.awaitReady("app").of("data").UID

	patched := w.kubectl("kustomize", writeFiles(t, map[string]string{
		"kustomization.yaml": "{resources: [bundle.yaml], patches: [{path: patch.yaml}]}",
		"bundle.yaml":        base,
		"patch.yaml":         bundleManifest("app", "", configMapOf("settings", "patched")),
	}))
	require.NotContains(t, patched, "PersistentVolumeClaim")
	preview := w.diff(1, patched).stdout
	assertSays(t, preview, "release PersistentVolumeClaim data", "holds data")
	assert.NotContains(t, preview, "DATA LOSS")
	w.apply(patched)
	w.awaitReady("app")
	w.assertLeft(dataClaim)
	w.awaitEvent(corev1.EventTypeNormal, v1.ReasonRetained, "PersistentVolumeClaim "+w.ns+"/data")
	w.awaitSheaf([]string{"status", "app"}, "PersistentVolumeClaim/data")

	w.apply(base)
	s := w.awaitReady("app")
	assert.Equal(t, uid, s.of("data").UID)
	assert.Empty(t, s.Retained)
	assert.NotContains(t, w.get(dataClaim).GetLabels(), v1.LabelRetained)
	assert.Empty(t, w.deletions())
}

func TestAFileThatIsCutShortIsHeldToTheMaxPruneThatItHasLost(t *testing.T) {
	t.Parallel()
	w := running(t)
	w.bundleWith("app", "maxPrune: 1", configMap("a"), configMap("b"), configMap("c"), claim("data", w.lateClass()))
	w.awaitReady("app")

	w.bundle("app", configMap("a"))
	w.awaitStalled("app", v1.ReasonPruneLimit, "2 in all", "the spec before it is 1")
	assert.Empty(t, w.deletions())

	w.bundleWith("app", "maxPrune: 2", configMap("a"))
	w.awaitReady("app")
	assert.ElementsMatch(t, []string{"b", "c"}, w.deletions())
	w.assertLeft(dataClaim)
}

func TestDeletingABundleLeavesAnAdoptedClaimUnderAForeignPod(t *testing.T) {
	t.Parallel()
	w := running(t)
	w.storage(1, false)
	w.ownedClaim("data", "$NS")
	w.podWith("foreign", mountingClaim)
	w.bundle("app", having(claim("data", "$NS"), adopt))
	w.awaitReady("app")
	w.removeBundle("app")
	w.assertLeft(dataClaim)
}

func TestABundleThatIsDeletedAndAppliedAgainFindsItsClaimsAndItsPassword(t *testing.T) {
	t.Parallel()
	w := running(t)
	w.storage(2, false)
	login := generated("{key: password}", "")
	manifest := bundleManifest("app", "", login, withContainer(database("1Gi"), "envFrom: [{secretRef: {name: login}}]"))
	w.apply(manifest)
	w.awaitReady("app")
	password, claims := w.secretValue("password"), w.uids("pvc")
	w.removeBundle("app")
	w.assertLeft("Secret/login")

	w.bundle("other", login)
	w.awaitStalled("other", v1.ReasonNotOwned, "adopt")
	w.apply(manifest)
	w.awaitReady("app")
	assert.Equal(t, password, w.secretValue("password"))
	assert.Equal(t, claims, w.uids("pvc"))
	w.awaitEvent(corev1.EventTypeNormal, v1.ReasonReclaimed, "Secret "+w.ns+"/login")
}

func TestTheBundlesPolicyReachesItsChildrenAndOverridesNoOtherWord(t *testing.T) {
	t.Parallel()
	w := running(t)
	class := w.lateClass()
	marked := func(name, annotation string) string {
		return strings.Replace(claim(name, class), "metadata: {", "metadata: {annotations: {"+annotation+"}, ", 1)
	}
	w.bundleWith("app", discard, claim("data", class), generated("{key: password}", ""), having(claim("retained", class), retain),
		marked("paused", "kustomize.toolkit.fluxcd.io/reconcile: disabled"), marked("ignored", "kustomize.toolkit.fluxcd.io/ssa: Ignore"),
		resource("child", string(w.json(bundleManifest("child", "", claim("nested", class))))))
	w.awaitReady("app")
	assertSays(t, w.diff(1, bundleManifest("app", discard, configMap("other"))).stdout, "prune PersistentVolumeClaim data", "DATA LOSS")
	w.removeBundle("app")
	assert.Equal(t, "ignored paused retained", w.kubectl("get", "pvc,secrets", "-l", v1.LabelBundle, "-o", "jsonpath={.items[*].metadata.name}"))
}

func TestAChildKeepsItsOwnData(t *testing.T) {
	t.Parallel()
	w := running(t)
	w.bundle("app", resource("child", string(w.json(bundleManifest("child", "", claim("data", w.lateClass()), configMap("settings"))))))
	w.awaitReady("app")
	w.removeBundle("app")
	w.assertLeft(dataClaim)
	assert.False(t, w.exists("ConfigMap/settings"))
}

func TestAnObjectThatFluxWasToldToLeaveIsRetained(t *testing.T) {
	t.Parallel()
	w := running(t)
	w.apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: paused, annotations: {kustomize.toolkit.fluxcd.io/reconcile: disabled}}}`)
	w.apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: ignored, annotations: {kustomize.toolkit.fluxcd.io/ssa: Ignore}}}`)
	w.bundleWith("app", adopt, configMap("paused"), configMap("ignored"))
	w.awaitReady("app")
	w.removeBundle("app")
	w.assertLeft("ConfigMap/paused")
	w.assertLeft("ConfigMap/ignored")
}

func TestASuspendedBundleReleasesWhatItRetains(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	c := w.start()
	w.awaitCollector()
	class := w.lateClass()
	w.bundle("app", having(claim("data", class), discard), configMap("settings"))
	w.awaitReady("app")
	require.NotEmpty(t, w.get(dataClaim).GetOwnerReferences())
	w.bundleWith("app", "suspend: true", having(claim("data", class), retain), configMap("settings"))
	w.awaitField(dataClaim, ".metadata.ownerReferences", "")

	c.stop()
	w.removeWith("Bundle/app", metav1.DeletePropagationForeground)
	w.awaitField("Bundle/app", ".metadata.finalizers[*]", v1.Finalizer)
	w.start()
	w.awaitGone("Bundle/app")
	w.assertLeft(dataClaim)
	w.awaitGone("ConfigMap/settings")
}

func TestAnOrphaningDeletionWithoutTheMarkerKeepsDataThatSaysDelete(t *testing.T) {
	t.Parallel()
	w, there := overNamespaces(t, "PersistentVolumeClaim")
	w.awaitCollector()
	far := strings.Replace(claim("data", w.lateClass()), "metadata: {", "metadata: {namespace: "+there.ns+", ", 1)
	w.bundleWith("app", asDeployer, having(far, discard))
	w.awaitReady("app")
	(*w.controllers)[0].stop()
	w.remove("ConfigMap/sheaf-" + string(w.uid("Bundle/app")))
	w.orphanAndAwaitCollector()
	w.start()
	w.awaitGone("Bundle/app")
	there.assertLeft(dataClaim)
	w.awaitWarning(v1.ReasonRetained, "marker")
}

func TestDeletingTheBundleCRDDeletesNoObjectAndTheCRDReturns(t *testing.T) {
	t.Parallel()
	w := newWorldOn(t, privateCluster(t))
	w.start()
	manifest := bundleManifest("app", "", configMap("settings"), having(claim("data", w.lateClass()), discard), service)
	w.apply(manifest)
	w.awaitReady("app")
	const definition = "CustomResourceDefinition/bundles.sheaf.dev"
	old, before := w.uid(definition), w.uids("pvc,services")

	w.remove(definition)
	w.awaitReplaced(definition, old)
	w.assertLeft("ConfigMap/settings")
	w.assertLeft(dataClaim)
	w.awaitServed("Bundle")
	w.apply(manifest)
	w.awaitReady("app")
	assert.Equal(t, before, w.uids("pvc,services"))
	assert.Empty(t, w.deletions())
}
