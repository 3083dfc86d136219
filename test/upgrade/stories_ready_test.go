//go:build upgrade

package upgrade

import (
	"fmt"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var readyStories = []story{
	{name: "ready", store: storeReady, finish: finishReady},
	{name: "scaled", store: storeScaled, finish: finishScaled},
}

// declareShop declares a whole application. Each way to use a ConfigMap or a
// Secret has an object of its own, so that losing one way changes the pod template.
func declareShop(w *world, mounted string) {
	secret := func(name string) string {
		return resource(name, fmt.Sprintf(`{apiVersion: v1, kind: Secret, metadata: {name: %s}, stringData: {key: password}}`, name))
	}
	front := web(2)
	front.container = `envFrom: [{configMapRef: {name: env}}, {secretRef: {name: secret-env}}],
		env: [{name: A, valueFrom: {configMapKeyRef: {name: keyed, key: key}}}, {name: B, valueFrom: {secretKeyRef: {name: secret-keyed, key: key}}},
			{name: SIZE, value: "size=!{size}"}]`
	front.pod = `volumes: [{name: a, configMap: {name: mounted}}, {name: b, secret: {secretName: secret-mounted}}]`
	w.declare(`commonLabels: {team: payments}, podLabels: {tier: web}, disruptionBudget: {maxUnavailable: 50%}`,
		configMap("env", "1"), configMap("keyed", "1"), configMap("mounted", mounted),
		secret("secret-env"), secret("secret-keyed"), secret("secret-mounted"),
		widget, job{}.resource(),
		workload{kind: "StatefulSet", name: "db", replicas: 1}.resource(),
		front.resource(`references: [{name: size, resource: widget, path: spec.size}, {resource: migrate}, {resource: db}]`))
	w.awaitReady()
}

func storeReady(w *world) {
	w.grantWidgets()
	w.defineWidgets()
	declareShop(w, "1")
	w.awaitPods("web", 2)
	w.awaitPods("db", 1)
}

func finishReady(w *world) {
	// Drift is repaired, and restarts nothing.
	w.patch(w.widgetKind(), "widget", `spec: {ratio: 0.75}`)
	w.awaitField(w.widgetKind(), "widget", "spec.ratio", "0.5")
	w.awaitReady()
	w.assertPodsKept("web", 2)

	// A change of data rolls the workload that uses it, and nothing else.
	declareShop(w, "2")
	w.awaitPodsReplaced("web", 2)
	w.assertPodsKept("db", 1)
	w.assertKept(deploymentKind, "web")
	w.assertKept(pdbKind, "web-pdb")
	w.assertKept(jobKind, "migrate")

	w.deleteBundle()
	w.awaitGone(deploymentKind, "web")
	w.awaitGone(statefulSetKind, "db")
	w.awaitGone(pdbKind, "web-pdb")
	w.awaitGone(jobKind, "migrate")
	w.awaitGone(secretKind, "secret-env")
	w.awaitGone(w.widgetKind(), "widget")
}

func storeScaled(w *world) {
	w.declare("", web(1).resource())
	w.awaitReady()
	scale := w.cluster.client.SubResource("scale")
	require.NoError(w.t, scale.Patch(w.t.Context(), w.ref(deploymentKind, "web"), w.mergePatch(`spec: {replicas: 3}`)))
	w.awaitField(deploymentKind, "web", "status.availableReplicas", "3")
	w.awaitReady()
}

func finishScaled(w *world) {
	// The scaled count stands through an apply, until the Bundle's own number changes.
	changed := web(1)
	changed.container = `args: [--verbose]`
	w.declare("", changed.resource())
	w.awaitReady()
	assert.Equal(w.t, "3", field(w.get(deploymentKind, "web"), "spec.replicas"))

	changed.replicas = 2
	w.declare("", changed.resource())
	w.awaitPods("web", 2)
	w.assertKept(deploymentKind, "web")
}
