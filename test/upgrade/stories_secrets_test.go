//go:build upgrade

package upgrade

import (
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

var secretStories = []story{
	{name: "generated", since: release2, store: func(w *world) { declarePassword(w, "a") }, finish: finishGenerated},
	{name: "generated-lost", since: release2, store: storeLostPassword, finish: finishLostPassword},
	{name: "secret-digests", store: storeSecretDigests, finish: finishSecretDigests},
}

// login is a Secret with a generated password.
func login(user string) string {
	return resource("login", `{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {user: `+user+`}}`, "generate: [{key: password}]")
}

// webWithPassword is a Deployment that uses the password of login.
var webWithPassword = workload{kind: "Deployment", name: "web", replicas: 1,
	container: "env: [{name: PASSWORD, valueFrom: {secretKeyRef: {name: login, key: password}}}]"}.resource()

func declarePassword(w *world, user string) {
	w.declare(keepHistory, login(user), webWithPassword)
	w.awaitReady()
}

func (w *world) assertPasswordKept() {
	w.t.Helper()
	password := field(w.stored(secretKind, "login"), "data.password")
	require.NotEmpty(w.t, password)
	assert.Equal(w.t, password, field(w.get(secretKind, "login"), "data.password"))
	w.assertPodsKept("web", 1)
}

func finishGenerated(w *world) {
	declarePassword(w, "b")
	w.assertPasswordKept()
	w.requestRollback(bundleKind, "1")
	w.awaitRolledBack(1)
	w.assertPasswordKept()
}

// Only the status still says that there was a password.
func storeLostPassword(w *world) {
	declarePassword(w, "a")
	w.delete(secretKind, "login")
	w.awaitCondition(v1.ConditionStalled, v1.ReasonSecretLost)
}

func finishLostPassword(w *world) {
	w.annotate(bundleKind, app, v1.AnnotationRetry, "1")
	w.awaitReady()
	assert.NotEmpty(w.t, field(w.get(secretKind, "login"), "data.password"))
}

// declareSecretUsers gives each way to use a Secret a Deployment of its own: "whole" and "keyed" use
// Secrets of the Bundle, and "external" uses one that the Bundle only reads.
func declareSecretUsers(w *world, used, unused, fields string) {
	user := func(name, container string) string {
		return workload{kind: "Deployment", name: name, replicas: 1, container: container}.resource(fields)
	}
	w.declare("",
		resource("all", `{apiVersion: v1, kind: Secret, metadata: {name: all}, stringData: {used: `+used+`}}`),
		resource("keys", `{apiVersion: v1, kind: Secret, metadata: {name: keys}, stringData: {used: `+used+`, unused: `+unused+`}}`),
		`{name: theirs, spec: {reference: {apiVersion: v1, kind: Secret, name: theirs}}}`,
		user("whole", "envFrom: [{secretRef: {name: all}}]"),
		user("keyed", "env: [{name: A, valueFrom: {secretKeyRef: {name: keys, key: used}}}]"),
		user("external", "envFrom: [{secretRef: {name: theirs}}]"))
	w.awaitReady()
}

func storeSecretDigests(w *world) {
	w.apply(`{apiVersion: v1, kind: Secret, metadata: {name: theirs}, stringData: {used: a}}`)
	declareSecretUsers(w, "a", "a", "")
}

func finishSecretDigests(w *world) {
	users := []string{"whole", "keyed", "external"}

	// The digests stand through a new spec, a change of an unused key, and a repair that applies the Deployment again.
	declareSecretUsers(w, "a", "b", dependsOn("theirs"))
	for _, name := range users {
		w.patch(deploymentKind, name, `metadata: {labels: {`+v1.LabelBundle+`: edited}}`)
		eventually(w.t, func(c *assert.CollectT) {
			obj, err := w.read(deploymentKind, name)
			require.NoError(c, err)
			assert.Equal(c, app, obj.GetLabels()[v1.LabelBundle])
			assert.Equal(c, field(w.stored(deploymentKind, name), "spec.template"), field(obj, "spec.template"))
		})
		w.assertPodsKept(name, 1)
	}

	w.patch(secretKind, "theirs", "stringData: {used: b}")
	declareSecretUsers(w, "b", "b", "")
	for _, name := range users {
		w.awaitPodsReplaced(name, 1)
	}
}
