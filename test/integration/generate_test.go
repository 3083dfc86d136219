package integration

import (
	"encoding/base64"
	"testing"

	"github.com/stretchr/testify/assert"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	. "sheaf.dev/sheaf/test/kit"
)

func TestAGeneratedKeyKeepsItsValueThroughEditsRestartsAndRollbacks(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := newWorld(t)
		c := w.start()
		w.BundleWith("app", KeepHistory, Generated("{key: password}", ""))
		w.AwaitRevision("app", 1)
		password := w.SecretValue("password")
		assert.Regexp(t, "^[A-Za-z0-9]{32}$", password)
		assert.Len(t, w.Requests().On("secrets").Only("patch"), 2, "the Secret and the revision")

		next := BundleManifest("app", KeepHistory, Generated("{key: password, length: 8}, {key: token, length: 64}", "stringData: {user: app}"))
		assert.NotContains(t, w.Diff(1, next).Stdout, base64.StdEncoding.EncodeToString([]byte(password)))
		w.Apply(next)
		assert.NotContains(t, Inline(w.AwaitRevision("app", 2)), password)
		token := w.SecretValue("token")
		assert.Len(t, token, 64)
		assert.Empty(t, w.cost(func() { c.Stop(); w.start() }).Writes())

		w.Sheaf(0, "rollback", "app")
		w.AwaitRolledBack("app", 1)
		assert.Equal(t, []string{password, token, ""}, []string{w.SecretValue("password"), w.SecretValue("token"), w.SecretValue("user")})

		w.Patch("Secret/login", "stringData: {password: rotated}")
		w.BundleWith("app", KeepHistory, Generated("{key: password}", "stringData: {user: other}"))
		w.AwaitReady("app")
		assert.Equal(t, "rotated", w.SecretValue("password"))
	})
}

func TestALostValueStallsTheBundleUntilItIsRestoredOrAskedFor(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		w.Create("kubectl-create", w.Parse(`{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {password: from-helm}}`))
		w.Bundle("app", Having(Generated("{key: password}", ""), Adopt))
		w.AwaitReady("app")
		w.Bundle("app", Generated("{key: password}", ""))
		w.Patch("Secret/login", "metadata: {labels: null}")
		w.AwaitField("Secret/login", `.metadata.labels.sheaf\.dev/bundle`, "app")
		assert.Equal(t, "from-helm", w.SecretValue("password"))

		w.Remove("Secret/login")
		w.AwaitStalled("app", v1.ReasonSecretLost, "password", v1.AnnotationRetry)
		w.settle()
		w.Create("kubectl-create", w.Parse(`{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {password: restored}}`))
		w.AwaitReady("app")
		assert.Equal(t, "restored", w.SecretValue("password"))

		w.Patch("Secret/login", "data: {password: null}")
		w.AwaitStalled("app", v1.ReasonSecretLost)
		w.Annotate("Bundle/app", v1.AnnotationRetry, "1")
		w.AwaitReady("app")
		assert.Len(t, w.SecretValue("password"), 32)
		w.Remove("Secret/login")
		w.AwaitStalled("app", v1.ReasonSecretLost)
	})
}
