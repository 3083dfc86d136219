package soak

import (
	"bytes"
	"encoding/pem"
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
	"sync/atomic"
	"testing"
	"time"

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
	// kills says that the replica which sent it is killed, and freezes that it is paused.
	kills, freezes bool
}

// proxy stands on loopback between the controller and the server.
type proxy struct {
	servers []*httptest.Server
	forward http.Handler
	tally   *tally

	// mu guards the rest against requests that are served side by side.
	mu     sync.Mutex
	rand   *rand.Rand
	unkind bool
	// The write that brings writesLeft to zero meets doom.
	writesLeft int
	doom       fate
	// blinded holds, by resource, the time before which a watch must have started to lose its events.
	blinded map[string]time.Time
}

// route is one replica's way through the proxy.
type route struct {
	*proxy
	kubeconfig string
	replica    *replica
	// starting holds the faults back until the replica has registered its webhook, since it rightly exits if its start fails.
	starting atomic.Bool
}

var quiet = log.New(io.Discard, "", 0)

func startProxy(c *cluster, r *rand.Rand, counts *tally) *proxy {
	transport, err := rest.TransportFor(c.installChart())
	require.NoError(c.t, err)
	target, err := url.Parse(c.Config.Host)
	require.NoError(c.t, err)

	p := &proxy{rand: r, tally: counts, blinded: map[string]time.Time{}}
	p.forward = &httputil.ReverseProxy{
		Transport: transport,
		ErrorLog:  quiet,
		Rewrite:   func(r *httputil.ProxyRequest) { r.SetURL(target) },
		ModifyResponse: func(resp *http.Response) error {
			if resp.Request.URL.Query().Has("watch") {
				resp.Body = &watchEvents{resp.Body, p, path.Base(resp.Request.URL.Path), time.Now()}
			}
			return nil
		},
	}
	return p
}

func (p *proxy) route(t *testing.T, sender *replica) *route {
	r := &route{proxy: p, kubeconfig: filepath.Join(t.TempDir(), "kubeconfig"), replica: sender}
	server := httptest.NewUnstartedServer(r)
	server.EnableHTTP2, server.Config.ErrorLog = true, quiet
	server.StartTLS()
	t.Cleanup(server.Close)
	p.servers = append(p.servers, server)

	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	require.NoError(t, clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"proxy": {Server: server.URL, CertificateAuthorityData: authority}},
		Contexts:       map[string]*clientcmdapi.Context{"proxy": {Cluster: "proxy", Namespace: leases.namespace}},
		CurrentContext: "proxy",
	}, r.kubeconfig))
	return r
}

func (p *route) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var f fate
	if !p.starting.Load() {
		f = p.fateOf(r)
	}
	if f.freezes {
		p.replica.freeze()
	}
	if f.mishap == "" {
		p.forward.ServeHTTP(w, r)
		if r.Method != http.MethodGet && strings.Contains(r.URL.Path, "/validatingwebhookconfigurations") {
			p.starting.Store(false)
		}
		return
	}
	if f.late {
		p.forward.ServeHTTP(httptest.NewRecorder(), r)
		p.tally.add("writes done, then " + string(f.mishap))
	} else {
		p.tally.add("requests " + string(f.mishap))
	}
	if f.kills {
		p.replica.kill()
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
	write, odds := r.Method != http.MethodGet, readsPerFault
	// Only the leader makes the other writes.
	if write && resource != "events" && resource != "podmoves" && !strings.Contains(r.URL.Path, "/leases") {
		if odds, p.writesLeft = writesPerFault, p.writesLeft-1; p.writesLeft == 0 {
			return p.doom
		}
	}
	if !p.unkind || p.rand.IntN(odds) > 0 {
		return fate{}
	}
	return fate{mishap: pick(p.rand, []mishap{dropped, throttled, failed}), late: write && p.rand.IntN(2) == 0}
}

// killAt kills the leader at the nth write from now: once the server has done it if late, or else in its place.
func (p *proxy) killAt(n int, late bool) { p.doomAt(n, fate{mishap: dropped, late: late, kills: true}) }

func (p *proxy) doomAt(n int, doom fate) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.writesLeft, p.doom = n, doom
}

func (p *proxy) setUnkind(unkind bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.unkind = unkind
}

// blind makes the open watches of a resource deliver nothing more.
func (p *proxy) blind(resource string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.blinded[resource] = time.Now()
}

// watchEvents is the stream of one watch. It counts those that the server ends as expired.
type watchEvents struct {
	io.ReadCloser
	proxy    *proxy
	resource string
	started  time.Time
}

func (w *watchEvents) Read(b []byte) (int, error) {
	n, err := w.ReadCloser.Read(b)
	w.proxy.mu.Lock()
	defer w.proxy.mu.Unlock()
	if w.started.Before(w.proxy.blinded[w.resource]) {
		return 0, err
	}
	if bytes.Contains(b[:n], []byte("too old")) {
		w.proxy.tally.add("watches expired")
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
