package integration

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	. "sheaf.dev/sheaf/test/kit"
)

func holdsData(c *CRD) { c.Annotations[v1.AnnotationHoldsData] = "true" }

func TestAFileThatIsCutShortIsHeldToTheMaxPruneThatItHasLost(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		w.BundleWith("app", "maxPrune: 1", ConfigMap("a"), ConfigMap("b"), ConfigMap("c"), Claim("data", w.LateClass()))
		w.AwaitReady("app")

		w.Bundle("app", ConfigMap("a"))
		w.AwaitStalled("app", v1.ReasonPruneLimit, "2 in all", "the spec before it is 1")
		assert.Empty(t, w.Deletions())

		w.BundleWith("app", "maxPrune: 2", ConfigMap("a"))
		w.AwaitReady("app")
		assert.ElementsMatch(t, []string{"b", "c"}, w.Deletions())
		w.AssertLeft(DataClaim)
	})
}

func TestDeletingABundleLeavesAnAdoptedClaimUnderAForeignPod(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		w.Storage(1, false)
		w.ownedClaim("data", "$NS")
		w.PodWith("foreign", MountingClaim)
		w.Bundle("app", Having(Claim("data", "$NS"), Adopt))
		w.AwaitReady("app")
		w.RemoveBundle("app")
		w.AssertLeft(DataClaim)
	})
}

func TestTheBundlesPolicyReachesItsChildrenAndOverridesNoOtherWord(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		class := w.LateClass()
		marked := func(name, annotation string) string {
			return strings.Replace(Claim(name, class), "metadata: {", "metadata: {annotations: {"+annotation+"}, ", 1)
		}
		w.BundleWith("app", Discard, Claim("data", class), Generated("{key: password}", ""), Having(Claim("retained", class), Retain),
			marked("paused", "kustomize.toolkit.fluxcd.io/reconcile: disabled"), marked("ignored", "kustomize.toolkit.fluxcd.io/ssa: Ignore"),
			Resource("child", string(w.JSON(BundleManifest("child", "", Claim("nested", class))))))
		w.AwaitReady("app")
		AssertSays(t, w.Diff(1, BundleManifest("app", Discard, ConfigMap("other"))).Stdout, "prune PersistentVolumeClaim data", "DATA LOSS")
		w.RemoveBundle("app")
		assert.Equal(t, "ignored paused retained", w.Names("PersistentVolumeClaim", v1.LabelBundle))
		assert.Empty(t, w.Names("Secret", v1.LabelBundle))
	})
}

func TestAChildKeepsItsOwnData(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		w.Bundle("app", Resource("child", string(w.JSON(BundleManifest("child", "", Claim("data", w.LateClass()), ConfigMap("settings"))))))
		w.AwaitReady("app")
		w.RemoveBundle("app")
		w.AssertLeft(DataClaim)
		assert.False(t, w.Exists("ConfigMap/settings"))
	})
}

func TestAnObjectThatFluxWasToldToLeaveIsRetained(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		w.Apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: paused, annotations: {kustomize.toolkit.fluxcd.io/reconcile: disabled}}}`)
		w.Apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: ignored, annotations: {kustomize.toolkit.fluxcd.io/ssa: Ignore}}}`)
		w.BundleWith("app", Adopt, ConfigMap("paused"), ConfigMap("ignored"))
		w.AwaitReady("app")
		w.RemoveBundle("app")
		w.AssertLeft("ConfigMap/paused")
		w.AssertLeft("ConfigMap/ignored")
	})
}

func TestDeletingTheBundleCRDDeletesNoObjectAndTheCRDReturns(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := newWorld(t)
		w.start()
		manifest := BundleManifest("app", "", ConfigMap("settings"), Having(Claim("data", w.LateClass()), Discard), Service)
		w.Apply(manifest)
		w.AwaitReady("app")
		const definition = "CustomResourceDefinition/bundles.sheaf.dev"
		old, before := w.UID(definition), w.UIDs("PersistentVolumeClaim", "Service")

		w.Remove(definition)
		w.AwaitReplaced(definition, old)
		w.AssertLeft("ConfigMap/settings")
		w.AssertLeft(DataClaim)
		w.AwaitServed("Bundle")
		w.Apply(manifest)
		w.AwaitReady("app")
		assert.Equal(t, before, w.UIDs("PersistentVolumeClaim", "Service"))
		assert.Empty(t, w.Deletions())
	})
}
