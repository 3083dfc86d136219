package integration

import (
	"testing"

	"github.com/stretchr/testify/assert"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	. "sheaf.dev/sheaf/test/kit"
)

func TestRetainFreesEvenABlockedObjectAndKeepsItThroughPruningAndDeletion(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		w.Bundle("app", ConfigMap("blocked"), ConfigMap("undone"), Having(ConfigMap("pruned"), Retain))
		w.AwaitReady("app")
		w.AssertLetGo("ConfigMap/pruned")

		w.Bundle("app", Outside("v1", "Secret", "absent"), Having(ConfigMap("blocked", "absent"), Retain), Having(ConfigMap("undone"), Retain))
		w.AwaitState("app", "blocked", v1.StateBlocked, v1.ReasonDependenciesNotReady)
		w.AwaitField("ConfigMap/blocked", ".metadata.ownerReferences", "")
		w.AwaitField("ConfigMap/undone", ".metadata.ownerReferences", "")

		w.Bundle("app", Having(ConfigMap("blocked"), Retain), ConfigMap("undone"))
		assert.Empty(t, w.AwaitReady("app").Pruning)
		w.Patch("ConfigMap/blocked", `data: {key: edited}`)
		w.AwaitField("ConfigMap/blocked", ".data.key", "declared")

		w.RemoveBundle("app")
		w.AssertLetGo("ConfigMap/pruned")
		w.AssertLetGo("ConfigMap/blocked")
		assert.Equal(t, []string{"undone"}, w.Deletions())
	})
}

func TestRetainHoldsThoughItIsSetJustBeforeTheDeletionOrInABrokenSpec(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := newWorld(t)
		c := w.start()
		for _, name := range []string{"sound", "broken", "stalled"} {
			w.Bundle(name, ConfigMap(name), ConfigMap(name+"-doomed"))
			w.AwaitReady(name)
		}
		w.Bundle("stalled", Having(ConfigMap("stalled", "unknown"), Retain))
		w.AwaitStalled("stalled", v1.ReasonInvalid)

		c.Stop()
		w.Bundle("sound", Having(ConfigMap("sound"), Retain))
		w.Bundle("broken", Having(ConfigMap("broken", "unknown"), Retain))
		w.DropResources("stalled")
		for _, name := range []string{"sound", "broken", "stalled"} {
			w.Remove("Bundle/" + name)
		}
		w.start()
		for _, name := range []string{"sound", "broken", "stalled"} {
			w.AwaitGone("Bundle/" + name)
			w.AssertLetGo("ConfigMap/" + name)
			assert.False(t, w.Exists("ConfigMap/"+name+"-doomed"))
		}
	})
}

func TestACreateOnlyObjectIsAdoptedWholeFromAnEarlierBundleAndCanThenBeDeleted(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		const createOnly = "adopt: true, updatePolicy: CreateOnly"
		w.Bundle("app", Having(ConfigMapOf("seed", "first"), createOnly+", "+Retain))
		w.AwaitReady("app")
		w.RemoveBundle("app")

		w.Bundle("app", Having(ConfigMapOf("seed", "second"), createOnly+", "+Retain))
		w.AwaitReady("app")
		assert.Equal(t, "first", w.Field("ConfigMap/seed", ".data.key"))

		w.Bundle("app", Having(ConfigMapOf("seed", "second"), createOnly))
		w.AwaitReady("app")
		assert.Equal(t, "first", w.Field("ConfigMap/seed", ".data.key"))
		w.RemoveBundle("app")
		assert.Equal(t, []string{"seed"}, w.Deletions())
	})
}

func TestABundleHandsAnObjectOverToOneThatItWaitsFor(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		w.Bundle("app", ConfigMap("shared"))
		w.AwaitReady("app")
		uid := w.Get("ConfigMap/shared").GetUID()

		w.Bundle("app", Outside("v1", "ConfigMap", "shared"), Outside("sheaf.dev/v1", "Bundle", "base"))
		w.Bundle("base", Having(ConfigMap("shared"), "adopt: true"))
		assert.Equal(t, uid, w.AwaitReady("base").Of("shared").UID)
		w.AwaitReady("app")
	})
}
