package soak

import (
	"bytes"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// One request in so many meets a fault.
const writesPerFault, readsPerFault = 6, 25

type mishap string

const (
	dropped   mishap = "dropped"
	throttled mishap = "answered 429"
	failed    mishap = "answered 500"
)

// fate is what becomes of one request. The zero fate passes it on.
type fate struct {
	mishap mishap
	// late says that the server has done the write first.
	late bool
	kill func()
}

// proxy stands on loopback between the controller and the server.
type proxy struct {
	server     *httptest.Server
	kubeconfig string
	forward    http.Handler
	tally      *tally

	// mu guards the rest against requests that are served side by side.
	mu               sync.Mutex
	rand             *rand.Rand
	starting, unkind bool
	// The write that brings writesLeft to zero meets doom.
	writesLeft int
	doom       fate
}

func startProxy(c *cluster, r *rand.Rand, counts *tally) *proxy {
	transport, err := rest.TransportFor(c.Config)
	require.NoError(c.t, err)
	target, err := url.Parse(c.Config.Host)
	require.NoError(c.t, err)

	quiet := log.New(io.Discard, "", 0)
	p := &proxy{rand: r, tally: counts, kubeconfig: filepath.Join(c.t.TempDir(), "kubeconfig")}
	p.forward = &httputil.ReverseProxy{
		Transport: transport,
		ErrorLog:  quiet,
		Rewrite:   func(r *httputil.ProxyRequest) { r.SetURL(target) },
		ModifyResponse: func(resp *http.Response) error {
			if resp.Request.URL.Query().Has("watch") {
				resp.Body = watchEvents{resp.Body, counts}
			}
			return nil
		},
	}
	p.server = httptest.NewUnstartedServer(p)
	p.server.EnableHTTP2, p.server.Config.ErrorLog = true, quiet
	p.server.StartTLS()
	c.t.Cleanup(p.server.Close)

	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: p.server.Certificate().Raw})
	require.NoError(c.t, clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"proxy": {Server: p.server.URL, CertificateAuthorityData: authority}},
		Contexts:       map[string]*clientcmdapi.Context{"proxy": {Cluster: "proxy"}},
		CurrentContext: "proxy",
	}, p.kubeconfig))
	return p
}

func (p *proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	f := p.fateOf(r)
	if f.mishap == "" {
		p.forward.ServeHTTP(w, r)
		return
	}
	if f.late {
		p.forward.ServeHTTP(httptest.NewRecorder(), r)
		p.tally.add("writes done, then " + string(f.mishap))
	} else {
		p.tally.add("requests " + string(f.mishap))
	}
	if f.kill != nil {
		f.kill()
	}
	switch f.mishap {
	case dropped:
		panic(http.ErrAbortHandler)
	case throttled:
		w.Header().Set("Retry-After", "0") // The client then repeats the request by itself.
		http.Error(w, "injected fault", http.StatusTooManyRequests)
	case failed:
		http.Error(w, "injected fault", http.StatusInternalServerError)
	}
}

func (p *proxy) fateOf(r *http.Request) fate {
	p.mu.Lock()
	defer p.mu.Unlock()
	resource := path.Base(r.URL.Path)
	if p.starting && resource == "bundles" {
		p.starting, p.unkind = false, true
	}
	write, odds := r.Method != http.MethodGet, readsPerFault
	if write && resource != "events" {
		if odds, p.writesLeft = writesPerFault, p.writesLeft-1; p.writesLeft == 0 {
			return p.doom
		}
	}
	if !p.unkind || p.rand.IntN(odds) > 0 {
		return fate{}
	}
	return fate{mishap: pick(p.rand, []mishap{dropped, throttled, failed}), late: write && p.rand.IntN(2) == 0}
}

// expectController holds the faults back until a new controller asks for
// Bundles, since it rightly exits if its start fails. working tells when it has.
func (p *proxy) expectController() (working func() error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.starting, p.unkind = true, false
	return func() error {
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.starting {
			return errors.New("it has not")
		}
		return nil
	}
}

// killAt calls kill at the nth write from now: once the server has done it if late, or else in its place.
func (p *proxy) killAt(n int, late bool, kill func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.writesLeft, p.doom = n, fate{dropped, late, kill}
}

func (p *proxy) calm() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.unkind = false
}

// watchEvents counts the watches that the server ends as expired.
type watchEvents struct {
	io.ReadCloser
	tally *tally
}

func (w watchEvents) Read(b []byte) (int, error) {
	n, err := w.ReadCloser.Read(b)
	if bytes.Contains(b[:n], []byte("too old")) {
		w.tally.add("watches expired")
	}
	return n, err
}

// tally counts what a run has done, from any goroutine.
type tally struct {
	mu     sync.Mutex
	counts map[string]int
}

func (t *tally) add(what string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.counts[what]++
}

func (t *tally) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	var out strings.Builder
	for _, what := range slices.Sorted(maps.Keys(t.counts)) {
		fmt.Fprintf(&out, "\n%6d %s", t.counts[what], what)
	}
	return out.String()
}
