package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

func rejectsLosses(t *testing.T, p *platform) {
	class := p.lateClass()
	release := func(resources ...string) string {
		return templateManifest("Store", appInputs, quickRollout, "", resources...)
	}
	p.publish(release(claim("data", class)), v1.ReasonReady)
	p.instance("Store/a", "")

	renamed := release(claim("renamed", class))
	assertSays(t, p.diff(2, renamed).stdout, "it would lose PersistentVolumeClaim data")
	p.publish(renamed, v1.ReasonRejected, p.ns+"/a", "it would lose PersistentVolumeClaim data", "deletionPolicy")
	assert.False(t, p.exists("PersistentVolumeClaim/renamed"))

	p.publish(release(having(claim("data", class), discard)), v1.ReasonReady)
	p.publish(renamed, v1.ReasonReady)
	p.awaitGone(dataClaim)
}

func returnsDataToItsInstance(t *testing.T, p *platform) {
	data := claim("data", p.lateClass())
	for _, kindName := range []string{"Keeper", "Stranger"} {
		p.publish(templateManifest(kindName, appInputs, "", "", data), v1.ReasonReady)
	}
	p.instance("Keeper/a", "")
	uid := p.uid(dataClaim)
	p.kubectl("delete", "keeper/a")
	p.assertLeft(dataClaim)

	p.apply(instanceManifest("Stranger/a", "", ""))
	p.awaitReason("Stranger/a", v1.ReasonNotOwned)
	p.kubectl("delete", "stranger/a")
	p.instance("Keeper/a", "")
	assert.Equal(t, uid, p.uid(dataClaim))
	p.kubectl("delete", "keeper/a")

	p.bundleWith("preview", discard, resource("a", instanceManifest("Keeper/a", "", "")))
	p.awaitReady("preview")
	assertSays(t, p.diff(1, bundleManifest("preview", "", resource("a", instanceManifest("Keeper/a", "", "")))).stdout, "change Keeper a", v1.AnnotationDeletionPolicy)
	p.removeBundle("preview")
	assert.False(t, p.exists(dataClaim))
}
