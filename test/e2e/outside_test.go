package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

func TestAnOutsideObjectIsAwaitedAndFollowedButNeverWrittenOrDeleted(t *testing.T) {
	t.Parallel()
	w := running(t)
	source, user := outside("v1", "ConfigMap", "platform"), consumer("user", "platform", "data.key")
	w.bundle("app", source, user)
	s := w.awaitState("app", "platform", v1.StateBlocked, v1.ReasonReferenceUnresolved, "ConfigMap platform")
	assert.False(t, s.is(v1.ConditionStalled))

	w.apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: platform}, data: {key: first}}`)
	w.awaitField("ConfigMap/user", ".data.key", "first")
	w.patch("ConfigMap/platform", `data: {key: second}`)
	w.awaitField("ConfigMap/user", ".data.key", "second")
	w.remove("ConfigMap/platform")
	w.awaitUnready("app", v1.ReasonReferenceUnresolved, `"platform"`)
	assert.Equal(t, "second", w.field("ConfigMap/user", ".data.key"))

	version := w.apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: platform}, data: {key: third}}`).GetResourceVersion()
	w.awaitField("ConfigMap/user", ".data.key", "third")
	w.dropResources("app")
	w.awaitGone("ConfigMap/user")
	w.bundle("app", source, user)
	w.awaitReady("app")
	w.removeBundle("app")
	assert.Equal(t, version, w.get("ConfigMap/platform").GetResourceVersion())
	assert.NotContains(t, w.requests().writes().names(), "platform")
}

func TestAnObjectThatIsTurnedIntoAReferenceIsLetGoOfEvenJustBeforeADeletion(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	c := w.start()
	w.bundle("app", configMap("early"), configMap("late"))
	w.awaitReady("app")
	w.bundle("app", outside("v1", "ConfigMap", "early"), configMap("late"))
	assert.Empty(t, w.awaitReady("app").Pruning)
	w.assertLetGo("ConfigMap/early")

	c.stop()
	w.bundle("app", outside("v1", "ConfigMap", "early"), outside("v1", "ConfigMap", "late"))
	w.remove("Bundle/app")
	w.start()
	w.awaitGone("Bundle/app")
	w.assertLetGo("ConfigMap/late")
	assert.Empty(t, w.deletions())
}

func TestBundlesWaitForBundlesAndNameACircle(t *testing.T) {
	t.Parallel()
	w := running(t)
	after := func(name, other string) {
		w.bundle(name, outside("sheaf.dev/v1", "Bundle", other), configMap(name, other))
	}
	after("a", "b")
	after("b", "c")
	w.awaitProgressing("a", "b", "Bundle c")
	after("c", "a")
	w.awaitStalled("a", v1.ReasonInvalid, "a -> b -> c -> a")
	w.awaitStalled("b", v1.ReasonInvalid, "b -> c -> a -> b")
	w.awaitStalled("c", v1.ReasonInvalid, "c -> a -> b -> c")
	assert.Empty(t, w.requests().on("configmaps").writes())

	w.bundle("c", configMap("c"))
	w.awaitReady("a")
	assert.Equal(t, []string{"c", "b", "a"}, w.requests().on("configmaps").writes().names())
}
