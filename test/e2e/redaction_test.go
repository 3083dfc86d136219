package e2e

import (
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// assertNowhere looks for the password in the metrics too.
func (c *controller) assertNowhere(bundles ...string) {
	c.w.t.Helper()
	for _, bundle := range bundles {
		c.assertSecretKept(bundle)
	}
	page := c.fetch(c.w.t, c.metricsAddress, "/metrics")
	assert.NotContains(c.w.t, page, password)
	assert.NotContains(c.w.t, page, encodedPassword)
}

func TestASecretValueShowsNowhereThoughTheServerOrAnOperatorQuotesIt(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.define("Widget", withStatus)
	c := w.start()
	w.apply(`{apiVersion: v1, kind: Secret, metadata: {name: source}, stringData: {password: ` + password + `}}`)
	user := func(object string) string {
		return outside("v1", "Secret", "source") + `
- name: user
  references:
  - {name: plain, resource: source, path: data.password, modifier: base64decode, allowSecret: true}
  - {name: encoded, resource: source, path: data.password, allowSecret: true}
  spec: {object: ` + object + `}`
	}

	w.bundle("rejected", user(`{apiVersion: v1, kind: Service, metadata: {name: user}, spec: {type: "!{plain}", sessionAffinity: "!{encoded}"}}`))
	w.awaitStalled("rejected", v1.ReasonInvalid, "spec.type", "spec.sessionAffinity", "[redacted]")

	w.bundle("mistyped", user(`{apiVersion: v1, kind: ConfigMap, metadata: {name: user}, data: {key: ["!{plain}", "!{encoded}"]}}`))
	w.awaitStalled("mistyped", v1.ReasonInvalid, "data.key")

	w.bundle("quoted", user(`{apiVersion: $GROUP/v1, kind: Widget, metadata: {name: user}, spec: {password: "!{plain}"}}`))
	w.awaitObject("Widget/user")
	w.report("Widget/user", `{conditions: [{type: Stalled, status: "True", message: "cannot log in with `+password+`"}]}`)
	w.awaitStalled("quoted", v1.ReasonFailed, "cannot log in with [redacted]")

	w.bundle("computed", outside("v1", "Secret", "source"), `
- name: user
  references: [{name: time, resource: source, expression: "timestamp(self.data.password)"}]
  spec: {object: {apiVersion: v1, kind: Secret, metadata: {name: user}, stringData: {time: "!{time}"}}}`)
	w.awaitStalled("computed", v1.ReasonInvalid, "withheld")

	c.assertNowhere("rejected", "mistyped", "quoted", "computed")
}

func TestASecretValueShowsNowhereWhenItsReleaseOrDeletionIsRefused(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	var refusing atomic.Bool
	w.webhook(func(r *admissionRequest) admissionResponse {
		if !refusing.Load() {
			return allow()
		}
		return refuse(http.StatusForbidden, metav1.StatusReasonForbidden, fmt.Sprint("no ", r.Operation, " of ", password, " or ", encodedPassword))
	})
	c := w.start()
	secret := func(name string) string {
		return resource("secret", `{apiVersion: v1, kind: Secret, metadata: {name: `+name+`}, data: {password: `+encodedPassword+`}}`)
	}
	for _, name := range []string{"retained", "pruned"} {
		w.bundle(name, secret(name))
		w.awaitReady(name)
	}

	refusing.Store(true)
	w.bundle("retained", having(secret("retained"), retain))
	w.dropResources("pruned")
	w.awaitUnready("retained", v1.ReasonForbidden, "no UPDATE")
	w.awaitUnready("pruned", v1.ReasonPruning, "no DELETE")
	c.assertNowhere("retained", "pruned")
}
