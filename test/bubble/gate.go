package bubble

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/endpoints/request"
	clientscheme "k8s.io/client-go/kubernetes/scheme"

	"sheaf.dev/sheaf/internal/testcluster"
)

var (
	errCrashed  = errors.New("the controller has crashed")
	requestInfo = request.RequestInfoFactory{APIPrefixes: sets.NewString("api", "apis"), GrouplessAPIPrefixes: sets.NewString("api")}
)

// gate is one client's way to the server.
type gate struct {
	cluster   *Cluster
	user      string
	transport http.RoundTripper
	// mostChanges, if positive, is the length of the journal at which a write is the client's last.
	mostChanges int

	// The journal's lock guards these. writesLeft, if positive, counts the writes until a crash.
	writesLeft int
	crashed    bool
}

func (g *gate) RoundTrip(r *http.Request) (*http.Response, error) {
	g.cluster.mu.Lock()
	intercept := g.cluster.interceptors[g.user]
	g.cluster.mu.Unlock()
	if intercept == nil {
		return g.pass(r)
	}
	return intercept(r, func() (*http.Response, error) { return g.pass(r) })
}

// pass answers a request, and records it.
func (g *gate) pass(r *http.Request) (*http.Response, error) {
	info, err := requestInfo.NewRequestInfo(r)
	if err := cmp.Or(err, r.Context().Err()); err != nil {
		return nil, err
	}
	response, err := g.answer(r, info)
	if err != nil {
		return nil, err
	}
	response.Request = r
	g.cluster.mu.Lock()
	defer g.cluster.mu.Unlock()
	g.cluster.requests[g.user] = append(g.cluster.requests[g.user], testcluster.Request{
		Verb: info.Verb, Group: info.APIGroup, Resource: info.Resource, Subresource: info.Subresource,
		Namespace: info.Namespace, Name: info.Name, URI: r.URL.RequestURI(), Code: response.StatusCode,
	})
	return response, nil
}

func (g *gate) answer(r *http.Request, info *request.RequestInfo) (_ *http.Response, err error) {
	var body []byte
	if r.Body != nil {
		if body, err = io.ReadAll(r.Body); err != nil {
			return nil, err
		}
	}
	dryRun := r.URL.Query().Has("dryRun") || r.Method == http.MethodDelete && bytes.Contains(body, []byte(`"dryRun"`))
	switch {
	case g.hasCrashed():
		return nil, errCrashed
	case info.Verb == "watch":
		return g.cluster.watch(r, info)
	case info.Resource == "events" && server.DropEvents:
		return Respond(http.StatusCreated, []byte(`{"apiVersion": "v1", "kind": "Event"}`)), nil
	case info.Resource == "events" && info.Verb == "create":
		return g.createEvent(r, body)
	case r.Method == http.MethodGet, dryRun, info.Resource == "events", strings.HasSuffix(info.Resource, "reviews"):
		response, _, err := g.send(r.Method, r.URL.RequestURI(), r.Header, body)
		return response, err
	}
	return g.write(r, info, body)
}

// createEvent lets the server choose the name. A recorder makes it from the time, which here does not differ between two events.
func (g *gate) createEvent(r *http.Request, body []byte) (*http.Response, error) {
	var event corev1.Event
	if err := runtime.DecodeInto(clientscheme.Codecs.UniversalDeserializer(), body, &event); err != nil {
		return nil, err
	}
	event.GenerateName, event.Name = event.Name, ""
	response, _, err := g.send(r.Method, r.URL.RequestURI(), http.Header{"Content-Type": {runtime.ContentTypeJSON}}, g.cluster.inline(event))
	return response, err
}

// write sends one write at a time, so that the journal has the server's order.
func (g *gate) write(r *http.Request, info *request.RequestInfo, body []byte) (*http.Response, error) {
	c := g.cluster
	c.mu.Lock()
	defer c.mu.Unlock()
	if g.crashed {
		return nil, errCrashed
	}
	// The journal needs the whole object, as JSON.
	header := r.Header.Clone()
	header.Set("Accept", runtime.ContentTypeJSON)
	response, answer, err := g.send(r.Method, r.URL.RequestURI(), header, body)
	if err != nil || response.StatusCode >= http.StatusMultipleChoices {
		return response, err
	}
	obj := &Object{}
	if err := json.Unmarshal(answer, obj); err != nil && info.Verb != "deletecollection" {
		return nil, err
	}
	if err := c.noteWrite(g.user, info, obj, answer); err != nil {
		return nil, err
	}
	if g.writesLeft--; g.writesLeft == 0 || g.mostChanges > 0 && len(c.changes) > g.mostChanges {
		g.crashed = true
		return nil, errCrashed
	}
	if strings.Contains(r.Header.Get("Accept"), "as=PartialObjectMetadata") && obj.GetKind() != "Status" {
		answer, err = json.Marshal(map[string]any{"apiVersion": "meta.k8s.io/v1", "kind": "PartialObjectMetadata", "metadata": obj.Object["metadata"]})
		response = Respond(response.StatusCode, answer)
	}
	return response, err
}

// send asks the server, and returns the body of the response too.
func (g *gate) send(method, uri string, header http.Header, body []byte) (response *http.Response, answer []byte, err error) {
	r, err := http.NewRequestWithContext(context.Background(), method, server.Config.Host+uri, bytes.NewReader(body))
	if err != nil {
		return nil, nil, err
	}
	r.Header = header.Clone()
	outside(func() {
		if response, err = g.transport.RoundTrip(r); err == nil { //nolint:bodyclose // It is closed, and then replaced by a copy.
			answer, err = io.ReadAll(response.Body)
			response.Body.Close()
			response.Body = io.NopCloser(bytes.NewReader(answer))
		}
	})
	return response, answer, err
}

func (g *gate) hasCrashed() bool {
	g.cluster.mu.Lock()
	defer g.cluster.mu.Unlock()
	return g.crashed
}

// Respond returns a response with a body of JSON.
func Respond(code int, body []byte) *http.Response {
	return &http.Response{StatusCode: code, Header: http.Header{"Content-Type": {runtime.ContentTypeJSON}}, Body: io.NopCloser(bytes.NewReader(body))}
}
