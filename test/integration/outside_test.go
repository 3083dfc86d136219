package integration

import (
	"testing"

	"github.com/stretchr/testify/assert"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	. "sheaf.dev/sheaf/test/kit"
)

func TestAnOutsideObjectIsAwaitedAndFollowedButNeverWrittenOrDeleted(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		source, user := Outside("v1", "ConfigMap", "platform"), Consumer("user", "platform", "data.key")
		w.Bundle("app", source, user)
		s := w.AwaitState("app", "platform", v1.StateBlocked, v1.ReasonReferenceUnresolved, "ConfigMap platform")
		assert.False(t, s.Is(v1.ConditionStalled))

		w.Apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: platform}, data: {key: first}}`)
		w.AwaitField("ConfigMap/user", ".data.key", "first")
		w.Patch("ConfigMap/platform", `data: {key: second}`)
		w.AwaitField("ConfigMap/user", ".data.key", "second")
		w.Remove("ConfigMap/platform")
		w.AwaitUnready("app", v1.ReasonReferenceUnresolved, `"platform"`)
		assert.Equal(t, "second", w.Field("ConfigMap/user", ".data.key"))

		version := w.Apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: platform}, data: {key: third}}`).GetResourceVersion()
		w.AwaitField("ConfigMap/user", ".data.key", "third")
		w.DropResources("app")
		w.AwaitGone("ConfigMap/user")
		w.Bundle("app", source, user)
		w.AwaitReady("app")
		w.RemoveBundle("app")
		assert.Equal(t, version, w.Get("ConfigMap/platform").GetResourceVersion())
		assert.NotContains(t, w.Requests().Writes().Names(), "platform")
	})
}

func TestAnObjectThatIsTurnedIntoAReferenceIsLetGoOfEvenJustBeforeADeletion(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := newWorld(t)
		c := w.start()
		w.Bundle("app", ConfigMap("early"), ConfigMap("late"))
		w.AwaitReady("app")
		w.Bundle("app", Outside("v1", "ConfigMap", "early"), ConfigMap("late"))
		assert.Empty(t, w.AwaitReady("app").Pruning)
		w.AssertLetGo("ConfigMap/early")

		c.Stop()
		w.Bundle("app", Outside("v1", "ConfigMap", "early"), Outside("v1", "ConfigMap", "late"))
		w.Remove("Bundle/app")
		w.start()
		w.AwaitGone("Bundle/app")
		w.AssertLetGo("ConfigMap/late")
		assert.Empty(t, w.Deletions())
	})
}

func TestBundlesWaitForBundlesAndNameACircle(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		after := func(name, other string) {
			w.Bundle(name, Outside("sheaf.dev/v1", "Bundle", other), ConfigMap(name, other))
		}
		after("a", "b")
		after("b", "c")
		w.AwaitProgressing("a", "b", "Bundle c")
		after("c", "a")
		w.AwaitStalled("a", v1.ReasonInvalid, "a -> b -> c -> a")
		w.AwaitStalled("b", v1.ReasonInvalid, "b -> c -> a -> b")
		w.AwaitStalled("c", v1.ReasonInvalid, "c -> a -> b -> c")
		assert.Empty(t, w.Requests().On("configmaps").Writes())

		w.Bundle("c", ConfigMap("c"))
		w.AwaitReady("a")
		assert.Equal(t, []string{"c", "b", "a"}, w.Requests().On("configmaps").Writes().Names())
	})
}
