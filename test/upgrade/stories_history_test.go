//go:build upgrade

package upgrade

import (
	"fmt"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/runtime/schema"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

var historyStories = []story{
	{name: "history", since: release2, store: storeHistory, finish: finishHistory},
	{name: "rolled-back", since: release2, store: storeRollback, finish: finishRollback},
	{name: "rolled-back-by-hand", since: release2, store: storeRollbackByHand, finish: finishRollbackByHand},
	{name: "rollback-ended", since: release2, store: storeEndedRollback, finish: finishEndedRollback},
	{name: "rollback-blocked", since: release2, store: storeBlockedRollback, finish: finishBlockedRollback},
	{name: "rollback-forced", since: release2, store: storeForcedRollback, finish: finishForcedRollback},
}

const (
	keepHistory  = "history: {limit: 3}"
	autoRollback = "history: {onFailure: Rollback}"
	failsIfBad   = `failedWhen: 'self.data.key == "bad"'`
)

// declareRevisions makes the Bundle Ready with each value of the ConfigMap "settings" in turn.
func declareRevisions(w *world, values ...string) (s v1.BundleStatus) {
	for _, value := range values {
		w.declare(keepHistory, configMap("settings", value))
		s = w.awaitReady()
	}
	return s
}

// requestRollback does what "sheaf rollback" does. The target is a revision, optionally followed by ":force".
func (w *world) requestRollback(kind schema.GroupVersionKind, target string) {
	w.t.Helper()
	w.annotate(kind, app, v1.AnnotationRollback, fmt.Sprintf("%d:%s", w.get(kind, app).GetGeneration(), target))
}

// awaitRolledBack waits until the Bundle runs a revision, and has all of its resources Ready.
func (w *world) awaitRolledBack(revision int64) {
	w.t.Helper()
	w.awaitCondition(v1.ConditionStalled, v1.ReasonRolledBack)
	w.awaitStatus(func(c *assert.CollectT, s v1.BundleStatus) {
		require.Equal(c, revision, s.RolledBackTo, "the revision that runs")
		for _, r := range s.Resources {
			assert.Equal(c, v1.StateReady, r.State, "%s: %s", r.Name, r.Message)
		}
	})
}

// assertRepaired edits a ConfigMap, and waits until it has the value again.
func (w *world) assertRepaired(name, value string) {
	w.t.Helper()
	w.patch(configMapKind, name, "data: {key: edited}")
	w.awaitField(configMapKind, name, "data.key", value)
}

func revisionsOf(s v1.BundleStatus) (numbers []int64) {
	for _, r := range s.History {
		numbers = append(numbers, r.Revision)
	}
	return numbers
}

func storeHistory(w *world) { declareRevisions(w, "1", "2", "3") }

func finishHistory(w *world) {
	w.requestRollback(bundleKind, "1")
	w.awaitRolledBack(1)
	w.awaitField(configMapKind, "settings", "data.key", "1")

	// The spec is still recognized as the newest revision.
	w.annotate(bundleKind, app, v1.AnnotationRetry, "1")
	assert.Equal(w.t, []int64{1, 2, 3}, revisionsOf(w.awaitReady()))

	oldest := w.stored(secretKind, fmt.Sprintf("sheaf-%s-1", w.stored(bundleKind, app).GetUID()))
	assert.Equal(w.t, []int64{2, 3, 4}, revisionsOf(declareRevisions(w, "4")))
	w.awaitGone(secretKind, oldest.GetName())
}

func declareWithAutoRollback(w *world, value string) {
	w.declare(autoRollback, configMap("settings", value, failsIfBad))
}

func storeRollback(w *world) {
	declareWithAutoRollback(w, "good")
	w.awaitReady()
	declareWithAutoRollback(w, "bad")
	w.awaitRolledBack(1)
}

func finishRollback(w *world) {
	w.assertRepaired("settings", "good")
	declareWithAutoRollback(w, "fixed")
	assert.Equal(w.t, []int64{1, 2}, revisionsOf(w.awaitReady()))
	declareWithAutoRollback(w, "bad")
	w.awaitRolledBack(2)
	w.awaitField(configMapKind, "settings", "data.key", "fixed")
	w.assertKept(configMapKind, "settings")
}

func storeRollbackByHand(w *world) {
	declareRevisions(w, "1", "2")
	w.requestRollback(bundleKind, "1")
	w.awaitRolledBack(1)
}

func finishRollbackByHand(w *world) {
	w.assertRepaired("settings", "1")
	// A setting is no new spec, so the rollback holds.
	w.patch(bundleKind, app, "spec: {history: {limit: 4}}")
	w.awaitRolledBack(1)

	w.annotate(bundleKind, app, v1.AnnotationRetry, "1")
	w.awaitReady()
	w.awaitField(configMapKind, "settings", "data.key", "2")
}

// The request is still on the Bundle, and has its present generation.
func storeEndedRollback(w *world) {
	storeRollbackByHand(w)
	w.annotate(bundleKind, app, v1.AnnotationRetry, "1")
	w.awaitReady()
}

func finishEndedRollback(w *world) {
	w.assertRepaired("settings", "2")
	assert.Zero(w.t, w.awaitReady().RolledBackTo)
}

// The migration is pruned, so only the status still says that it has run.
func storeBlockedRollback(w *world) {
	declareRevisions(w, "1")
	w.declare(keepHistory, job{}.resource(), configMap("settings", "2"))
	w.awaitReady()
	declareRevisions(w, "3")
	w.awaitJobRemoved()
	w.requestRollback(bundleKind, "1")
	w.awaitCondition(v1.ConditionStalled, v1.ReasonRollbackBlocked)
}

func finishBlockedRollback(w *world) {
	w.assertRepaired("settings", "3")
	w.requestRollback(bundleKind, "1:force")
	w.awaitRolledBack(1)
	w.awaitField(configMapKind, "settings", "data.key", "1")
	w.awaitJobRuns(1)
}

func declareMigration(w *world, version int, more ...string) {
	w.declare(keepHistory, append(more, job{tag: version}.resource(), configMap("settings", fmt.Sprint(version), dependsOn("migrate")))...)
	w.awaitReady()
}

// The rollback leaves the second migration's Job in place of the first, and an object that it may not prune.
func storeForcedRollback(w *world) {
	declareMigration(w, 1)
	declareMigration(w, 2, configMap("added", "1", "rollbackPolicy: Keep"))
	w.requestRollback(bundleKind, "1:force")
	w.awaitRolledBack(1)
	w.awaitField(configMapKind, "settings", "data.key", "1")
}

func finishForcedRollback(w *world) {
	w.assertRepaired("settings", "1")
	w.assertKept(configMapKind, "added")

	// The old file is applied again. Its migration has run before.
	declareMigration(w, 1)
	w.awaitGone(configMapKind, "added")
	w.assertKept(jobKind, "migrate")
	w.awaitJobRuns(2)

	declareMigration(w, 3)
	w.awaitJobRuns(3)
}
