package explore

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// parentOf is the Bundle shop with children whose claims have no policy. One is a Bundle, and one an instance.
func parentOf(fields string, children bool) string {
	var more []string
	if children {
		more = []string{
			resource("bundle", "references: [{resource: web}],", bundleManifest("nested", shape{claim: "data"}.spec("nested"))),
			resource("instance", "references: [{resource: web}],", instanceManifest(tenantA, "")),
		}
	}
	return bundleManifest("shop", fields+shape{}.spec("shop", more...))
}

const throwaway = "deletionPolicy: Delete, "

func (w *world) withThrowawayChildren() {
	w.publish(shape{claim: "data"}, "", v1.ReasonReady)
	w.apply(shop, parentOf(throwaway, true))
	w.expect(shop, v1.ReasonReady)
}

func TestChildrenInheritDelete(t *testing.T) {
	inWorld(t, func(w *world) {
		w.withThrowawayChildren()
		w.remove(shop)
		w.advance(moment)
		assert.Empty(t, w.keysOf(claims, ""))
	})
}

func TestADeleteThatIsWithdrawnReachesEveryChild(t *testing.T) {
	for name, withdraw := range map[string]func(*world){
		"alone":                      func(w *world) { w.apply(shop, parentOf("", true)) },
		"together with the children": func(w *world) { w.apply(shop, parentOf("", false)) },
		"while suspended":            func(w *world) { w.apply(shop, parentOf("suspend: true, ", true)) },
		"in an invalid spec":         func(w *world) { w.apply(shop, parentOf("commonLabels: {a: not valid}, ", true)) },
		"while the children wait": func(w *world) {
			w.apply(shop, strings.Replace(parentOf("", true), `image: "1"`, "image: "+hangs, 1))
		},
		"while the controller is down": func(w *world) { w.stop(); w.apply(shop, parentOf("", true)) },
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.withThrowawayChildren()
				withdraw(w)
				w.advance(moment)
				// A foreground deletion leaves the controller no time, so it shows what was safe beforehand.
				if w.controller != nil {
					w.deleteAs(person, shop, metav1.DeletePropagationForeground)
				}
				w.remove(shop)
				w.start()
				w.advance(moment)
				assert.Empty(t, w.keysOf(bundles, ""))
				w.assertUntouched(claimOf("nested-data"))
				w.assertUntouched(claimOf("a-data"))
			})
		})
	}
}

func TestAnOrphanedChildInheritsNothing(t *testing.T) {
	inWorld(t, func(w *world) {
		w.withThrowawayChildren()
		w.deleteAs(person, shop, metav1.DeletePropagationOrphan)
		w.advance(moment)
		w.remove(key{bundles, "nested"})
		w.remove(tenantA)
		w.advance(moment)
		w.assertUntouched(claimOf("nested-data"))
		w.assertUntouched(claimOf("a-data"))
	})
}

func TestARenamedChildNamesTheOneThatIsInItsWay(t *testing.T) {
	inWorld(t, func(w *world) {
		with := func(name, fields string) {
			w.apply(shop, bundleManifest("shop", "resources: ["+resource(name, fields, bundleManifest(name, shape{}.spec("inner")))+"]"))
		}
		with("old", "")
		w.expect(shop, v1.ReasonReady)
		with("new", "")
		w.expect(shop, v1.ReasonFailed, "set replaces: [old]")
	})
}

var part = key{templates, "part"}

func nestingTemplate(fields, child string) string {
	return templateManifest(parts, "", "resources: ["+resource("child", fields, instanceManifest(key{parts, child}, ""))+"]")
}

func TestATemplateThatAlwaysDeclaresItselfIsRejected(t *testing.T) {
	inWorld(t, func(w *world) {
		w.apply(part, nestingTemplate("", ownName+"x"))
		w.expect(part, v1.ReasonRejected, "without end")
	})
}

func TestATemplateThatDeclaresItselfTwiceIsRejected(t *testing.T) {
	inWorld(t, func(w *world) {
		w.withParts()
		w.inputs(key{parts, "x"}, "", v1.ReasonReady)
		child := func(name string) string { return resource(name, "", instanceManifest(key{parts, ownName + name}, "")) }
		w.apply(part, templateManifest(parts, rolloutSettings, "resources: ["+child("a")+", "+child("b")+"]"))
		w.expect(part, v1.ReasonRejected, "without end")
		assert.Len(t, w.keysOf(parts, ""), 1)
	})
}

func TestChildrenNestAtMostTenDeep(t *testing.T) {
	inWorld(t, func(w *world) {
		w.apply(part, nestingTemplate(`when: "true",`, ownName+"x"))
		w.expect(part, v1.ReasonReady)
		top := key{parts, "x"}
		w.apply(top, instanceManifest(top, ""))
		w.advance(time.Minute)
		w.expect(key{parts, strings.Repeat("x", 11)}, v1.ReasonLimitExceeded, "at most 10 deep", "default/x")
		assert.Len(t, w.keysOf(parts, ""), 11)

		w.remove(top)
		w.advance(moment)
		assert.Empty(t, w.keysOf(parts, ""))
	})
}

func TestNoChildAdoptsItsAncestor(t *testing.T) {
	inWorld(t, func(w *world) {
		w.apply(part, nestingTemplate(`when: "true", adopt: true,`, ownName))
		w.expect(part, v1.ReasonReady)
		self := key{parts, "self"}
		w.inputs(self, "", v1.ReasonInvalid, "it cannot be a child")

		inner := "resources: [" + resource("top", "adopt: true,", bundleManifest("shop", "resources: []")) + "]"
		w.apply(shop, bundleManifest("shop", "resources: ["+resource("child", "", bundleManifest("nested", inner))+"]"))
		w.expect(key{bundles, "nested"}, v1.ReasonInvalid, "it cannot be a child")

		w.remove(self)
		w.remove(shop)
		w.advance(moment)
		assert.Empty(t, w.keysOf(bundles, ""))
	})
}
