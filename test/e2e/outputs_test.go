package e2e

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

func TestOutputsAppearInTheStatusAndNeverHoldASecret(t *testing.T) {
	t.Parallel()
	w := running(t)
	w.keepPassword("login")
	login := outside("v1", "Secret", "login")
	w.bundleWith("app", "outputs: [{name: value, resource: settings, path: data.key}, {name: secret, resource: login, path: metadata.name}]", configMap("settings"), login)
	assert.JSONEq(t, `{"value": "declared", "secret": "login"}`, inline(w.awaitReady("app").Outputs))

	w.bundleWith("app", "outputs: [{name: value, resource: settings, path: data.typo}]", configMap("settings"))
	assert.Empty(t, w.awaitUnready("app", v1.ReasonReferenceUnresolved, `output "value"`).Outputs)

	copied := strings.Replace(consumer("copy", "login", "data.password"), "name: value,", "name: value, allowSecret: true,", 1)
	for _, output := range []string{"resource: login, path: data.password", "resource: copy, path: data.key", "resource: copy, expression: self.data.key.upperAscii()"} {
		w.bundleWith("app", "outputs: [{name: leak, "+output+"}]", login, copied)
		assert.Empty(t, w.awaitStalled("app", v1.ReasonSecretExposure, `output "leak"`).Outputs)
	}
}
