package integration

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	"sheaf.dev/sheaf/test/bubble"
	. "sheaf.dev/sheaf/test/kit"
)

func TestAnExpiredPageOfCRDsLosesNoKind(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := newWorld(t)
		for i := range 25 {
			w.Apply(Inline(w.NewCRD(fmt.Sprint("A", i), NotOptedIn)))
		}
		w.Define("Widget")
		var refused atomic.Bool
		w.rewrite(func(r *http.Request, _ *http.Response) *http.Response {
			if r.URL.Query().Get("continue") == "" || !refused.CompareAndSwap(false, true) {
				return nil
			}
			return bubble.Respond(http.StatusGone, []byte(`{"apiVersion":"v1","kind":"Status","status":"Failure","reason":"Expired","code":410}`))
		})
		w.start()
		w.Bundle("app", Widget("last"))
		w.AwaitReady("app")
		assert.True(t, refused.Load())
	})
}

func TestAnObjectIsNotForgottenWhileDiscoveryOmitsItsGroup(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := newWorld(t)
		first := w.start()
		w.Bundle("app", Resource("policy", `{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: policy}, spec: {podSelector: {}}}`))
		w.AwaitReady("app")
		first.Stop()

		w.DropResources("app")
		w.rewrite(func(r *http.Request, response *http.Response) *http.Response {
			if r.URL.Path == "/apis" {
				body, _ := io.ReadAll(response.Body) // A short body fails the test later.
				response.Body = io.NopCloser(bytes.NewReader(bytes.ReplaceAll(body, []byte("networking.k8s.io"), []byte("omitted.example.com"))))
			}
			return nil
		})
		second := w.start()
		w.AwaitPruning("app", "policy", v1.ReasonKindNotFound, "may still exist")
		second.Stop()

		cluster.Intercept(w.ControllerUser, nil)
		w.start()
		w.AwaitGone("NetworkPolicy/policy")
	})
}

func TestAnObjectOfATerminatingCRDHoldsBackItsDependencies(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		definition := w.Define("Widget")
		w.Bundle("app", ConfigMap("operator"), Widget("db", "operator"))
		w.AwaitReady("app")
		release := w.Hold("Widget/db")
		w.Remove(definition)
		w.AwaitState("app", "db", v1.StateBlocked, v1.ReasonKindNotFound, "being deleted")

		w.Remove("Bundle/app")
		w.AwaitState("app", "db", v1.StateBlocked, v1.ReasonKindNotFound, "may still exist")
		assert.Empty(t, w.Deletions())
		release()
		w.AwaitGone("Bundle/app")
	})
}
