package codec

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

const (
	object  = `{"apiVersion": "sheaf.dev/v1", "kind": "Bundle", "metadata": {"name": "a"}, "spec": {"maxPrune": 3, "large": 9007199254740993, "part": 0.5}}`
	expired = `{"apiVersion": "v1", "kind": "Status", "status": "Failure", "reason": "Expired", "code": 410, "message": "too old"}`
	stream  = `{"type": "ADDED", "object": ` + object + `}{"object": ` + expired + `, "type": "ERROR"}`
)

func serve(t *testing.T, code int, body string) *rest.Config {
	t.Helper()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", runtime.ContentTypeJSON)
		w.WriteHeader(code)
		_, _ = fmt.Fprint(w, body)
	}))
	t.Cleanup(server.Close)
	return &rest.Config{Host: server.URL, QPS: -1}
}

func drain(w watch.Interface, err error) (events []watch.Event, _ error) {
	if err != nil {
		return nil, err
	}
	for e := range w.ResultChan() {
		events = append(events, e)
	}
	return events, nil
}

func TestEachResponseReadsAsWithTheUsualClient(t *testing.T) {
	type call func(dynamic.ResourceInterface) (any, error)
	get := func(c dynamic.ResourceInterface) (any, error) { return c.Get(t.Context(), "a", metav1.GetOptions{}) }
	list := func(c dynamic.ResourceInterface) (any, error) { return c.List(t.Context(), metav1.ListOptions{}) }
	events := func(c dynamic.ResourceInterface) (any, error) {
		return drain(c.Watch(t.Context(), metav1.ListOptions{}))
	}
	for _, c := range []struct {
		call call
		code int
		body string
	}{
		{get, 200, object},
		{get, 200, `{"apiVersion": "example.com/v1", "kind": "Status", "status": "fine"}`},
		{get, 200, expired},
		{get, 410, expired},
		{get, 200, `{"metadata": {}}`},
		{get, 200, object[:40]},
		{get, 200, `null`},
		{get, 500, `no JSON`},
		{list, 200, `{"apiVersion": "sheaf.dev/v1", "kind": "BundleList", "items": [` + object + `]}`},
		{events, 200, stream},
		{events, 410, expired},
	} {
		cfg, resource := serve(t, c.code, c.body), schema.GroupVersionResource{Version: "v1", Resource: "things"}
		client, err := NewDynamic(cfg)
		require.NoError(t, err)
		want, wantErr := c.call(dynamic.NewForConfigOrDie(cfg).Resource(resource))
		got, err := c.call(client.Resource(resource))
		assert.Equal(t, want, got, c.body)
		assert.Equal(t, wantErr, err, c.body)
	}
}

func TestATypedWatchDeliversObjectsAndErrors(t *testing.T) {
	client, err := NewREST(serve(t, 200, stream), http.DefaultClient, func() runtime.Object { return &v1.Bundle{} })
	require.NoError(t, err)
	events, err := drain(client.Get().AbsPath("/bundles").Watch(t.Context()))
	require.NoError(t, err)
	require.Len(t, events, 2)
	assert.EqualValues(t, 3, *events[0].Object.(*v1.Bundle).Spec.MaxPrune)
	assert.True(t, apierrors.IsResourceExpired(apierrors.FromObject(events[1].Object)))
}
