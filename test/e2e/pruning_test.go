package e2e

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

func TestAChangeThatWouldPruneTooMuchStallsBeforeAnyWrite(t *testing.T) {
	t.Parallel()
	w := running(t)
	w.bundle("app", configMap("a"), configMap("b"), configMap("c"), having(configMap("retained"), retain))
	w.awaitReady("app")

	w.bundleWith("app", "maxPrune: 1", configMapOf("a", "changed"))
	w.awaitStalled("app", v1.ReasonPruneLimit, "2 in all", "ConfigMap b")
	assert.Equal(t, "declared", w.field("ConfigMap/a", ".data.key"))
	assert.Empty(t, w.deletions())

	w.bundleWith("app", "maxPrune: 2", configMapOf("a", "changed"))
	w.awaitReady("app")
	w.patch("Bundle/app", "spec: {maxPrune: 0, resources: []}")
	w.awaitStalled("app", v1.ReasonPruneLimit, "ConfigMap a")
	assert.ElementsMatch(t, []string{"b", "c"}, w.deletions())
}

func TestADeletionDelayRunsOnATimerAcrossARestartAndIsCancelledByPuttingBack(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	c := w.start()
	delayed := func(name, annotation, delay string) string {
		return resource(name, `{apiVersion: v1, kind: ConfigMap, metadata: {name: `+name+`, annotations: {`+annotation+`: `+delay+`}}}`)
	}
	awaitDeadline := func(bundle string) (deadline *metav1.Time) {
		w.awaitStatus(bundle, func(c *assert.CollectT, s status) {
			require.Len(c, s.Pruning, 1)
			deadline = s.Pruning[0].DeleteAfter
			assert.NotNil(c, deadline)
			assert.True(c, s.is(v1.ConditionReady))
		})
		return deadline
	}
	long := delayed("long", "smith.atlassian.com/deletionDelay", "1h")
	w.bundle("long", long)
	w.bundle("short", delayed("short", v1.AnnotationDeletionDelay, "1h"))
	w.awaitReady("long")
	w.awaitReady("short")
	uid := w.uid("ConfigMap/long")

	w.dropResources("long")
	w.dropResources("short")
	// The delay is shortened only once its start has been read, since the status shows that only while it lasts.
	const shortDelay = 8 * time.Second
	longDeadline, shortDeadline := awaitDeadline("long"), awaitDeadline("short").Add(shortDelay-time.Hour)
	c.kill()
	w.annotate("ConfigMap/short", v1.AnnotationDeletionDelay, shortDelay.String())
	w.start()
	w.awaitGone("ConfigMap/short")
	assert.False(t, time.Now().Before(shortDeadline), "it went early")
	assert.Equal(t, longDeadline, awaitDeadline("long"), "the count goes on from where it was")

	w.bundle("long", long)
	assert.Empty(t, w.awaitReady("long").Pruning)
	assert.Equal(t, uid, w.uid("ConfigMap/long"))
	w.dropResources("long")
	assert.True(t, longDeadline.Before(awaitDeadline("long")), "the count starts anew")

	w.annotate("ConfigMap/long", v1.AnnotationDeletionDelay, "soon")
	w.awaitUnready("long", v1.ReasonPruning, "not a duration")
	w.removeBundle("long")
	assert.False(t, w.exists("ConfigMap/long"), "the Bundle's deletion does not wait")
}

func TestAnObjectWhoseUIDACrashLostIsNotForgottenWhileItsKindIsOptedOut(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	definition := w.define("Widget")
	c := w.start()
	w.bundle("app", configMap("kept"), widget("dropped"))
	records := w.awaitReady("app").Resources
	c.kill()

	records[1].UID = ""
	w.report("Bundle/app", "{resources: "+inline(records)+"}")
	w.annotate(definition, v1.AnnotationEnabled, "false")
	w.bundle("app", configMap("kept"))
	w.start()
	w.awaitStatus("app", func(c *assert.CollectT, s status) {
		require.Len(c, s.Pruning, 1)
		assert.Equal(c, v1.ReasonKindNotEnabled, s.Pruning[0].Reason)
	})

	w.annotate(definition, v1.AnnotationEnabled, "true")
	w.awaitGone("Widget/dropped")
}

func TestAnObjectIsKeptWhileWhatReplacesItIsSkipped(t *testing.T) {
	t.Parallel()
	w := running(t)
	w.bundle("app", configMap("db"), configMap("dropped"))
	w.awaitReady("app")

	w.bundle("app", having(resource("db", `{apiVersion: mistyped.example.com/v1, kind: Database, metadata: {name: db}}`), "optional: true"))
	w.awaitGone("ConfigMap/dropped")
	assert.Len(t, w.awaitReady("app").Pruning, 1)
	assert.Equal(t, []string{"dropped"}, w.deletions())
}
