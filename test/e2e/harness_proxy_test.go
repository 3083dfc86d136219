package e2e

import (
	"bufio"
	"bytes"
	"context"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path"
	"path/filepath"
	"sync"
	"sync/atomic"

	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	. "sheaf.dev/sheaf/test/kit"
)

// proxy stands between the world's controllers and the server, and makes the network unkind.
type proxy struct {
	w *world
	// stalls holds a channel for each verb and resource that must wait until it is closed.
	stalls sync.Map
	// rewrite, if set, may change the response to any request but a watch.
	rewrite atomic.Pointer[func(*http.Response)]
	// waiting counts the requests that are held back.
	waiting atomic.Int32
}

type stall struct{ verb, resource string }

// proxy routes the controllers that start from now on through a proxy on loopback.
func (w *world) proxy() *proxy {
	w.T.Helper()
	cfg, err := clientcmd.BuildConfigFromFlags("", w.ControllerKubeconfig)
	require.NoError(w.T, err)
	transport, err := rest.TransportFor(cfg)
	require.NoError(w.T, err)
	target, err := url.Parse(cfg.Host)
	require.NoError(w.T, err)

	p := &proxy{w: w}
	server := httptest.NewUnstartedServer(&httputil.ReverseProxy{
		Transport: transport,
		ErrorLog:  log.New(io.Discard, "", 0),
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(target)
			if isWatch(r.In) {
				r.Out.Header.Set("Accept", "application/json") // One event a line.
				r.Out.Header.Del("Accept-Encoding")
			} else if r.In.Method == http.MethodGet {
				r.Out.Header.Del("Accept-Encoding")
				p.pass(r.In.Context(), stall{"list", path.Base(r.In.URL.Path)})
			}
		},
		ModifyResponse: func(resp *http.Response) error {
			if isWatch(resp.Request) && resp.StatusCode == http.StatusOK {
				events := resp.Body
				var out *io.PipeWriter
				resp.Body, out = io.Pipe()
				go p.relay(resp.Request, events, out)
			} else if rewrite := p.rewrite.Load(); rewrite != nil { //nolint:bodyclose // The proxy closes it.
				(*rewrite)(resp)
			}
			return nil
		},
	})
	// With HTTP/2, as with the server, one connection carries all requests.
	server.EnableHTTP2 = true
	server.StartTLS()
	w.T.Cleanup(server.Close)

	w.ControllerKubeconfig = filepath.Join(w.T.TempDir(), "kubeconfig")
	require.NoError(w.T, clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"proxy": {Server: server.URL, CertificateAuthorityData: AuthorityOf(server)}},
		Contexts:       map[string]*clientcmdapi.Context{"proxy": {Cluster: "proxy", AuthInfo: "proxy", Namespace: w.NS}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"proxy": {}},
		CurrentContext: "proxy",
	}, w.ControllerKubeconfig))
	return p
}

// answer replaces a response.
func answer(resp *http.Response, code int, body []byte) {
	_ = resp.Body.Close()
	resp.StatusCode, resp.Body, resp.ContentLength = code, io.NopCloser(bytes.NewReader(body)), -1
	resp.Header.Del("Content-Length")
	resp.Header.Del("Content-Encoding")
}

func isWatch(r *http.Request) bool { return r.URL.Query().Has("watch") }

func (p *proxy) relay(r *http.Request, events io.ReadCloser, out *io.PipeWriter) {
	defer events.Close()
	defer out.Close()
	resource := path.Base(r.URL.Path)
	for lines := bufio.NewReader(events); ; {
		event, err := lines.ReadBytes('\n')
		if err != nil {
			return
		}
		p.pass(r.Context(), stall{"watch", resource})
		if _, err := out.Write(event); err != nil {
			return
		}
	}
}

func (p *proxy) pass(ctx context.Context, s stall) {
	if released, ok := p.stalls.Load(s); ok {
		p.waiting.Add(1)
		defer p.waiting.Add(-1)
		select {
		case <-released.(chan struct{}):
		case <-ctx.Done():
		}
	}
}

// stall holds back the answers to "list", or the events of "watch", for a resource.
func (p *proxy) stall(verb, resource string) (release func()) {
	released := make(chan struct{})
	p.stalls.Store(stall{verb, resource}, released)
	return func() { close(released) }
}
