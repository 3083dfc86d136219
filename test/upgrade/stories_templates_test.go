//go:build upgrade

package upgrade

import (
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

var templateStories = []story{
	{name: "template", since: release2, data: password, store: storeTemplate, finish: finishTemplate},
	{name: "template-rejected", since: release2, store: storeRejectedTemplate, finish: finishRejectedTemplate},
	{name: "template-free-name", since: release2, until: release2, store: storeFreeName, finish: finishFreeName},
	{name: "paused-rollout", since: release2, store: storePausedRollout, finish: finishPausedRollout},
	{name: "soaking-rollout", since: release2, store: storeSoakingRollout, finish: finishSoakingRollout},
	{name: "halted-rollout", since: release2, store: storeHaltedRollout, finish: finishHaltedRollout},
	{name: "reverted-rollout", since: release2, data: password, store: storeRevertedRollout, finish: finishRevertedRollout},
	{name: "pinned", since: release2, data: password, store: storePin, finish: finishPin},
	{name: "instance-rolled-back", since: release2, store: storeInstanceRollback, finish: finishInstanceRollback},
}

// withApplication returns a template whose instances also have a Job, a generated password and a pod that uses it.
func withApplication(version, rollout string) template {
	return template{version: version, rollout: rollout, settings: settingsOutput, resources: []string{job{}.resource(), login("a"), webWithPassword}}
}

func (w *world) assertApplicationKept() {
	w.t.Helper()
	w.assertKept(bundleKind, app)
	w.assertPasswordKept()
	w.awaitJobRuns(1)
}

func storeTemplate(w *world) {
	w.publish(withApplication("one", ""), v1.ReasonReady)
	w.instantiate(w.instanceKind(), "text: -a")
	w.publish(withApplication("two", ""), v1.ReasonReady)
	w.awaitInstance(w.instanceKind(), 2, "two-a")
}

func finishTemplate(w *world) {
	kind := w.instanceKind()
	w.instantiate(kind, "text: -b")
	w.awaitField(kind, app, "status.outputs.value", "two-b")

	// The release's older revision can still be expanded.
	w.annotate(kind, app, v1.AnnotationTemplateRevision, "1")
	w.awaitInstance(kind, 1, "one-b")
	w.assertApplicationKept()

	w.delete(kind, app)
	w.awaitGone(kind, app)
	w.awaitGone(deploymentKind, "web")
	w.assertLeft(password...)
	w.delete(v1.BundleTemplateKind, w.ns)
	w.awaitGone(v1.BundleTemplateKind, w.ns)
}

func storeRejectedTemplate(w *world) {
	w.publish(template{version: "one"}, v1.ReasonReady)
	w.instantiate(w.instanceKind(), "text: -a")
	w.publish(template{version: "two", withoutText: true}, v1.ReasonRejected)
}

func finishRejectedTemplate(w *world) {
	w.instantiate(w.instanceKind(), "text: -b")
	w.awaitInstance(w.instanceKind(), 1, "one-b")
	w.instantiate(w.instanceKind(), "")
	w.awaitInstance(w.instanceKind(), 2, "two")
}

// withFreeName returns a template whose input is the whole name of a Secret. No new revision may have that.
func withFreeName(version string) template {
	return template{version: version, resources: []string{resource("key", `{apiVersion: v1, kind: Secret, metadata: {name: "!{inputs.text}"}}`)}}
}

func storeFreeName(w *world) {
	w.publish(withFreeName("one"), v1.ReasonReady)
	w.instantiate(w.instanceKind(), "text: a")
	w.awaitInstance(w.instanceKind(), 1, "onea")
}

func finishFreeName(w *world) {
	kind, other := w.instanceKind(), w.other()
	w.assertKept(secretKind, "a")
	w.instantiate(kind, "text: b")
	w.awaitInstance(kind, 1, "oneb")
	w.get(secretKind, "b")

	assert.EqualValues(w.t, 1, w.publish(withFreeName("two"), v1.ReasonRejected).Revision)
	other.createNamespace()
	other.instantiate(kind, "text: c")
	other.awaitInstance(kind, 1, "onec")
	other.get(secretKind, "c")
}

// storeTwoInstances puts an instance of the first revision into each of the story's namespaces. The world's own moves first.
func storeTwoInstances(w *world) {
	w.publish(template{version: "one"}, v1.ReasonReady)
	w.other().createNamespace()
	w.instantiate(w.instanceKind(), "")
	w.other().instantiate(w.instanceKind(), "")
	w.patch(w.instanceKind(), app, "metadata: {labels: {wave: first}}")
	w.awaitField(v1.BundleTemplateKind, w.ns, "status.instances.ready", "2")
}

const inWaves = "waves: [{matchLabels: {wave: first}}]"

// finishRollout publishes a template, and waits until it has reached both instances as that revision.
func finishRollout(w *world, t template, revision int) {
	assert.EqualValues(w.t, revision, w.publish(t, v1.ReasonReady).Revision)
	for _, place := range []*world{w, w.other()} {
		place.awaitInstance(w.instanceKind(), revision, t.version)
		place.assertKept(configMapKind, "settings")
	}
}

func storePausedRollout(w *world) {
	storeTwoInstances(w)
	w.publish(template{version: "two", rollout: "paused: true"}, v1.ReasonSuspended)
}

func finishPausedRollout(w *world) {
	w.assertRepaired("settings", "one")
	finishRollout(w, template{version: "two"}, 2)
}

func storeSoakingRollout(w *world) {
	storeTwoInstances(w)
	w.publish(template{version: "two", rollout: "soak: 24h, timeout: 48h, " + inWaves}, v1.ReasonProgressing)
	w.awaitRollout(func(c *assert.CollectT, s v1.RolloutStatus) {
		require.Len(c, s.Moving, 1)
		assert.NotNil(c, s.Moving[0].ReadySince)
	})
}

func finishSoakingRollout(w *world) {
	w.assertRepaired("settings", "two")
	w.other().assertRepaired("settings", "one")
	// A shorter soak takes the place of waiting.
	finishRollout(w, template{version: "two", rollout: inWaves}, 2)
}

func storeHaltedRollout(w *world) {
	storeTwoInstances(w)
	w.publish(template{version: "bad", rollout: inWaves}, v1.ReasonRolloutHalted)
}

func finishHaltedRollout(w *world) {
	// The failed instance recovers, but only a retry ends the halt.
	w.instantiate(w.instanceKind(), "text: -not")
	w.other().assertRepaired("settings", "one")
	w.awaitReason(v1.BundleTemplateKind, w.ns, v1.ReasonRolloutHalted)

	w.other().instantiate(w.instanceKind(), "text: -not")
	w.annotate(v1.BundleTemplateKind, w.ns, v1.AnnotationRetry, "1")
	w.other().awaitInstance(w.instanceKind(), 2, "bad-not")
	w.awaitReason(v1.BundleTemplateKind, w.ns, v1.ReasonReady)
}

const reverts = "onFailure: Revert"

func storeRevertedRollout(w *world) {
	w.publish(withApplication("one", reverts), v1.ReasonReady)
	w.instantiate(w.instanceKind(), "")
	w.publish(withApplication("bad", reverts), v1.ReasonRolloutHalted)
	w.awaitInstance(w.instanceKind(), 1, "one")
}

func finishRevertedRollout(w *world) {
	w.assertRepaired("settings", "one")
	w.publish(withApplication("three", reverts), v1.ReasonReady)
	w.awaitInstance(w.instanceKind(), 3, "three")
	w.assertApplicationKept()
}

func storePin(w *world) {
	storeTemplate(w)
	w.annotate(w.instanceKind(), app, v1.AnnotationTemplateRevision, "1")
	w.awaitInstance(w.instanceKind(), 1, "one-a")
}

func finishPin(w *world) {
	assert.EqualValues(w.t, 1, w.publish(withApplication("three", ""), v1.ReasonReady).Instances.Pinned)
	w.awaitInstance(w.instanceKind(), 1, "one-a")

	w.patch(w.instanceKind(), app, "metadata: {annotations: null}")
	w.awaitInstance(w.instanceKind(), 3, "three-a")
	w.assertApplicationKept()
}

func storeInstanceRollback(w *world) {
	kind := w.instanceKind()
	w.publish(template{version: "one", settings: keepHistory}, v1.ReasonReady)
	w.instantiate(kind, "text: -a")
	w.instantiate(kind, "text: -b")
	w.requestRollback(kind, "1")
	w.awaitRolledBack(1)
	w.awaitReason(kind, app, v1.ReasonRolledBack)
}

func finishInstanceRollback(w *world) {
	w.publish(template{version: "two", settings: keepHistory}, v1.ReasonReady)
	w.assertRepaired("settings", "one-a")
	w.annotate(w.instanceKind(), app, v1.AnnotationRetry, "1")
	w.awaitInstance(w.instanceKind(), 2, "two-b")
}
