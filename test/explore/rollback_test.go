package explore

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

func TestARolloutDoesNotEndATenantsRollback(t *testing.T) {
	for name, history := range map[string]string{"by hand": "Stall", "after its own bad input": "Rollback"} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.withTenants(shape{history: history, code: "1"}, "code: good")
				w.apply(tenantA, instanceManifest(tenantA, "code: "+bad))
				if w.advance(moment); history == "Stall" {
					w.rollBack(tenantA, 1, "")
				}
				w.expect(tenantA, v1.ReasonRolledBack)
				w.annotate(tenantA, v1.AnnotationRollback, "")

				w.publish(shape{history: history, code: "2"}, "", v1.ReasonReady)
				assert.Equal(t, []string{"good.1", "good.2", "1"}, []string{w.code("a"), w.code("b"), w.field(template, ".status.instances.pinned")})

				w.apply(tenantA, instanceManifest(tenantA, "code: fixed"))
				w.advance(rolloutTime)
				assert.Equal(t, "fixed.2", w.code("a"))
			})
		})
	}
}

func TestTheNextRevisionEndsARollbackThatARevisionCaused(t *testing.T) {
	inWorld(t, func(w *world) {
		w.withTenants(shape{history: "Rollback", code: "1"}, "")
		w.publish(shape{history: "Rollback", code: bad}, "", v1.ReasonRolloutHalted, "default/a failed (RolledBack)")
		w.publish(shape{history: "Rollback", code: "3"}, "", v1.ReasonReady)
		assert.Equal(t, ".3", w.code("a"))
	})
}

func TestRemovingTheHistoryDoesNotEndARollback(t *testing.T) {
	inWorld(t, func(w *world) {
		w.release(shape{history: "Rollback", code: "1"}, v1.ReasonReady)
		w.release(shape{history: "Rollback", code: bad}, v1.ReasonRolledBack)
		w.release(shape{code: bad}, v1.ReasonRolledBack)
		w.stop()
		w.start()
		w.expect(shop, v1.ReasonRolledBack, "Revision 1 is running")
		w.release(shape{code: "2"}, v1.ReasonReady)
		assert.Empty(t, w.keysOf(secrets, "sheaf-"))
	})
}

func TestARestoredRequestNeverStartsARollback(t *testing.T) {
	inWorld(t, func(w *world) {
		w.release(shape{history: "Stall", code: "1"}, v1.ReasonReady)
		w.release(shape{history: "Stall", code: "2"}, v1.ReasonReady)
		w.rollBack(shop, 1, "")
		w.expect(shop, v1.ReasonRolledBack)
		w.restore()
		w.expect(shop, v1.ReasonReady)
		w.release(shape{history: "Stall", code: "3"}, v1.ReasonReady)
		require.Equal(t, "2:1", w.get(shop).GetAnnotations()[v1.AnnotationRollback])
		assert.EqualValues(t, 2, w.get(shop).GetGeneration())
	})
}

func TestATemplateIsRolledBackByHand(t *testing.T) {
	inWorld(t, func(w *world) {
		w.withTenants(shape{code: "1"}, "")
		w.publish(shape{code: "2"}, "", v1.ReasonReady)
		w.publish(shape{code: "3"}, "", v1.ReasonReady)
		w.rollBack(template, 3, "")
		w.expect(template, v1.ReasonRollbackBlocked, "such as 2")

		w.rollBack(template, 1, "")
		w.expect(template, v1.ReasonRolloutHalted, "a rollback was requested", "It is reverted")
		w.inputs(key{apps, "c"}, "", v1.ReasonReady)
		assert.Equal(t, []string{".1", ".1", ".1"}, []string{w.code("a"), w.code("b"), w.code("c")})
		assert.Len(t, w.runs("a"), 1)

		w.annotate(template, v1.AnnotationRetry, "1")
		w.advance(rolloutTime)
		w.expect(template, v1.ReasonReady)
		assert.Equal(t, ".3", w.code("c"))
	})
}

func TestARetryOfAHeldInstanceSkipsTheRevisionThatItGaveUp(t *testing.T) {
	inWorld(t, func(w *world) {
		w.withTenants(shape{history: "Stall"}, "")
		w.publish(shape{history: "Stall", schema: fails}, "", v1.ReasonRolloutHalted)
		w.rollBack(key{bundles, "a"}, 1, ":force")
		w.expect(tenantA, v1.ReasonRolledBack)
		w.publish(shape{history: "Stall", schema: "3"}, "", v1.ReasonReady)
		w.annotate(tenantA, v1.AnnotationRetry, "1")
		w.expect(tenantA, v1.ReasonReady)
		assert.Equal(t, []string{"1.1", "1.fails", "1.3"}, w.runs("a"))
	})
}

func TestABadInputThatMeetsARolloutIsHeld(t *testing.T) {
	inWorld(t, func(w *world) {
		w.withTenants(shape{history: "Rollback", code: "1"}, "")
		w.Hold(bundles.Resource)
		w.apply(tenantA, instanceManifest(tenantA, "code: "+bad))
		w.apply(template, appTemplate(shape{history: "Rollback", code: "2"}, ""))
		w.advance(2 * time.Second)
		w.Hold()
		w.advance(rolloutTime)
		w.expect(tenantA, v1.ReasonRolledBack)
		w.publish(shape{history: "Rollback", schema: "3"}, "", v1.ReasonReady)
		assert.Equal(t, []string{"1.1"}, w.runs("a"))
	})
}
