//go:build upgrade

package upgrade

import (
	"fmt"

	"github.com/stretchr/testify/assert"
	"k8s.io/apimachinery/pkg/runtime/schema"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

var releaseStories = []story{
	{name: "rolled-back", since: unreleased, store: storeRollback, finish: finishRollback},
	{name: "generated", since: unreleased, store: func(w *world) { declarePassword(w, "a") }, finish: finishGenerated},
	{name: "outputs", since: unreleased, store: func(w *world) { declareOutput(w, "a") }, finish: func(w *world) { declareOutput(w, "b") }},
	{name: "keep-mark", since: unreleased, store: storeKeepMark, finish: finishKeepMark},
	{name: "paused-rollout", since: unreleased, store: storePausedRollout, finish: finishPausedRollout},
}

func releaseWithHistory(w *world, value string) {
	w.declare("history: {onFailure: Rollback}", configMap("settings", value, `failedWhen: 'self.data.key == "bad"'`))
}

func storeRollback(w *world) {
	releaseWithHistory(w, "good")
	w.awaitReady()
	releaseWithHistory(w, "bad")
	w.awaitCondition(v1.ConditionStalled, v1.ReasonRolledBack)
	w.awaitField(configMapKind, "settings", "data.key", "good")
}

func finishRollback(w *world) {
	w.patch(configMapKind, "settings", "data: {key: edited}")
	w.awaitField(configMapKind, "settings", "data.key", "good")
	releaseWithHistory(w, "fixed")
	assert.Len(w.t, w.awaitReady().History, 2)
	releaseWithHistory(w, "bad")
	w.awaitCondition(v1.ConditionStalled, v1.ReasonRolledBack)
	w.awaitField(configMapKind, "settings", "data.key", "fixed")
	w.assertKept(configMapKind, "settings")
}

func declarePassword(w *world, user string) {
	w.declare("", resource("login", `{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {user: `+user+`}}`, "generate: [{key: password}]"))
	w.awaitReady()
}

func finishGenerated(w *world) {
	password := field(w.stored(secretKind, "login"), "data.password")
	assert.NotEmpty(w.t, password)
	declarePassword(w, "b")
	w.awaitField(secretKind, "login", "data.password", password)
}

func declareOutput(w *world, value string) {
	w.declare("outputs: [{name: value, resource: settings, path: data.key}]", configMap("settings", value))
	w.awaitField(bundleKind, app, "status.outputs.value", value)
}

// storeKeepMark adopts an object that its last installer was told not to prune.
func storeKeepMark(w *world) {
	w.apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: marked, annotations: {helm.sh/resource-policy: keep}}}`)
	w.declare("adopt: true", configMap("marked", "1"))
	w.awaitReady()
}

func finishKeepMark(w *world) {
	w.deleteBundle()
	w.assertKept(configMapKind, "marked")
	assert.Empty(w.t, w.get(configMapKind, "marked").GetOwnerReferences())
}

var instanceKind = schema.GroupVersionKind{Group: "apps.sheaf.dev", Version: "v1", Kind: "App"}

func publish(w *world, value string, paused bool) {
	w.apply(fmt.Sprintf(`{apiVersion: sheaf.dev/v1, kind: BundleTemplate, metadata: {name: $NS},
		spec: {api: {kind: App}, rollout: {soak: 1s, paused: %t}, bundle: {resources: [%s]}}}`, paused, configMap("settings", value)))
}

func storePausedRollout(w *world) {
	publish(w, "first", true)
	w.awaitField(v1.BundleTemplateKind, w.ns, "status.revision", "1")
	eventually(w.t, func(c *assert.CollectT) {
		_, err := w.cluster.client.RESTMapper().RESTMapping(instanceKind.GroupKind(), instanceKind.Version)
		assert.NoError(c, err)
	})
	w.apply(`{apiVersion: apps.sheaf.dev/v1, kind: App, metadata: {name: ` + app + `}}`)
	w.awaitField(instanceKind, app, "status.templateRevision", "1")
	w.awaitReady()
	publish(w, "second", true)
	w.awaitField(v1.BundleTemplateKind, w.ns, "status.revision", "2")
}

func finishPausedRollout(w *world) {
	w.awaitField(configMapKind, "settings", "data.key", "first")
	publish(w, "second", false)
	w.awaitField(configMapKind, "settings", "data.key", "second")
	w.awaitField(v1.BundleTemplateKind, w.ns, "status.revision", "2")
	w.assertKept(configMapKind, "settings")
}
