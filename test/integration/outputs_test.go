package integration

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	. "sheaf.dev/sheaf/test/kit"
)

func TestOutputsAppearInTheStatusAndNeverHoldASecret(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		w.keepPassword("login")
		login := Outside("v1", "Secret", "login")
		w.BundleWith("app", "outputs: [{name: value, resource: settings, path: data.key}, {name: secret, resource: login, path: metadata.name}]", ConfigMap("settings"), login)
		assert.JSONEq(t, `{"value": "declared", "secret": "login"}`, Inline(w.AwaitReady("app").Outputs))

		w.BundleWith("app", "outputs: [{name: value, resource: settings, path: data.typo}]", ConfigMap("settings"))
		assert.Empty(t, w.AwaitUnready("app", v1.ReasonReferenceUnresolved, `output "value"`).Outputs)

		copied := strings.Replace(Consumer("copy", "login", "data.password"), "name: value,", "name: value, allowSecret: true,", 1)
		for _, output := range []string{"resource: login, path: data.password", "resource: copy, path: data.key", "resource: copy, expression: self.data.key.upperAscii()"} {
			w.BundleWith("app", "outputs: [{name: leak, "+output+"}]", login, copied)
			assert.Empty(t, w.AwaitStalled("app", v1.ReasonSecretExposure, `output "leak"`).Outputs)
		}
	})
}
