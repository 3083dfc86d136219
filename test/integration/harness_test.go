package integration

import (
	"cmp"
	"context"
	"net/http"
	"path"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"

	"sheaf.dev/sheaf/internal/server"
	templatecrd "sheaf.dev/sheaf/internal/template/crd"
	"sheaf.dev/sheaf/pkg/bundlec"
	"sheaf.dev/sheaf/test/bubble"
	. "sheaf.dev/sheaf/test/kit"
)

var (
	catalog *Catalog
	// cluster and admin are those of the running test.
	cluster *bubble.Cluster
	admin   *Cluster
)

func TestMain(m *testing.M) {
	bubble.Main(m, bubble.Options{Prepare: func(ctx context.Context, cfg *rest.Config) (err error) {
		catalog, err = Prepare(ctx, cfg)
		return err
	}})
}

// inBubble runs a test on an empty server.
func inBubble(t *testing.T, test func(*testing.T)) {
	t.Helper()
	bubble.Run(t, func(c *bubble.Cluster) {
		kubeconfig, cfg, err := c.User("admin", bubble.Superusers)
		require.NoError(c.T, err)
		cluster, admin = c, Connect(c, catalog, kubeconfig, cfg)
		test(c.T)
		assert.LessOrEqual(c.T, len(c.Since(0)), c.MostChanges, "the controller does not stop writing")
	})
}

// subtest is t.Run with a bubble of its own.
func subtest(t *testing.T, name string, test func(*testing.T)) {
	t.Run(name, func(t *testing.T) { inBubble(t, test) })
}

// world is a World whose controller runs in the test's bubble.
type world struct {
	*World
	// controller is the one that was started last.
	controller *bubble.Controller
}

// newWorld returns a world with no controller yet.
func newWorld(t *testing.T) *world {
	t.Helper()
	return &world{World: NewWorld(t, admin)}
}

func running(t *testing.T) *world {
	t.Helper()
	w := newWorld(t)
	w.start()
	return w
}

// platform returns a world whose controller serves templates, with the chart's rights for that.
func platform(t *testing.T, options ...option) *world {
	t.Helper()
	w := newWorld(t)
	w.GrantTemplates()
	w.start(append(options, withTemplates)...)
	return w
}

// overNamespaces returns a running world, and another in which its "deployer" may manage the kinds.
func overNamespaces(t *testing.T, kinds ...string) (w, there *world) {
	t.Helper()
	w, there = running(t), newWorld(t)
	w.PermitOver(there.World, kinds...)
	return w, there
}

// option stands for a flag of the controller.
type option func(*server.Options)

func oneWorker(o *server.Options)          { o.Workers = 1 }
func withDefaultAccount(o *server.Options) { o.DefaultServiceAccount = "tenant" }

func withTemplates(o *server.Options) {
	o.Namespace, o.EnableTemplates, o.TemplateGroups = "", true, []string{templatecrd.DefaultGroup}
}

// start runs a controller for the world's namespace.
func (w *world) start(options ...option) *bubble.Controller {
	o := server.Options{Options: bundlec.Options{Namespace: w.NS, Workers: bundlec.DefaultWorkers}, InstallCRDs: true}
	for _, set := range options {
		set(&o)
	}
	w.controller = cluster.Start(o, w.ControllerUser)
	w.T.Cleanup(func() {
		if w.T.Failed() {
			w.LogBundles()
		}
	})
	return w.controller
}

// settle moves the clock until the controller has made no request for a lull.
func (w *world) settle() {
	w.T.Helper()
	const mostLulls = 24
	cluster.Settle()
	for lulls, seen := 0, -1; seen != len(w.Requests()); lulls++ {
		all := w.Requests()
		require.Less(w.T, lulls, mostLulls, "the controller does not settle; its last requests:%s", all[max(0, len(all)-10):])
		seen = len(all)
		cluster.Advance(Lull)
	}
}

func (w *world) cost(act func()) Requests { w.T.Helper(); return w.Cost(w.settle, act) }

func (w *world) awaitWatches(want int) {
	w.T.Helper()
	w.Eventually(func(c *assert.CollectT) { assert.Equal(c, want, cluster.Watches(w.Group), "open watches") })
}

// delay has wait run before each request of the controller is sent.
func (w *world) delay(wait func(*http.Request)) {
	cluster.Intercept(w.ControllerUser, func(r *http.Request, send func() (*http.Response, error)) (*http.Response, error) {
		wait(r)
		return send()
	})
}

// stallLists holds back the controller's lists of a resource. waiting counts those that it holds.
func (w *world) stallLists(resource string) (release func(), waiting *atomic.Int32) {
	released, waiting := make(chan struct{}), new(atomic.Int32)
	w.delay(func(r *http.Request) {
		if r.Method == http.MethodGet && path.Base(r.URL.Path) == resource {
			waiting.Add(1)
			defer waiting.Add(-1)
			select {
			case <-released:
			case <-r.Context().Done():
			}
		}
	})
	return func() { close(released) }, waiting
}

// rewrite lets replace give the controller another response than the server's. It returns nil to leave that.
func (w *world) rewrite(replace func(*http.Request, *http.Response) *http.Response) {
	cluster.Intercept(w.ControllerUser, func(r *http.Request, send func() (*http.Response, error)) (*http.Response, error) {
		response, err := send()
		if err != nil {
			return nil, err
		}
		return cmp.Or(replace(r, response), response), nil
	})
}

// removeUnseen deletes an object and expires the watch in place of the event, so the controller learns of it only by listing again.
func (w *world) removeUnseen(id, resource string) {
	w.T.Helper()
	cluster.Hold(resource)
	w.RemoveAndAwait(id)
	cluster.Settle()
	cluster.Expire(resource)
	cluster.Hold()
}
