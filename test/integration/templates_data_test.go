package integration

import (
	"testing"

	"github.com/stretchr/testify/assert"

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
