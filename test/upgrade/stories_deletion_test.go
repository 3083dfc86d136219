//go:build upgrade

package upgrade

import (
	"fmt"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

var deletionStories = []story{
	{name: "deletion-delay", store: storeDeletionDelay, finish: finishDeletionDelay},
	{name: "half-deleted", store: storeHalfDeleted, finish: finishHalfDeleted},
	{name: "typo-after-upgrade", store: storeMountedConfig, finish: finishTypo},
	{name: "in-use", since: release2, store: func(w *world) { storeMountedConfig(w); mistypeConfig(w) }, finish: undoTypo},
}

// delayed is a ConfigMap whose deletion delay outlasts the test.
func delayed(name string) string {
	return resource(name, fmt.Sprintf(`{apiVersion: v1, kind: ConfigMap, metadata: {name: %s, annotations: {%s: 24h}}}`, name, v1.AnnotationDeletionDelay))
}

func storeDeletionDelay(w *world) {
	w.declare("", configMap("kept", "1"), delayed("expires"), delayed("returns"))
	w.awaitReady()
	w.declare("", configMap("kept", "1"))
	w.awaitStatus(func(c *assert.CollectT, s v1.BundleStatus) {
		require.Len(c, s.Pruning, 2)
		for _, r := range s.Pruning {
			assert.Equal(c, v1.ReasonDeletionDelayed, r.Reason)
			assert.NotNil(c, r.DeleteAfter)
		}
	})
}

func finishDeletionDelay(w *world) {
	// The takeover has shown that the deadlines stand. A shorter delay takes the place of waiting.
	w.patch(configMapKind, "expires", `metadata: {annotations: {`+v1.AnnotationDeletionDelay+`: 1s}}`)
	w.awaitGone(configMapKind, "expires")

	w.declare("", configMap("kept", "1"), delayed("returns"))
	w.awaitStatus(func(c *assert.CollectT, s v1.BundleStatus) { assert.Empty(c, s.Pruning) })
	w.assertKept(configMapKind, "returns")
}

// Of a chain of four, the release deletes the last, and a finalizer stops it at the third.
func storeHalfDeleted(w *world) {
	w.declare("", configMap("first", "1"), configMap("second", "1", dependsOn("first")),
		configMap("third", "1", dependsOn("second")), configMap("fourth", "1", dependsOn("third")), configMap("retained", "1", retain))
	w.awaitReady()
	w.patch(configMapKind, "second", addFinalizer)
	w.patch(configMapKind, "third", addFinalizer)
	w.delete(bundleKind, app)
	w.awaitGone(configMapKind, "fourth")
	w.awaitDeleting("third")
}

func finishHalfDeleted(w *world) {
	w.assertKept(configMapKind, "second")
	w.patch(configMapKind, "third", removeFinalizers)
	w.awaitDeleting("second")
	w.assertKept(configMapKind, "first")

	w.patch(configMapKind, "second", removeFinalizers)
	w.awaitGone(bundleKind, app)
	w.awaitGone(configMapKind, "first")
	w.assertKept(configMapKind, "retained")
}

var mountingWeb = workload{kind: "Deployment", name: "web", replicas: 1, pod: "volumes: [{name: v, configMap: {name: settings}}]"}

func storeMountedConfig(w *world) {
	w.declare("", configMap("settings", "1"), mountingWeb.resource())
	w.awaitReady()
}

func mistypeConfig(w *world) {
	w.declare("", configMap("setings", "1"), mountingWeb.resource())
	w.awaitCondition(v1.ConditionStalled, v1.ReasonInUse)
}

func undoTypo(w *world) {
	storeMountedConfig(w)
	w.awaitGone(configMapKind, "setings")
	w.assertKept(configMapKind, "settings")
}

func finishTypo(w *world) {
	mistypeConfig(w)
	undoTypo(w)
}

const (
	addFinalizer     = `metadata: {finalizers: [example.com/test]}`
	removeFinalizers = `metadata: {finalizers: null}`
)

// awaitDeleting waits until a ConfigMap that has a finalizer is being deleted.
func (w *world) awaitDeleting(name string) {
	w.t.Helper()
	eventually(w.t, func(c *assert.CollectT) {
		obj, err := w.read(configMapKind, name)
		require.NoError(c, err)
		assert.NotNil(c, obj.GetDeletionTimestamp(), "the deletion of ConfigMap %s", name)
	})
}
