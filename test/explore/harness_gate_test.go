package explore

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/endpoints/request"
)

// actor is who sends a request.
type actor string

const (
	person  actor = "a person"
	sheaf   actor = "Sheaf"
	standIn actor = "Kubernetes"
)

// mostChanges ends a controller that writes without end. It would never be idle, so the clock could not move.
const mostChanges = 3000

var (
	errCrashed  = errors.New("the controller has crashed")
	requestInfo = request.RequestInfoFactory{APIPrefixes: sets.NewString("api", "apis"), GrouplessAPIPrefixes: sets.NewString("api")}
)

// gate is one actor's transport. The journal's lock guards its fields.
type gate struct {
	journal *journal
	actor   actor
	// writesLeft, if positive, counts the writes until a crash. The last of them reaches the server.
	writesLeft int
	crashed    bool
}

func (g *gate) RoundTrip(r *http.Request) (*http.Response, error) {
	info, err := requestInfo.NewRequestInfo(r)
	if err := errors.Join(err, r.Context().Err()); err != nil {
		return nil, err
	}
	switch {
	case g.hasCrashed():
		return nil, errCrashed
	case info.Verb == "watch":
		return g.journal.watch(r, info)
	case info.Resource == "events":
		return respond(http.StatusCreated, io.NopCloser(strings.NewReader(`{"apiVersion": "v1", "kind": "Event"}`))), nil
	}
	out, body, err := detach(r)
	if err != nil {
		return nil, err
	}
	if r.Method == http.MethodGet || r.URL.Query().Has("dryRun") || r.Method == http.MethodDelete && bytes.Contains(body, []byte(`"dryRun"`)) {
		a := send(out)
		return a.response, a.err
	}
	return g.write(out, info)
}

// write sends one write at a time, so that the journal has the server's order.
func (g *gate) write(r *http.Request, info *request.RequestInfo) (*http.Response, error) {
	g.journal.mu.Lock()
	defer g.journal.mu.Unlock()
	if g.crashed {
		return nil, errCrashed
	}
	a := send(r)
	if a.err != nil || a.response.StatusCode >= http.StatusMultipleChoices || info.Name == "" && info.Verb != "create" || strings.HasSuffix(info.Resource, "reviews") {
		return a.response, a.err
	}
	if err := g.journal.noteWrite(g.actor, info, a.body); err != nil {
		return nil, err
	}
	if g.writesLeft--; g.writesLeft == 0 || g.actor == sheaf && len(g.journal.changes) > mostChanges {
		g.crashed = true
		return nil, errCrashed
	}
	return a.response, nil
}

func (g *gate) hasCrashed() bool {
	g.journal.mu.Lock()
	defer g.journal.mu.Unlock()
	return g.crashed
}

// detach copies a request for use outside the bubble. The copy asks for JSON, which the journal can read.
func detach(r *http.Request) (_ *http.Request, body []byte, err error) {
	if r.Body != nil {
		if body, err = io.ReadAll(r.Body); err != nil {
			return nil, nil, err
		}
	}
	out, err := http.NewRequestWithContext(context.Background(), r.Method, r.URL.String(), bytes.NewReader(body))
	if err == nil {
		out.Header = r.Header.Clone()
		out.Header.Set("Accept", strings.ReplaceAll(r.Header.Get("Accept"), runtime.ContentTypeProtobuf, runtime.ContentTypeJSON))
	}
	return out, body, err
}

func respond(code int, body io.ReadCloser) *http.Response {
	return &http.Response{StatusCode: code, Header: http.Header{"Content-Type": {runtime.ContentTypeJSON}}, Body: body}
}
