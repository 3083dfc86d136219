package explore

import (
	"fmt"
	"time"

	"github.com/stretchr/testify/assert"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// rolloutTime is longer than a rollout to two tenants, with their soaks and the grace for a stall.
const rolloutTime = 30 * time.Second

func claimOf(name string) key { return key{claims, name} }

// release applies a spec of the Bundle shop, and requires its reason.
func (w *world) release(s shape, want v1.Reason) {
	w.t.Helper()
	w.apply(shop, bundleManifest("shop", s.spec("shop")))
	w.expect(shop, want)
}

// publish applies a revision of the template app, gives its rollout time, and requires its reason.
func (w *world) publish(s shape, onFailure string, want v1.Reason, words ...string) {
	w.t.Helper()
	w.apply(template, appTemplate(s, onFailure))
	w.advance(rolloutTime)
	w.expect(template, want, words...)
}

// withTenants publishes the first revision of the template, and creates the tenants a and b.
func (w *world) withTenants(s shape, inputs string) {
	w.t.Helper()
	w.withParts()
	w.publish(s, "", v1.ReasonReady)
	w.inputs(tenantA, inputs, v1.ReasonReady)
	w.inputs(tenantB, inputs, v1.ReasonReady)
}

func (w *world) withParts() {
	w.t.Helper()
	w.apply(key{templates, "part"}, partTemplate)
	w.expect(key{templates, "part"}, v1.ReasonReady)
}

func (w *world) inputs(k key, inputs string, want v1.Reason, words ...string) {
	w.t.Helper()
	w.apply(k, instanceManifest(k, inputs))
	w.expect(k, want, words...)
}

// rollBack asks for a revision. suffix is "" or ":force".
func (w *world) rollBack(k key, revision int, suffix string) {
	w.t.Helper()
	w.annotate(k, v1.AnnotationRollback, fmt.Sprintf("%d:%d%s", w.get(k).GetGeneration(), revision, suffix))
}

// runs lists the images of the Jobs that were created for an owner.
func (w *world) runs(owner string) (images []string) {
	for _, c := range w.since(0) {
		if c.key == migration(owner) && c.before == nil {
			images = append(images, field(c.after, jobImage))
		}
	}
	return images
}

func (w *world) code(owner string) string { return w.field(web(owner), ".data.code") }

// assertUntouched checks that an object exists, and was never deleted.
func (w *world) assertUntouched(k key) {
	w.t.Helper()
	assert.NotNil(w.t, w.get(k), k)
	for _, c := range w.since(0) {
		assert.False(w.t, c.key == k && c.deletes(), "%s deleted %s", c.actor, k)
	}
}
