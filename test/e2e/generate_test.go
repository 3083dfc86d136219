package e2e

import (
	"encoding/base64"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

func generated(keys, fields string) string {
	return having(resource("login", `{apiVersion: v1, kind: Secret, metadata: {name: login}, `+fields+`}`), "generate: ["+keys+"]")
}

func (w *world) secretValue(key string) string {
	return string(readInto[corev1.Secret](w.t, w, "Secret/login").Data[key])
}

func TestAGeneratedKeyKeepsItsValueThroughEditsRestartsAndRollbacks(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	c := w.start()
	w.bundleWith("app", keepHistory, generated("{key: password}", ""))
	w.awaitRevision("app", 1)
	password := w.secretValue("password")
	assert.Regexp(t, "^[A-Za-z0-9]{32}$", password)
	assert.Len(t, w.requests().on("secrets").only("patch"), 2, "the Secret and the revision")

	next := bundleManifest("app", keepHistory, generated("{key: password, length: 8}, {key: token, length: 64}", "stringData: {user: app}"))
	assert.NotContains(t, w.diff(1, next).stdout, base64.StdEncoding.EncodeToString([]byte(password)))
	w.apply(next)
	assert.NotContains(t, inline(w.awaitRevision("app", 2)), password)
	token := w.secretValue("token")
	assert.Len(t, token, 64)
	assert.Empty(t, w.cost(func() { c.kill(); w.start() }).writes())

	w.sheaf(0, "rollback", "app")
	w.awaitRolledBack("app", 1)
	assert.Equal(t, []string{password, token, ""}, []string{w.secretValue("password"), w.secretValue("token"), w.secretValue("user")})

	w.patch("Secret/login", "stringData: {password: rotated}")
	w.bundleWith("app", keepHistory, generated("{key: password}", "stringData: {user: other}"))
	w.awaitReady("app")
	assert.Equal(t, "rotated", w.secretValue("password"))
}

func TestALostValueStallsTheBundleUntilItIsRestoredOrAskedFor(t *testing.T) {
	t.Parallel()
	w := running(t)
	w.kubectl("create", "secret", "generic", "login", "--from-literal=password=from-helm")
	w.bundle("app", having(generated("{key: password}", ""), adopt))
	w.awaitReady("app")
	w.bundle("app", generated("{key: password}", ""))
	w.patch("Secret/login", "metadata: {labels: null}")
	w.awaitField("Secret/login", `.metadata.labels.sheaf\.dev/bundle`, "app")
	assert.Equal(t, "from-helm", w.secretValue("password"))

	w.remove("Secret/login")
	w.awaitStalled("app", v1.ReasonSecretLost, "password", v1.AnnotationRetry)
	w.settle()
	w.kubectl("create", "secret", "generic", "login", "--from-literal=password=restored")
	w.awaitReady("app")
	assert.Equal(t, "restored", w.secretValue("password"))

	w.patch("Secret/login", "data: {password: null}")
	w.awaitStalled("app", v1.ReasonSecretLost)
	w.annotate("Bundle/app", v1.AnnotationRetry, "1")
	w.awaitReady("app")
	assert.Len(t, w.secretValue("password"), 32)
	w.remove("Secret/login")
	w.awaitStalled("app", v1.ReasonSecretLost)
}
