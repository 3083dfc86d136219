package e2e

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

func TestAnExpiredPageOfCRDsLosesNoKind(t *testing.T) {
	t.Parallel()
	w := newWorldOn(t, privateCluster(t))
	for i := range 25 {
		w.apply(inline(w.newCRD(fmt.Sprint("A", i), notOptedIn)))
	}
	w.define("Widget")
	p := w.proxy()
	var refused atomic.Bool
	p.rewrite.Store(new(func(resp *http.Response) {
		if resp.Request.URL.Query().Get("continue") != "" && refused.CompareAndSwap(false, true) {
			answer(resp, http.StatusGone, []byte(`{"apiVersion":"v1","kind":"Status","status":"Failure","reason":"Expired","code":410}`))
			resp.Header.Set("Content-Type", "application/json")
		}
	}))
	w.start()
	w.bundle("app", widget("last"))
	w.awaitReady("app")
	assert.True(t, refused.Load())
}

func TestAnObjectIsNotForgottenWhileDiscoveryOmitsItsGroup(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	p := w.proxy()
	first := w.start()
	w.bundle("app", resource("policy", `{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: policy}, spec: {podSelector: {}}}`))
	w.awaitReady("app")
	first.stop()

	w.dropResources("app")
	p.rewrite.Store(new(func(resp *http.Response) {
		if resp.Request.URL.Path == "/apis" {
			body, _ := io.ReadAll(resp.Body) // A short body fails the test later.
			answer(resp, http.StatusOK, bytes.ReplaceAll(body, []byte("networking.k8s.io"), []byte("omitted.example.com")))
		}
	}))
	second := w.start()
	w.awaitPruning("app", "policy", v1.ReasonKindNotFound, "may still exist")
	second.stop()

	p.rewrite.Store(nil)
	w.start()
	w.awaitGone("NetworkPolicy/policy")
}

func TestAnObjectOfATerminatingCRDHoldsBackItsDependencies(t *testing.T) {
	t.Parallel()
	w := running(t)
	definition := w.define("Widget")
	w.bundle("app", configMap("operator"), widget("db", "operator"))
	w.awaitReady("app")
	release := w.hold("Widget/db")
	w.remove(definition)
	w.awaitState("app", "db", v1.StateBlocked, v1.ReasonKindNotFound, "being deleted")

	w.remove("Bundle/app")
	w.awaitState("app", "db", v1.StateBlocked, v1.ReasonKindNotFound, "may still exist")
	assert.Empty(t, w.deletions())
	release()
	w.awaitGone("Bundle/app")
}
