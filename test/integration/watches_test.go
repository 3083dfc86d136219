package integration

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path"
	"sync/atomic"
	"testing"
	"time"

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

func TestAWatchThatSendsNothingIsResumed(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := newWorld(t)
		var silenced atomic.Bool
		w.rewrite(func(r *http.Request, response *http.Response) *http.Response {
			if r.URL.Query().Has("watch") && path.Base(r.URL.Path) == "configmaps" && !silenced.Swap(true) {
				events := response.Body
				silent, end := io.Pipe()
				context.AfterFunc(r.Context(), func() { end.CloseWithError(errors.Join(r.Context().Err(), events.Close())) })
				response.Body = silent
			}
			return nil
		})
		w.start()
		w.Bundle("app", ConfigMap("a"))
		w.AwaitReady("app")
		w.settle()
		w.Remove("ConfigMap/a")
		cluster.Advance(time.Minute)
		require.False(t, w.Exists("ConfigMap/a"), "the watch is blind")
		cluster.Advance(20 * time.Second)
		assert.True(t, w.Exists("ConfigMap/a"))
		assert.Empty(t, w.cost(func() { cluster.Advance(3 * time.Minute) }), "a watch with bookmarks stays")
	})
}

func TestTheWatchesByNameOfANamespaceAreBounded(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		const bundles, each, bound = 6, 32, 128
		w := running(t)
		for b := range bundles {
			var resources []string
			for i := range each {
				resources = append(resources, Outside("v1", "ConfigMap", fmt.Sprint("absent-", b, "-", i)))
			}
			w.Bundle(fmt.Sprint("app-", b), resources...)
		}
		w.settle()
		assert.Equal(t, bound+1, cluster.Watches(""), "those by name, and one on the namespace")
		for b := range bundles {
			name := fmt.Sprint("absent-", b, "-0")
			w.Apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: ` + name + `}}`)
			w.AwaitState(fmt.Sprint("app-", b), name, v1.StateReady, "")
		}
	})
}

func TestTheWatchOnANamespaceReadsOnlyTheObjectsThatABundleNames(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		resources := []string{Consumer("user", "source-0", "data.key")}
		for i := range 40 {
			resources = append(resources, Having(Outside("v1", "ConfigMap", fmt.Sprint("source-", i)), "optional: true"))
		}
		w.Apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: source-0}, data: {key: first}}`)
		w.Bundle("app", resources...)
		w.AwaitField("ConfigMap/user", ".data.key", "first")
		assert.Empty(t, w.cost(func() {
			w.Nudge("app")
			w.Apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: other}}`)
		}))

		spent := w.cost(func() { w.Patch("ConfigMap/source-0", "data: {key: second}") })
		assert.Equal(t, []string{"source-0"}, spent.Only("get").Names())
		assert.Equal(t, "second", w.Field("ConfigMap/user", ".data.key"))
	})
}

func TestRequestsThatFailForMinutesStallTheBundleAndAreStillRetried(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		cluster.Intercept(w.ControllerUser, func(r *http.Request, send func() (*http.Response, error)) (*http.Response, error) {
			if r.Method == http.MethodPatch && path.Base(r.URL.Path) == "a" {
				return nil, errors.New("the webhook is down")
			}
			return send()
		})
		w.Bundle("app", ConfigMap("a"))
		cluster.Advance(4 * time.Minute)
		assert.False(t, w.AwaitUnready("app", v1.ReasonRequestFailed).Is(v1.ConditionStalled))
		w.AwaitStalled("app", v1.ReasonRequestKeepsFailing, `resource "a"`, "the webhook is down")

		w.controller.Stop()
		w.start()
		cluster.Advance(10 * time.Second)
		assert.EqualValues(t, v1.ReasonRequestKeepsFailing, w.AwaitStatus("app", func(*assert.CollectT, Status) {}).ReadyCondition().Reason)
		cluster.Intercept(w.ControllerUser, nil)
		w.AwaitReady("app")
	})
}
