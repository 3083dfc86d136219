package e2e

import (
	"fmt"
	"slices"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"sheaf.dev/sheaf/internal/testcluster"
	. "sheaf.dev/sheaf/test/kit"
)

// barrierName starts the names of the harness's own Bundles.
const barrierName = "barrier"

// barrier waits until the world's controllers have finished all that they had
// queued. It does not wait for a delayed requeue, nor for an event that a watch
// on another kind than Bundle has yet to deliver.
func (w *world) barrier() {
	w.T.Helper()
	w.awaitBundleEvents()
	w.Eventually(func(c *assert.CollectT) { assert.Zero(c, w.unfinished(c), "reconciles that are queued or running") })
}

// awaitBundleEvents changes a Bundle of its own and waits until that is reconciled. Earlier
// changes of Bundles have then been queued, but other workers may still be busy with them.
func (w *world) awaitBundleEvents() {
	w.T.Helper()
	w.barriers++
	w.BundleWith(barrierName, fmt.Sprintf(`podLabels: {count: "%d"}`, w.barriers))
	w.AwaitReady(barrierName)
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
	w.T.Helper()
	w.barrier()
	seen, since := -1, time.Now()
	w.Eventually(func(c *assert.CollectT) {
		all := w.Requests()
		if len(all) != seen {
			seen, since = len(all), time.Now()
		}
		require.Greater(c, time.Since(since), Lull, "the controller does not settle; its last requests:%s", all[max(0, len(all)-10):])
	})
}

// cost leaves out a watch that only resumes, which the watch of a kind with no changes does at any time.
func (w *world) cost(act func()) Requests {
	w.T.Helper()
	all := w.Cost(w.settle, act)
	return slices.DeleteFunc(slices.Clone(all), func(r testcluster.Request) bool {
		return r.Verb == "watch" && len(all.On(r.Resource).Only("list")) == 0
	})
}
