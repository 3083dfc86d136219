//go:build upgrade

package upgrade

import (
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

var secretStories = []story{
	{name: "generated", since: release2, data: password, store: func(w *world) { declarePassword(w, "a") }, finish: finishGenerated},
	{name: "generated-lost", since: release2, store: storeLostPassword, finish: finishLostPassword},
	{name: "generated-lost-after-retry", since: release2, until: release2, store: storeLostPasswordAfterRetry, finish: finishLostPassword},
	{name: "secret-digests", store: storeSecretDigests, finish: finishSecretDigests},
}

var password = []object{{secretKind, "login"}}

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
	w.assertSamePassword()
	w.assertPodsKept("web", 1)
}

func (w *world) assertSamePassword() {
	w.t.Helper()
	stored := field(w.stored(secretKind, "login"), "data.password")
	require.NotEmpty(w.t, stored)
	assert.Equal(w.t, stored, field(w.get(secretKind, "login"), "data.password"))
}

func finishGenerated(w *world) {
	declarePassword(w, "b")
	w.assertPasswordKept()
	w.requestRollback(bundleKind, "1")
	w.awaitRolledBack(1)
	w.assertPasswordKept()

	w.reinstall(func(w *world) { declarePassword(w, "a") }, password...)
	w.assertSamePassword()
}

// Only the status still says that there was a password.
func storeLostPassword(w *world) {
	declarePassword(w, "a")
	w.delete(secretKind, "login")
	w.awaitCondition(v1.ConditionStalled, v1.ReasonSecretLost)
}

// The Bundle has a retry annotation from before the loss, which the release notes in generated.retry.
func storeLostPasswordAfterRetry(w *world) {
	declarePassword(w, "a")
	w.annotate(bundleKind, app, v1.AnnotationRetry, "earlier")
	eventually(w.t, func(c *assert.CollectT) {
		obj, err := w.read(bundleKind, app)
		require.NoError(c, err)
		records, _, _ := unstructured.NestedSlice(obj.Object, "status", "resources")
		require.NotEmpty(c, records)
		retry, _, _ := unstructured.NestedString(records[0].(map[string]any), "generated", "retry")
		assert.Equal(c, "earlier", retry)
	})
	storeLostPassword(w)
}

func finishLostPassword(w *world) {
	// A new spec does not accept the loss.
	w.declare(keepHistory, login("b"), webWithPassword)
	w.awaitCondition(v1.ConditionStalled, v1.ReasonSecretLost)
	w.awaitGone(secretKind, "login")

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
		assert.Regexp(w.t, saltedDigest, configDigest(w.get(deploymentKind, name)), name)
	}

	// The first values give the first digests again only if those had a salt already.
	hadSalt := field(w.stored(bundleKind, app), "status.salt") != ""
	w.patch(secretKind, "theirs", "stringData: {used: a}")
	second := configDigest(w.get(deploymentKind, "whole"))
	declareSecretUsers(w, "a", "a", "")
	third := configDigest(w.get(deploymentKind, "whole"))
	assert.NotEqual(w.t, second, third)
	assert.Equal(w.t, hadSalt, third == configDigest(w.stored(deploymentKind, "whole")), "whether the digest is the stored one")
}

// saltedDigest matches the annotation of a pod that uses one Secret. A prefix names the salt.
const saltedDigest = `^\{"[^"]+":"[^".]+\.[^".]+"\}$`

func configDigest(workload *unstructured.Unstructured) string {
	digest, _, _ := unstructured.NestedString(workload.Object, "spec", "template", "metadata", "annotations", v1.AnnotationConfigDigest)
	return digest
}
