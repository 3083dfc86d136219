package explore

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

func TestAHeldWatchDeliversNothingUntilItIsReleased(t *testing.T) {
	inWorld(t, func(w *world) {
		w.apply(shop, bundleManifest("shop", shape{}.spec("shop")))
		w.expect(shop, v1.ReasonReady)
		w.Hold(configMaps.Resource)
		w.patch(web("shop"), "data: {code: edited}")
		w.advance(time.Minute)
		assert.Equal(t, "edited", w.field(web("shop"), ".data.code"))

		before := time.Now()
		w.Hold()
		w.Settle()
		assert.Empty(t, w.field(web("shop"), ".data.code"))
		assert.Equal(t, before, time.Now())
	})
}

func TestAControllerThatCrashesAfterAnyWriteIsReplaced(t *testing.T) {
	for n, crashed := 1, true; crashed; n++ {
		inWorld(t, func(w *world) {
			first := w.controller
			first.CrashAfter(n)
			w.apply(shop, bundleManifest("shop", shape{claim: "data", password: true}.spec("shop")))
			w.expect(shop, v1.ReasonReady)
			crashed = w.controller != first
			assert.True(t, crashed || n > 5, "a Bundle of four objects takes more than %d writes", n)
		})
	}
}

func TestATemplateServesAnInstanceWithAChild(t *testing.T) {
	inWorld(t, func(w *world) {
		w.apply(key{templates, "part"}, partTemplate)
		w.apply(template, appTemplate(shape{child: "instance"}, ""))
		w.expect(template, v1.ReasonReady)
		w.apply(tenantA, instanceManifest(tenantA, ""))
		w.expect(tenantA, v1.ReasonReady)
		assert.Equal(t, "1.1", w.field(web("a-part"), ".data.run"))
	})
}
