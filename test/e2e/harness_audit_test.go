package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"sheaf.dev/sheaf/internal/testcluster"
)

const (
	// barrierName starts the names of the harness's own Bundles.
	barrierName = "barrier"
	// lull is longer than the controller ever puts off a status write.
	lull = 2500 * time.Millisecond
)

type requests []testcluster.Request

// only keeps the requests with one of the verbs.
func (rs requests) only(verbs ...string) requests {
	return slices.DeleteFunc(slices.Clone(rs), func(r testcluster.Request) bool { return !slices.Contains(verbs, r.Verb) })
}

func (rs requests) writes() requests {
	return rs.only("create", "update", "patch", "delete", "deletecollection")
}

// on keeps the requests for one of the resources, such as "configmaps".
func (rs requests) on(resources ...string) requests {
	return slices.DeleteFunc(slices.Clone(rs), func(r testcluster.Request) bool { return !slices.Contains(resources, r.Resource) })
}

func (rs requests) succeeded() requests {
	return slices.DeleteFunc(slices.Clone(rs), func(r testcluster.Request) bool { return r.Code >= http.StatusBadRequest })
}

// created keeps the requests that made an object.
func (rs requests) created() requests {
	return slices.DeleteFunc(slices.Clone(rs), func(r testcluster.Request) bool { return r.Code != http.StatusCreated })
}

func (rs requests) names() []string {
	var names []string
	for _, r := range rs {
		names = append(names, r.Name)
	}
	return names
}

func (rs requests) String() string {
	var out strings.Builder
	for _, r := range rs {
		fmt.Fprintf(&out, "\n%d %s %s", r.Code, r.Verb, r.URI)
	}
	return out.String()
}

// requests returns what the world's controllers have asked, by the server's
// audit log. It leaves out barriers, and the watches of other tests' kinds.
func (w *world) requests() requests {
	all, err := w.Requests(w.user)
	assert.NoError(w.t, err)
	groups := groupsOf(w.kinds).Insert(w.group)
	return slices.DeleteFunc(all, func(r testcluster.Request) bool {
		return strings.HasPrefix(r.Name, barrierName) || !groups.Has(r.Group) && (r.Verb == "list" || r.Verb == "watch")
	})
}

// deletions names the objects that the controllers have asked to delete, in order.
func (w *world) deletions() []string {
	return slices.Compact(w.requests().only("delete").names())
}

// barrier waits until the world's controllers have finished all that they had
// queued. It does not wait for a delayed requeue, nor for an event that a watch
// on another kind than Bundle has yet to deliver.
func (w *world) barrier() {
	w.t.Helper()
	w.awaitBundleEvents()
	w.eventually(func(c *assert.CollectT) { assert.Zero(c, w.unfinished(c), "reconciles that are queued or running") })
}

// awaitBundleEvents changes a Bundle of its own and waits until that is reconciled. Earlier
// changes of Bundles have then been queued, but other workers may still be busy with them.
func (w *world) awaitBundleEvents() {
	w.t.Helper()
	w.barriers++
	w.bundleWith(barrierName, fmt.Sprintf(`podLabels: {count: "%d"}`, w.barriers))
	w.awaitReady(barrierName)
}

// unfinished counts the items that are queued or being reconciled, in all
// workqueues of the world's running controllers.
func (w *world) unfinished(t require.TestingT) (count int) {
	alive := slices.DeleteFunc(slices.Clone(*w.controllers), (*controller).hasExited)
	require.NotEmpty(t, alive, "the world has no running controller")
	for _, c := range alive {
		// A scrape is not atomic. Both counters only grow, so in this order the result is never too low.
		done := c.metric(t, "workqueue_work_duration_seconds_count", nil)
		count += c.metric(t, "workqueue_adds_total", nil) - done
	}
	return count
}

// settle waits for a barrier, and then until the controller has made no request for a lull.
func (w *world) settle() {
	w.t.Helper()
	w.barrier()
	seen, since := -1, time.Now()
	w.eventually(func(c *assert.CollectT) {
		all := w.requests()
		if len(all) != seen {
			seen, since = len(all), time.Now()
		}
		require.Greater(c, time.Since(since), lull, "the controller does not settle; its last requests:%s", all[max(0, len(all)-10):])
	})
}

// cost returns the requests that act causes, from one settled state to the next.
func (w *world) cost(act func()) requests {
	w.t.Helper()
	w.settle()
	before := len(w.requests())
	act()
	w.settle()
	return w.requests()[before:]
}

// nudge has a Bundle looked at again, with no change to its spec.
func (w *world) nudge(bundle string) {
	w.t.Helper()
	w.annotate("Bundle/"+bundle, "test.sheaf.dev/nudge", time.Now().String())
}

// openWatches counts the watches that the server has open on the world's kinds
// within a namespace. The control plane's own span the cluster, but other
// worlds' controllers count too, so it is for tests that run alone.
func (w *world) openWatches(t require.TestingT) int {
	page, err := w.client.Discovery().RESTClient().Get().AbsPath("/metrics").DoRaw(w.ctx)
	require.NoError(t, err)
	name := "apiserver_longrunning_requests"
	if !w.since(23) {
		name = "apiserver_longrunning_gauge"
	}
	return gauge(t, string(page), name, map[string]string{"group": w.group, "verb": "WATCH", "scope": "namespace"})
}

func (w *world) awaitWatches(want int) {
	w.t.Helper()
	// Each look costs the server more than a tick.
	require.EventuallyWithT(w.t, func(c *assert.CollectT) {
		assert.Equal(c, want, w.openWatches(c), "open watches")
	}, patience, 5*tick)
}
