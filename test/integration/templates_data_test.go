package integration

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"sheaf.dev/sheaf/internal/server"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	. "sheaf.dev/sheaf/test/kit"
)

func TestARevisionThatTakesDataIsRejected(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		p := platform(t)
		class := p.LateClass()
		release := func(resources ...string) string {
			return TemplateManifest("Store", AppInputs, QuickRollout, "", resources...)
		}
		p.Publish(release(Claim("data", class)), v1.ReasonReady)
		p.Instance("Store/a", "")

		renamed := release(Claim("renamed", class))
		AssertSays(t, p.Diff(2, renamed).Stdout, "it would lose PersistentVolumeClaim data")
		p.Publish(renamed, v1.ReasonRejected, p.NS+"/a", "it would lose PersistentVolumeClaim data", "deletionPolicy")
		assert.False(t, p.Exists("PersistentVolumeClaim/renamed"))

		p.Publish(release(Having(Claim("data", class), Discard)), v1.ReasonReady)
		p.Publish(renamed, v1.ReasonReady)
		p.AwaitGone(DataClaim)
	})
}

func TestWhatAnInstanceLeavesReturnsOnlyToIt(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		p := platform(t)
		data := Claim("data", p.LateClass())
		for _, kindName := range []string{"Keeper", "Stranger"} {
			p.Publish(TemplateManifest(kindName, AppInputs, "", "", data), v1.ReasonReady)
		}
		p.Instance("Keeper/a", "")
		uid := p.UID(DataClaim)
		p.RemoveAndAwait("Keeper/a")
		p.AssertLeft(DataClaim)

		p.Apply(InstanceManifest("Stranger/a", "", ""))
		p.AwaitReason("Stranger/a", v1.ReasonNotOwned)
		p.RemoveAndAwait("Stranger/a")
		p.Instance("Keeper/a", "")
		assert.Equal(t, uid, p.UID(DataClaim))
		p.RemoveAndAwait("Keeper/a")

		p.BundleWith("preview", Discard, Resource("a", InstanceManifest("Keeper/a", "", "")))
		p.AwaitReady("preview")
		AssertSays(t, p.Diff(1, BundleManifest("preview", "", Resource("a", InstanceManifest("Keeper/a", "", "")))).Stdout, "change Keeper a", v1.AnnotationDeletionPolicy)
		p.RemoveBundle("preview")
		assert.False(t, p.Exists(DataClaim))
	})
}

func TestDataThatAnInstanceGetsAfterTheRehearsalHaltsTheRollout(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		p := platform(t)
		class := p.LateClass()
		release := func(rollout, claim string) string {
			return TemplateManifest("Store", AppInputs, rollout, "", Own("main", claim), Having(Claim(claim, class), `when: "has(inputs.extra)"`))
		}
		p.Publish(release(QuickRollout, "data"), v1.ReasonReady)
		p.Instance("Store/a", "")
		p.Apply(release("paused: true", "renamed"))
		p.AwaitField("BundleTemplate/store", ".status.revision", "2")
		p.Instance("Store/a", "extra: set")

		p.Apply(release(QuickRollout+", timeout: 10s", "renamed"))
		p.AwaitReason("Store/a", v1.ReasonInvalid, "it would lose PersistentVolumeClaim data")
		p.AwaitReason("BundleTemplate/store", v1.ReasonRolloutHalted, "it would lose PersistentVolumeClaim data")
		assert.False(t, p.Exists("PersistentVolumeClaim/renamed"))

		p.Publish(release(QuickRollout, "data"), v1.ReasonReady)
		p.AwaitReason("Store/a", v1.ReasonReady)
	})
}

func TestATemplateWhoseGroupIsNoLongerServedKeepsItsRevisionsForItsInstances(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		p := platform(t)
		p.Publish(TemplateManifest("Store", AppInputs, "", "", Own("main", "")), v1.ReasonReady)
		p.Instance("Store/a", "")
		p.controller.Stop()
		p.start(withTemplates, func(o *server.Options) { o.TemplateGroups = []string{"other.example.com"} })

		p.Remove("BundleTemplate/store")
		p.settle()
		p.AwaitReason("BundleTemplate/store", v1.ReasonInvalid, "templates.groups")
		assert.Contains(t, p.Names("BundleTemplateRevision", ""), "store")
	})
}
