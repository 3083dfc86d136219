package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

func TestRetainFreesEvenABlockedObjectAndKeepsItThroughPruningAndDeletion(t *testing.T) {
	t.Parallel()
	w := running(t)
	w.bundle("app", configMap("blocked"), configMap("undone"), having(configMap("pruned"), retain))
	w.awaitReady("app")
	w.assertLetGo("ConfigMap/pruned")

	w.bundle("app", outside("v1", "Secret", "absent"), having(configMap("blocked", "absent"), retain), having(configMap("undone"), retain))
	w.awaitState("app", "blocked", v1.StateBlocked, v1.ReasonDependenciesNotReady)
	w.awaitField("ConfigMap/blocked", ".metadata.ownerReferences", "")
	w.awaitField("ConfigMap/undone", ".metadata.ownerReferences", "")

	w.bundle("app", having(configMap("blocked"), retain), configMap("undone"))
	assert.Empty(t, w.awaitReady("app").Pruning)
	w.patch("ConfigMap/blocked", `data: {key: edited}`)
	w.awaitField("ConfigMap/blocked", ".data.key", "declared")

	w.removeBundle("app")
	w.assertLetGo("ConfigMap/pruned")
	w.assertLetGo("ConfigMap/blocked")
	assert.Equal(t, []string{"undone"}, w.deletions())
}

func TestRetainHoldsThoughItIsSetJustBeforeTheDeletionOrInABrokenSpec(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	c := w.start()
	for _, name := range []string{"sound", "broken", "stalled"} {
		w.bundle(name, configMap(name), configMap(name+"-doomed"))
		w.awaitReady(name)
	}
	w.bundle("stalled", having(configMap("stalled", "unknown"), retain))
	w.awaitStalled("stalled", v1.ReasonInvalid)

	c.stop()
	w.bundle("sound", having(configMap("sound"), retain))
	w.bundle("broken", having(configMap("broken", "unknown"), retain))
	w.dropResources("stalled")
	for _, name := range []string{"sound", "broken", "stalled"} {
		w.remove("Bundle/" + name)
	}
	w.start()
	for _, name := range []string{"sound", "broken", "stalled"} {
		w.awaitGone("Bundle/" + name)
		w.assertLetGo("ConfigMap/" + name)
		assert.False(t, w.exists("ConfigMap/"+name+"-doomed"))
	}
}

func TestACreateOnlyObjectIsAdoptedWholeFromAnEarlierBundleAndCanThenBeDeleted(t *testing.T) {
	t.Parallel()
	w := running(t)
	const createOnly = "adopt: true, updatePolicy: CreateOnly"
	w.bundle("app", having(configMapOf("seed", "first"), createOnly+", "+retain))
	w.awaitReady("app")
	w.removeBundle("app")

	w.bundle("app", having(configMapOf("seed", "second"), createOnly+", "+retain))
	w.awaitReady("app")
	assert.Equal(t, "first", w.field("ConfigMap/seed", ".data.key"))

	w.bundle("app", having(configMapOf("seed", "second"), createOnly))
	w.awaitReady("app")
	assert.Equal(t, "first", w.field("ConfigMap/seed", ".data.key"))
	w.removeBundle("app")
	assert.Equal(t, []string{"seed"}, w.deletions())
}

func TestABundleHandsAnObjectOverToOneThatItWaitsFor(t *testing.T) {
	t.Parallel()
	w := running(t)
	w.bundle("app", configMap("shared"))
	w.awaitReady("app")
	uid := w.get("ConfigMap/shared").GetUID()

	w.bundle("app", outside("v1", "ConfigMap", "shared"), outside("sheaf.dev/v1", "Bundle", "base"))
	w.bundle("base", having(configMap("shared"), "adopt: true"))
	assert.Equal(t, uid, w.awaitReady("base").of("shared").UID)
	w.awaitReady("app")
}
