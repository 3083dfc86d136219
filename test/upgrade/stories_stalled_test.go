//go:build upgrade

package upgrade

import (
	"github.com/stretchr/testify/assert"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// In these stories the controller holds back a change until a person acts.
var stalledStories = []story{
	{name: "invalid", store: storeInvalid, finish: finishHeldChange},
	{name: "prune-limit", store: storePruneLimit, finish: finishHeldChange},
	{name: "suspended", store: storeSuspended, finish: finishHeldChange},
	{name: "watch-failed", store: storeWatchFailed, finish: finishWatchFailed},
}

// declareFirst makes the Bundle Ready with two ConfigMaps. Its next spec changes one and drops the other.
func declareFirst(w *world) {
	w.declare("", configMap("changed", "1"), configMap("dropped", "1"))
	w.awaitReady()
}

func storeInvalid(w *world) {
	declareFirst(w)
	w.declare("", configMap("changed", "2", dependsOn("unknown")))
	w.awaitCondition(v1.ConditionStalled, v1.ReasonInvalid)
}

func storePruneLimit(w *world) {
	declareFirst(w)
	w.declare("maxPrune: 0", configMap("changed", "2"))
	w.awaitCondition(v1.ConditionStalled, v1.ReasonPruneLimit)
}

func storeSuspended(w *world) {
	declareFirst(w)
	w.declare("suspend: true", configMap("changed", "2"))
	w.awaitResource("changed", v1.ReasonSuspended)
}

// finishHeldChange declares the next spec with nothing to hold it back.
func finishHeldChange(w *world) {
	assert.Equal(w.t, "1", field(w.get(configMapKind, "changed"), "data.key"))
	w.assertKept(configMapKind, "dropped")

	w.declare("", configMap("changed", "2"))
	w.awaitGone(configMapKind, "dropped")
	w.awaitReady()
	assert.Equal(w.t, "2", field(w.get(configMapKind, "changed"), "data.key"))
	w.assertKept(configMapKind, "changed")
}

func storeWatchFailed(w *world) {
	w.defineWidgets()
	w.declare("", widget)
	w.awaitResource("widget", v1.ReasonWatchFailed)
}

func finishWatchFailed(w *world) {
	w.grantWidgets()
	w.awaitReady()
	w.get(w.widgetKind(), "widget")
}
