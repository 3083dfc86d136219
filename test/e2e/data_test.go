package e2e

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	. "sheaf.dev/sheaf/test/kit"
)

func TestAKustomizePatchWithoutTheSchemaPrunesNoClaim(t *testing.T) {
	t.Parallel()
	w := running(t)
	base := BundleManifest("app", "", Claim("data", w.LateClass()), ConfigMap("settings"))
	w.Apply(base)
	uid := w.AwaitReady("app").Of("data").UID

	patched := w.kubectl("kustomize", writeFiles(t, map[string]string{
		"kustomization.yaml": "{resources: [bundle.yaml], patches: [{path: patch.yaml}]}",
		"bundle.yaml":        base,
		"patch.yaml":         BundleManifest("app", "", ConfigMapOf("settings", "patched")),
	}))
	require.NotContains(t, patched, "PersistentVolumeClaim")
	preview := w.Diff(1, patched).Stdout
	AssertSays(t, preview, "release PersistentVolumeClaim data", "holds data")
	assert.NotContains(t, preview, "DATA LOSS")
	w.Apply(patched)
	w.AwaitReady("app")
	w.AssertLeft(DataClaim)
	w.AwaitEvent(corev1.EventTypeNormal, v1.ReasonRetained, "PersistentVolumeClaim "+w.NS+"/data")
	w.AwaitSheaf([]string{"status", "app"}, "PersistentVolumeClaim/data")

	w.Apply(base)
	s := w.AwaitReady("app")
	assert.Equal(t, uid, s.Of("data").UID)
	assert.Empty(t, s.Retained)
	assert.NotContains(t, w.Get(DataClaim).GetLabels(), v1.LabelRetained)
	assert.Empty(t, w.Deletions())
}

func TestABundleThatIsDeletedAndAppliedAgainFindsItsClaimsAndItsPassword(t *testing.T) {
	t.Parallel()
	w := running(t)
	w.Storage(2, false)
	login := Generated("{key: password}", "")
	manifest := BundleManifest("app", "", login, WithContainer(database("1Gi"), "envFrom: [{secretRef: {name: login}}]"))
	w.Apply(manifest)
	w.AwaitReady("app")
	password, claims := w.SecretValue("password"), w.UIDs("PersistentVolumeClaim")
	w.RemoveBundle("app")
	w.AssertLeft("Secret/login")

	w.Bundle("other", login)
	w.AwaitStalled("other", v1.ReasonNotOwned, "adopt")
	w.Apply(manifest)
	w.AwaitReady("app")
	assert.Equal(t, password, w.SecretValue("password"))
	assert.Equal(t, claims, w.UIDs("PersistentVolumeClaim"))
	w.AwaitEvent(corev1.EventTypeNormal, v1.ReasonReclaimed, "Secret "+w.NS+"/login")
}

func TestASuspendedBundleReleasesWhatItRetains(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	c := w.start()
	w.awaitCollector()
	class := w.LateClass()
	w.Bundle("app", Having(Claim("data", class), Discard), ConfigMap("settings"))
	w.AwaitReady("app")
	require.NotEmpty(t, w.Get(DataClaim).GetOwnerReferences())
	w.BundleWith("app", "suspend: true", Having(Claim("data", class), Retain), ConfigMap("settings"))
	w.AwaitField(DataClaim, ".metadata.ownerReferences", "")

	c.stop()
	w.RemoveWith("Bundle/app", metav1.DeletePropagationForeground)
	w.AwaitField("Bundle/app", ".metadata.finalizers[*]", v1.Finalizer)
	w.start()
	w.AwaitGone("Bundle/app")
	w.AssertLeft(DataClaim)
	w.AwaitGone("ConfigMap/settings")
}

func TestAnOrphaningDeletionWithoutTheMarkerKeepsDataThatSaysDelete(t *testing.T) {
	t.Parallel()
	w, there := overNamespaces(t, "PersistentVolumeClaim")
	w.awaitCollector()
	far := strings.Replace(Claim("data", w.LateClass()), "metadata: {", "metadata: {namespace: "+there.NS+", ", 1)
	w.BundleWith("app", AsDeployer, Having(far, Discard))
	w.AwaitReady("app")
	(*w.controllers)[0].stop()
	w.Remove("ConfigMap/sheaf-" + string(w.UID("Bundle/app")))
	w.orphanAndAwaitCollector()
	w.start()
	w.AwaitGone("Bundle/app")
	there.AssertLeft(DataClaim)
	w.AwaitWarning(v1.ReasonRetained, "marker")
}
