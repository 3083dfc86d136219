package integration

import (
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	. "sheaf.dev/sheaf/test/kit"
)

func TestASecretValueShowsNowhereThoughTheServerOrAnOperatorQuotesIt(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := newWorld(t)
		w.Define("Widget", WithStatus)
		w.start()
		w.Apply(`{apiVersion: v1, kind: Secret, metadata: {name: source}, stringData: {password: ` + password + `}}`)
		user := func(object string) string {
			return Outside("v1", "Secret", "source") + `
- name: user
  references:
  - {name: plain, resource: source, path: data.password, modifier: base64decode, allowSecret: true}
  - {name: encoded, resource: source, path: data.password, allowSecret: true}
  spec: {object: ` + object + `}`
		}

		w.Bundle("rejected", user(`{apiVersion: v1, kind: Service, metadata: {name: user}, spec: {type: "!{plain}", sessionAffinity: "!{encoded}"}}`))
		w.AwaitStalled("rejected", v1.ReasonInvalid, "spec.type", "spec.sessionAffinity", "[redacted]")

		w.Bundle("mistyped", user(`{apiVersion: v1, kind: ConfigMap, metadata: {name: user}, data: {key: ["!{plain}", "!{encoded}"]}}`))
		w.AwaitStalled("mistyped", v1.ReasonInvalid, "data.key")

		w.Bundle("quoted", user(`{apiVersion: $GROUP/v1, kind: Widget, metadata: {name: user}, spec: {password: "!{plain}"}}`))
		w.AwaitObject("Widget/user")
		w.Report("Widget/user", `{conditions: [{type: Stalled, status: "True", message: "cannot log in with `+password+`"}]}`)
		w.AwaitStalled("quoted", v1.ReasonFailed, "cannot log in with [redacted]")

		w.Bundle("computed", Outside("v1", "Secret", "source"), `
- name: user
  references: [{name: time, resource: source, expression: "timestamp(self.data.password)"}]
  spec: {object: {apiVersion: v1, kind: Secret, metadata: {name: user}, stringData: {time: "!{time}"}}}`)
		w.AwaitStalled("computed", v1.ReasonInvalid, "withheld")

		w.assertSecretKept("rejected", "mistyped", "quoted", "computed")
	})
}

func TestASecretValueShowsNowhereWhenItsReleaseOrDeletionIsRefused(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := newWorld(t)
		var refusing atomic.Bool
		w.Webhook(func(r *AdmissionRequest) AdmissionResponse {
			if !refusing.Load() {
				return Allow()
			}
			return Refuse(http.StatusForbidden, metav1.StatusReasonForbidden, fmt.Sprint("no ", r.Operation, " of ", password, " or ", encodedPassword))
		})
		w.start()
		secret := func(name string) string {
			return Resource("secret", `{apiVersion: v1, kind: Secret, metadata: {name: `+name+`}, data: {password: `+encodedPassword+`}}`)
		}
		for _, name := range []string{"retained", "pruned"} {
			w.Bundle(name, secret(name))
			w.AwaitReady(name)
		}

		refusing.Store(true)
		w.Bundle("retained", Having(secret("retained"), Retain))
		w.DropResources("pruned")
		w.AwaitUnready("retained", v1.ReasonForbidden, "no UPDATE")
		w.AwaitUnready("pruned", v1.ReasonPruning, "no DELETE")
		w.assertSecretKept("retained", "pruned")
	})
}
