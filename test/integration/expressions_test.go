package integration

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	. "sheaf.dev/sheaf/test/kit"
)

func TestExpressionsDefaultsAndModifiersGiveValues(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		w.Define("Widget")
		user := `
- name: user
  references:
  - {name: next, resource: db, expression: self.spec.port + 1}
  - {name: host, resource: db, expression: "url(self.spec.url).getHostname().upperAscii()"}
  - {name: list, resource: db, expression: "[1, 2].map(i, {'port': self.spec.port + i})"}
  - {name: zone, resource: db, expression: self.spec.zone, default: anywhere}
  - {name: tier, resource: db, path: spec.tier, modifier: base64decode, default: {plain: true}}
  - {name: password, resource: credentials, path: data.password, modifier: base64decode, allowSecret: true}
  spec:
    object:
      apiVersion: $GROUP/v1
      kind: Widget
      metadata: {name: user}
      spec: {next: "!{next}", host: "!{host}", list: "!{list}", zone: "!{zone}", tier: "!{tier}", password: "!{password}"}`
		w.Bundle("app", credentials, WidgetOf("db", `{port: 80, url: "https://db.internal/x"}`), user)
		w.AwaitReady("app")
		assert.JSONEq(t, `{"next": 81, "host": "DB.INTERNAL", "list": [{"port": 81}, {"port": 82}], "zone": "anywhere", "tier": {"plain": true}, "password": "`+password+`"}`,
			w.Field("Widget/user", ".spec"))

		w.Patch("Widget/db", `spec: {zone: west}`)
		w.AwaitField("Widget/user", ".spec.zone", "west")
		w.Patch("Widget/db", `spec: {tier: "not base64"}`)
		w.AwaitStalled("app", v1.ReasonInvalid, `"tier"`, "base64")

		computed := func(source, expression string) string {
			return fmt.Sprintf(`
- name: computed
  references: [{name: value, resource: %s, expression: %q}]
  spec: {object: {apiVersion: v1, kind: ConfigMap, metadata: {name: computed}, data: {key: "is !{value}"}}}`, source, expression)
		}
		w.Bundle("exposed", Outside("v1", "Secret", "credentials"), computed("credentials", `self.metadata.name + self["data"].password`))
		w.AwaitStalled("exposed", v1.ReasonSecretExposure, "allowSecret")

		long := fmt.Sprintf("%020000d", 0)
		w.Bundle("costly", ConfigMapOf("long", long), computed("long", `self.data.key.contains(self.data.key)`))
		w.AwaitStalled("costly", v1.ReasonLimitExceeded, "cost limit")
		assert.False(t, w.Exists("ConfigMap/computed"))
	})
}
