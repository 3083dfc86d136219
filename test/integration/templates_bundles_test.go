package integration

import (
	"testing"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	. "sheaf.dev/sheaf/test/kit"
)

func TestAChildMayHaveTheNameOfItsParent(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		p := platform(t)
		inner := TemplateManifest("Inner", AppInputs, QuickRollout, KeepHistory, Own("inner", "!{inputs.text}"), Claim("data", p.LateClass()))
		outer := TemplateManifest("Outer", AppInputs, QuickRollout, "", Resource("child", InstanceManifest(`Inner/"!{instance.metadata.name}"`, "", `text: "!{inputs.text}"`)))
		p.Publish(inner, v1.ReasonReady)
		p.Publish(outer, v1.ReasonReady)
		p.Instance("Outer/shop", "")
		assert.Equal(t, "shop inner-shop", p.Field("Outer/shop", ".status.bundle")+" "+p.Field("Inner/shop", ".status.bundle"))
		assert.Empty(t, p.cost(func() { p.Nudge("shop") }).Writes())
		assert.Empty(t, p.AwaitReady("shop").Of("child").ManualEdits)

		AssertSays(t, p.Sheaf(0, "status", "inner/shop").Stdout, "shop-inner")
		AssertSays(t, p.Diff(1, InstanceManifest("Inner/shop", "", "text: other")).Stdout, "change ConfigMap shop-inner", "/inner-shop: 1 to change")
		p.Publish(TemplateManifest("Outer", AppInputs, QuickRollout, ""), v1.ReasonRejected, "it would lose Inner shop, which holds data")
		p.Publish(outer, v1.ReasonReady)

		// What it leaves comes back to it, whatever its Bundle is then named.
		claim := p.UID(DataClaim)
		p.RemoveAndAwait("Outer/shop")
		assert.Empty(t, p.Names("Bundle", ""))
		p.Instance("Inner/shop", "")
		assert.Equal(t, "shop", p.Field("Inner/shop", ".status.bundle"))
		assert.Equal(t, claim, p.UID(DataClaim))
	})
}

func TestInstancesOfOneNameFindTheirBundlesInAnyOrder(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		p := platform(t)
		for _, kindName := range []string{"First", "Second"} {
			p.Publish(TemplateManifest(kindName, AppInputs, "", "", Own(map[string]string{"First": "one", "Second": "two"}[kindName], "")), v1.ReasonReady)
			p.Instance(kindName+"/a", "")
		}
		bundles := p.UIDs("Bundle")
		annotation := v1.AnnotationBundleName + ": " + p.Get("Second/a").GetAnnotations()[v1.AnnotationBundleName]
		for _, id := range []string{"First/a", "Second/a"} {
			p.RemoveWith(id, metav1.DeletePropagationOrphan)
			p.AwaitGone(id)
		}
		p.Instance("Second/a", "")
		p.Instance("First/a", "")
		assert.Equal(t, bundles, p.UIDs("Bundle"))

		// A backup has the annotation, and may bring an instance before any Bundle.
		p.RemoveAndAwait("First/a")
		p.RemoveAndAwait("Second/a")
		p.Apply(InstanceManifest("Second/a", "annotations: {"+annotation+"}", ""))
		assert.Equal(t, "second-a", p.AwaitReason("Second/a", v1.ReasonReady).Bundle)
	})
}

func TestAnInstanceMovesToAnotherKindAsItsMessagesSay(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		p := platform(t)
		data := Having(Claim("data", p.LateClass()), Discard)
		for _, kindName := range []string{"Store", "Depot"} {
			p.Publish(TemplateManifest(kindName, AppInputs, "", "", data, Workload("Deployment", "web")), v1.ReasonReady)
		}
		p.Instance("Store/files", "")
		before := p.UIDs("Bundle", "PersistentVolumeClaim", "Deployment")

		p.Apply(InstanceManifest("Depot/files", "", ""))
		p.AwaitReason("Depot/files", v1.ReasonNotOwned, "To move Store.apps.sheaf.dev/files to this kind", "--cascade=orphan")
		p.RemoveAndAwait("Depot/files")
		p.RemoveWith("Store/files", metav1.DeletePropagationOrphan)
		p.AwaitGone("Store/files")
		p.Apply(InstanceManifest("Depot/files", "", ""))
		p.AwaitReason("Depot/files", v1.ReasonNotOwned, "kubectl annotate bundle files", "--overwrite sheaf.dev/instance=Depot.apps.sheaf.dev/files")
		p.Annotate("Bundle/files", v1.AnnotationInstance, "Depot.apps.sheaf.dev/files")
		p.AwaitReason("Depot/files", v1.ReasonReady)
		assert.Equal(t, before, p.UIDs("Bundle", "PersistentVolumeClaim", "Deployment"))
		assert.Equal(t, "1", p.Field("Deployment/web", RolloutsPath))
	})
}
