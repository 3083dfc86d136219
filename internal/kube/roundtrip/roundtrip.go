// Package roundtrip puts code between Sheaf's clients and the API server.
package roundtrip

import (
	"context"
	"net/http"
	"strings"

	"k8s.io/client-go/rest"
)

// Func handles one attempt at a request. It sends the request through next, or closes its body.
type Func func(req *http.Request, next http.RoundTripper) (*http.Response, error)

type transport struct {
	handle Func
	next   http.RoundTripper
}

func (t transport) RoundTrip(req *http.Request) (*http.Response, error) { return t.handle(req, t.next) }

// WrappedRoundTripper lets client-go reach the connections.
func (t transport) WrappedRoundTripper() http.RoundTripper { return t.next }

// Wrap returns a copy of cfg whose clients send each request through handle.
func Wrap(cfg *rest.Config, handle Func) *rest.Config {
	cfg = rest.CopyConfig(cfg)
	cfg.Wrap(func(next http.RoundTripper) http.RoundTripper { return transport{handle, next} })
	return cfg
}

// GuardWrites returns a copy of cfg whose clients ask permit before each attempt at a write.
// They never repeat a delete by themselves, since the decision to delete may no longer hold by then.
func GuardWrites(cfg *rest.Config, permit func(context.Context) error) *rest.Config {
	return Wrap(cfg, func(req *http.Request, next http.RoundTripper) (*http.Response, error) {
		if req.Method == http.MethodGet || req.Method == http.MethodPost && strings.HasSuffix(req.URL.Path, "/selfsubjectaccessreviews") {
			return next.RoundTrip(req)
		}
		if err := permit(req.Context()); err != nil {
			if req.Body != nil {
				req.Body.Close()
			}
			return nil, err
		}
		resp, err := next.RoundTrip(req)
		if err == nil && req.Method == http.MethodDelete {
			resp.Header.Del("Retry-After")
		}
		return resp, err
	})
}
