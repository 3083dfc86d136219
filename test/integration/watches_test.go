package integration

import (
	"net/url"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	. "sheaf.dev/sheaf/test/kit"
)

func TestABundleWaitsForItsCRDAndThenForTheOptIn(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		w.Bundle("app", Widget("db"), ConfigMap("after", "db"), ConfigMap("apart"))

		w.AwaitState("app", "apart", v1.StateReady, "")
		w.AwaitState("app", "after", v1.StateBlocked, v1.ReasonDependenciesNotReady, "db")
		s := w.AwaitUnready("app", v1.ReasonKindNotFound, `"db"`, "Widget")
		assert.False(t, s.Is(v1.ConditionStalled))
		assert.False(t, w.Exists("ConfigMap/after"))

		definition := w.Define("Widget", NotOptedIn)
		s = w.AwaitState("app", "db", v1.StateBlocked, v1.ReasonKindNotEnabled, v1.AnnotationEnabled)
		assert.False(t, s.Is(v1.ConditionStalled))
		assert.Empty(t, w.Requests().On("widgets"))

		w.Annotate(definition, v1.AnnotationEnabled, "true")
		assert.Equal(t, "3/3", w.AwaitReady("app").Ready)
		assert.True(t, w.Exists("Widget/db"))
	})
}

func TestOptingOutEndsTheWatchAndDeletesNothing(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		const smith = "smith.atlassian.com/SupportEnabled"
		definition := w.Define("Widget", NotOptedIn, Annotated(smith, "true"))
		w.Bundle("app", Widget("db"), ConfigMap("after", "db"))
		w.AwaitReady("app")
		w.awaitWatches(1)

		w.Annotate(definition, smith, "false")
		w.AwaitUnready("app", v1.ReasonKindNotEnabled)
		w.awaitWatches(0)
		w.Patch("Widget/db", "spec: {size: 9}")

		w.Annotate(definition, smith, "true")
		w.AwaitField("Widget/db", ".spec.size", "1")
		w.AwaitReady("app")
		assert.Empty(t, w.Requests().Only("delete"))
	})
}

func TestACRDThatIsDeletedWhileWatchedLeavesNoLoopAndMayReturn(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		definition := w.Define("Widget")
		w.Bundle("app", Widget("db"))
		first := w.AwaitReady("app").Of("db").UID

		w.Remove(definition)
		w.AwaitGone(definition)
		w.AwaitUnready("app", v1.ReasonKindNotFound)
		assert.Empty(t, w.cost(func() { w.Nudge("app") }))

		w.Define("Widget")
		assert.NotEqual(t, first, w.AwaitReady("app").Of("db").UID)
		w.Patch("Widget/db", "spec: {size: 9}")
		w.AwaitField("Widget/db", ".spec.size", "1")
	})
}

func TestACRDWhoseFirstVersionIsNotServedIsWatchedAtAServedOne(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		w.Define("Widget", WithVersion("v2", false))
		w.Bundle("app", Widget("db"))
		w.Bundle("unserved", Resource("db", `{apiVersion: $GROUP/v2, kind: Widget, metadata: {name: other}}`))
		w.AwaitReady("app")
		w.AwaitState("unserved", "db", v1.StateBlocked, v1.ReasonKindNotFound, "v2")

		w.Patch("Widget/db", "spec: {size: 9}")
		w.AwaitField("Widget/db", ".spec.size", "1")
		for _, r := range w.Requests().On("widgets") {
			assert.Contains(t, r.URI, w.Group+"/v1/")
		}
	})
}

func TestAKindThatMayNotBeListedHoldsBackOnlyItsUsersAndHeals(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := newWorld(t)
		w.DenyCustomKinds()
		w.Define("Widget")
		w.start()
		w.Bundle("app", Widget("db"), ConfigMap("apart"))

		s := w.AwaitState("app", "db", v1.StateBlocked, v1.ReasonWatchFailed, "forbidden", w.ControllerUser, "cannot list")
		assert.False(t, s.Is(v1.ConditionStalled))
		w.AwaitState("app", "apart", v1.StateReady, "")

		w.GrantCustomKinds()
		w.AwaitReady("app")
	})
}

func TestAKindThatHasNotSyncedIsNotTakenForAbsent(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := newWorld(t)
		c := w.start()
		w.Bundle("app", ConfigMap("a"))
		w.AwaitReady("app")
		w.settle()
		c.Stop()

		release, _ := w.stallLists("configmaps")
		before := len(w.Requests())
		w.start()
		w.settle()
		assert.Empty(t, w.Requests()[before:].Writes())

		w.Remove("ConfigMap/a")
		release()
		w.AwaitObject("ConfigMap/a")
	})
}

func TestADeletionThatArrivesAsATombstoneIsADeletion(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := newWorld(t)
		w.start()
		w.Bundle("app", ConfigMap("a"))
		first := w.AwaitReady("app").Of("a").UID
		w.settle()

		w.removeUnseen("ConfigMap/a", "configmaps")
		assert.NotEqual(t, first, w.AwaitObject("ConfigMap/a").GetUID())
	})
}

func TestACRDsDeletionThatArrivesAsATombstoneEndsItsWatch(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := newWorld(t)
		w.start()
		definition := w.Define("Widget")
		w.Bundle("app", Widget("db"))
		w.AwaitReady("app")

		w.removeUnseen(definition, "customresourcedefinitions")
		w.AwaitUnready("app", v1.ReasonKindNotFound, "no CustomResourceDefinition")
		w.awaitWatches(0)
	})
}

func TestABuiltInKindIsWatchedOnlyOnceABundleUsesItAndByLabel(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		w.settle()
		assert.Empty(t, w.Requests().On("configmaps", "secrets"))

		w.Bundle("app", ConfigMap("a"))
		w.AwaitReady("app")
		w.settle()
		assert.Empty(t, w.Requests().On("secrets"))
		reads := w.Requests().On("configmaps").Only("get", "list", "watch")
		require.NotEmpty(t, reads)
		for _, r := range reads {
			assert.Contains(t, r.URI, "labelSelector="+url.QueryEscape(v1.LabelBundleUID))
		}
	})
}
