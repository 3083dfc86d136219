//go:build upgrade

package upgrade

import (
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

var editStories = []story{
	{name: "unused-key", store: storeUnusedKey, finish: finishUnusedKey},
	{name: "leftover-account", store: storeLeftoverAccount, finish: finishLeftoverAccount},
}

func declareKeyUser(w *world, used, unused string) {
	front := web(1)
	front.container = `env: [{name: A, valueFrom: {configMapKeyRef: {name: settings, key: used}}}]`
	w.declare("", front.resource(), resource("settings", `{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {used: `+used+`, unused: `+unused+`}}`))
	w.awaitReady()
}

func storeUnusedKey(w *world) { declareKeyUser(w, "a", "a") }

func finishUnusedKey(w *world) {
	for _, unused := range []string{"b", "c"} {
		declareKeyUser(w, "a", unused)
		w.assertPodsKept("web", 1)
	}
	declareKeyUser(w, "b", "c")
	w.awaitPodsReplaced("web", 1)
}

const accountField = "spec.template.spec.serviceAccountName"

// storeLeftoverAccount drops a field that the server puts back, unless the release prevents that.
func storeLeftoverAccount(w *world) {
	w.apply(`{apiVersion: v1, kind: ServiceAccount, metadata: {name: runner}}`)
	front := web(1)
	front.pod = "serviceAccountName: runner"
	for _, l := range []workload{front, web(1)} {
		w.declare("", l.resource())
		w.awaitReady()
	}
	w.awaitPods("web", 1)
}

func finishLeftoverAccount(w *world) {
	w.assertPodsKept("web", 1)
	eventually(w.t, func(c *assert.CollectT) {
		var events corev1.EventList
		require.NoError(c, w.cluster.client.List(w.t.Context(), &events, client.InNamespace(w.ns), client.MatchingFields{"reason": string(v1.ReasonRepairPostponed)}))
		assert.Equal(c, field(w.stored(deploymentKind, "web"), accountField) != "", len(events.Items) > 0, "whether an event names the account")
	})
	changed := web(1)
	changed.container = "args: [--verbose]"
	w.declare("", changed.resource())
	w.awaitField(deploymentKind, "web", accountField, "")
	w.awaitReady()
}
