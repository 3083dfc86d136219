package server

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
)

func TestAWriteIsNotSentAfterAPauseWhileItConnects(t *testing.T) {
	for pause, sent := range map[time.Duration]bool{0: true, 2 * certainFor: false} {
		var received atomic.Bool
		server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			_, err := io.ReadAll(r.Body)
			received.Store(err == nil)
		}))
		held := &lease{abort: func(error) {}, renewed: time.Now()}
		cfg := &rest.Config{Host: server.URL, Dial: func(ctx context.Context, network, address string) (net.Conn, error) {
			held.mu.Lock()
			defer held.mu.Unlock()
			held.renewed = time.Now().Add(-pause)
			return new(net.Dialer).DialContext(ctx, network, address)
		}}
		things := dynamic.NewForConfigOrDie(held.guard(cfg)).Resource(schema.GroupVersionResource{Version: "v1", Resource: "things"})
		_, err := things.Create(t.Context(), &unstructured.Unstructured{Object: map[string]any{"kind": "Thing"}}, metav1.CreateOptions{})
		server.Close()
		require.Equal(t, sent, received.Load(), "after a pause of %s: %v", pause, err)
		if !sent {
			assert.ErrorContains(t, err, errLeaseUncertain.Error())
		}
	}
}
