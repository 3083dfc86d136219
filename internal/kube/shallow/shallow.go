// Package shallow cuts off what is nested too deeply in the API server's JSON responses.
//
// The server stores an object that is nested almost as deeply as Go's decoder allows. Inside a
// list or a watch event it is over that limit, and then no object of the response can be decoded.
package shallow

import (
	"io"
	"net/http"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"

	"sheaf.dev/sheaf/internal/kube/roundtrip"
)

const (
	// depth is the level of a response at which a list or map is emptied.
	depth = 1000
	// Intact is the deepest nesting of an object that has certainly not been cut.
	Intact = depth - 10
	// isCut is a header that marks a response, since a configuration may pass through Config twice.
	isCut = "Sheaf-Is-Cut"
)

// Config returns a copy of cfg whose clients cut their responses.
func Config(cfg *rest.Config) *rest.Config {
	return roundtrip.Wrap(cfg, func(req *http.Request, next http.RoundTripper) (*http.Response, error) {
		resp, err := next.RoundTrip(req)
		if err == nil && strings.HasPrefix(resp.Header.Get("Content-Type"), runtime.ContentTypeJSON) && resp.Header.Get(isCut) == "" {
			resp.Header.Set(isCut, "true")
			resp.Body = &cutter{ReadCloser: resp.Body}
		}
		return resp, err
	})
}

// cutter rewrites JSON in place. It keeps the length, so it needs no buffer and never delays a watch event.
type cutter struct {
	io.ReadCloser
	level             int
	inString, escaped bool
}

func (c *cutter) Read(p []byte) (int, error) {
	n, err := c.ReadCloser.Read(p)
	for i, b := range p[:n] {
		before := c.level
		switch {
		case c.escaped:
			c.escaped = false
		case c.inString:
			c.escaped, c.inString = b == '\\', b != '"'
		case b == '"':
			c.inString = true
		case b == '[', b == '{':
			c.level++
		case b == ']', b == '}':
			c.level--
		}
		if min(before, c.level) >= depth {
			p[i] = ' '
		}
	}
	return n, err
}
