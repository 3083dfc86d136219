package integration

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	. "sheaf.dev/sheaf/test/kit"
)

func TestAChangeThatWouldPruneTooMuchStallsBeforeAnyWrite(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		w.Bundle("app", ConfigMap("a"), ConfigMap("b"), ConfigMap("c"), Having(ConfigMap("retained"), Retain))
		w.AwaitReady("app")

		w.BundleWith("app", "maxPrune: 1", ConfigMapOf("a", "changed"))
		w.AwaitStalled("app", v1.ReasonPruneLimit, "2 in all", "ConfigMap b")
		assert.Equal(t, "declared", w.Field("ConfigMap/a", ".data.key"))
		assert.Empty(t, w.Deletions())

		w.BundleWith("app", "maxPrune: 2", ConfigMapOf("a", "changed"))
		w.AwaitReady("app")
		w.Patch("Bundle/app", "spec: {maxPrune: 0, resources: []}")
		w.AwaitStalled("app", v1.ReasonPruneLimit, "ConfigMap a")
		assert.ElementsMatch(t, []string{"b", "c"}, w.Deletions())
	})
}

func TestADeletionDelayRunsOnATimerAcrossARestartAndIsCancelledByPuttingBack(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := newWorld(t)
		c := w.start()
		delayed := func(name, annotation, delay string) string {
			return Resource(name, `{apiVersion: v1, kind: ConfigMap, metadata: {name: `+name+`, annotations: {`+annotation+`: `+delay+`}}}`)
		}
		awaitDeadline := func(bundle string) (deadline *metav1.Time) {
			w.AwaitStatus(bundle, func(c *assert.CollectT, s Status) {
				require.Len(c, s.Pruning, 1)
				deadline = s.Pruning[0].DeleteAfter
				assert.NotNil(c, deadline)
				assert.True(c, s.Is(v1.ConditionReady))
			})
			return deadline
		}
		long := delayed("long", "smith.atlassian.com/deletionDelay", "1h")
		w.Bundle("long", long)
		w.Bundle("short", delayed("short", v1.AnnotationDeletionDelay, "1h"))
		w.AwaitReady("long")
		w.AwaitReady("short")
		uid := w.UID("ConfigMap/long")

		w.DropResources("long")
		w.DropResources("short")
		// The delay is shortened only once its start has been read, since the status shows that only while it lasts.
		const shortDelay = 8 * time.Second
		longDeadline, shortDeadline := awaitDeadline("long"), awaitDeadline("short").Add(shortDelay-time.Hour)
		c.Stop()
		w.Annotate("ConfigMap/short", v1.AnnotationDeletionDelay, shortDelay.String())
		w.start()
		w.AwaitGone("ConfigMap/short")
		assert.False(t, time.Now().Before(shortDeadline), "it went early")
		assert.Equal(t, longDeadline, awaitDeadline("long"), "the count goes on from where it was")

		w.Bundle("long", long)
		assert.Empty(t, w.AwaitReady("long").Pruning)
		assert.Equal(t, uid, w.UID("ConfigMap/long"))
		w.DropResources("long")
		assert.True(t, longDeadline.Before(awaitDeadline("long")), "the count starts anew")

		w.Annotate("ConfigMap/long", v1.AnnotationDeletionDelay, "soon")
		w.AwaitUnready("long", v1.ReasonPruning, "not a duration")
		w.RemoveBundle("long")
		assert.False(t, w.Exists("ConfigMap/long"), "the Bundle's deletion does not wait")
	})
}

func TestAnObjectWhoseUIDACrashLostIsNotForgottenWhileItsKindIsOptedOut(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := newWorld(t)
		definition := w.Define("Widget")
		c := w.start()
		w.Bundle("app", ConfigMap("kept"), Widget("dropped"))
		records := w.AwaitReady("app").Resources
		c.Stop()

		records[1].UID = ""
		w.Report("Bundle/app", "{resources: "+Inline(records)+"}")
		w.Annotate(definition, v1.AnnotationEnabled, "false")
		w.Bundle("app", ConfigMap("kept"))
		w.start()
		w.AwaitStatus("app", func(c *assert.CollectT, s Status) {
			require.Len(c, s.Pruning, 1)
			assert.Equal(c, v1.ReasonKindNotEnabled, s.Pruning[0].Reason)
		})

		w.Annotate(definition, v1.AnnotationEnabled, "true")
		w.AwaitGone("Widget/dropped")
	})
}

func TestAnObjectIsKeptWhileWhatReplacesItIsSkipped(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		w.Bundle("app", ConfigMap("db"), ConfigMap("dropped"))
		w.AwaitReady("app")

		w.Bundle("app", Having(Resource("db", `{apiVersion: mistyped.example.com/v1, kind: Database, metadata: {name: db}}`), "optional: true"))
		w.AwaitGone("ConfigMap/dropped")
		assert.Len(t, w.AwaitReady("app").Pruning, 1)
		assert.Equal(t, []string{"dropped"}, w.Deletions())
	})
}
