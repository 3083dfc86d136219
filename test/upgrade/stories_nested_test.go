//go:build upgrade

package upgrade

import (
	"fmt"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

var nestedStories = []story{
	{name: "outputs", since: release2, store: func(w *world) { declareOutput(w, "a") }, finish: func(w *world) { declareOutput(w, "b") }},
	{name: "nested", since: release2, store: func(w *world) { declareNested(w, 1, "a") }, finish: finishNested},
	{name: "nested-rolled-back", since: release2, store: storeNestedRollback, finish: finishNestedRollback},
}

const settingsOutput = "outputs: [{name: value, resource: settings, path: data.key}]"

func declareOutput(w *world, value string) {
	w.declare(settingsOutput, configMap("settings", value))
	w.awaitField(bundleKind, app, "status.outputs.value", value)
}

// declareNested declares the Bundle "inner" as a resource, and copies its output to the ConfigMap "echo".
func declareNested(w *world, migration int, value string) {
	inner := fmt.Sprintf(`{apiVersion: sheaf.dev/v1, kind: Bundle, metadata: {name: inner}, spec: {%s, resources: [%s, %s, %s]}}`,
		settingsOutput, job{tag: migration}.resource(), configMap("settings", value, dependsOn("migrate")), web(1).resource())
	w.declare(keepHistory, resource("inner", inner), configMap("echo", "!{value}", "references: [{name: value, resource: inner, path: status.outputs.value}]"))
	w.awaitField(configMapKind, "echo", "data.key", value)
	w.awaitReady()
}

func finishNested(w *world) {
	declareNested(w, 1, "b")
	w.assertKept(bundleKind, "inner")
	w.assertPodsKept("web", 1)
	w.awaitJobRuns(1)

	w.deleteBundle()
	w.awaitGone(bundleKind, "inner")
	w.awaitGone(deploymentKind, "web")
}

func storeNestedRollback(w *world) {
	declareNested(w, 1, "a")
	declareNested(w, 2, "b")
	w.requestRollback(bundleKind, "1:force")
	w.awaitField(configMapKind, "echo", "data.key", "a")
	w.awaitRolledBack(1)
	w.awaitReason(bundleKind, "inner", v1.ReasonReady)
}

func finishNestedRollback(w *world) {
	w.assertRepaired("settings", "a")
	w.assertKept(jobKind, "migrate")

	declareNested(w, 3, "c")
	w.awaitJobRuns(3)
	w.assertKept(bundleKind, "inner")
	w.assertPodsKept("web", 1)
}
