package bubble

import (
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"sync"

	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"sheaf.dev/sheaf/internal/testcluster"
)

// scheme is that of the server's address in a kubeconfig. Such a kubeconfig works only in the test's process.
const scheme = "bubble"

// routes holds a *gate for each such address.
var routes sync.Map

type router struct{}

func (router) RoundTrip(r *http.Request) (*http.Response, error) {
	g, known := routes.Load(r.URL.Host)
	if !known {
		return nil, fmt.Errorf("no running test has the server %s", r.URL.Host)
	}
	return g.(*gate).RoundTrip(r)
}

func (c *Cluster) newGate(user string, groups []string) *gate {
	g := &gate{cluster: c, user: user}
	var err error
	outside(func() { g.transport, err = server.transport(user, groups) })
	require.NoError(c.T, err)
	return g
}

func (g *gate) config() *rest.Config {
	return &rest.Config{Host: "http://server.invalid", Transport: g, QPS: -1, WarningHandler: rest.NoWarnings{}}
}

// Config returns the configuration of a client. A user keeps the groups that it has had first.
func (c *Cluster) Config(user string, groups ...string) *rest.Config {
	return c.newGate(user, groups).config()
}

// User is Config, with a kubeconfig file for commands that run in the test's process.
func (c *Cluster) User(name string, groups ...string) (kubeconfig string, cfg *rest.Config, err error) {
	g := c.newGate(name, groups)
	host := fmt.Sprintf("%p", g)
	routes.Store(host, g)
	c.T.Cleanup(func() { routes.Delete(host) })
	kubeconfig = filepath.Join(server.Dir, "kubeconfig-"+host)
	return kubeconfig, g.config(), clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{scheme: {Server: scheme + "://" + host}},
		Contexts:       map[string]*clientcmdapi.Context{scheme: {Cluster: scheme}},
		CurrentContext: scheme,
	}, kubeconfig)
}

// RequestsOf returns every request of a user that has been answered, in order. A watch counts when it starts.
func (c *Cluster) RequestsOf(user string) ([]testcluster.Request, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.requests[user]), nil
}

// Interceptor stands between a user and the server. It may wait, and may change the answer that send gets.
type Interceptor func(r *http.Request, send func() (*http.Response, error)) (*http.Response, error)

// Intercept sets a user's interceptor, or with nil removes it.
func (c *Cluster) Intercept(user string, i Interceptor) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.interceptors[user] = i
}
