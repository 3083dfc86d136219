package e2e

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	. "sheaf.dev/sheaf/test/kit"
)

const (
	// patience bounds each wait. It is no measure of speed.
	patience = time.Minute
	tick     = 100 * time.Millisecond
)

// world is a World whose controllers are processes.
type world struct {
	*World
	cluster  *cluster
	barriers int
	// large turns the cache mutation detector off. Every second it compares each version of each
	// cached object with a copy, which takes a whole core if those are many or large.
	large bool
	// controllers are all that were launched. Copies of the world share the list.
	controllers *[]*controller
}

// newWorld returns a world on the shared cluster, with no controller yet.
func newWorld(t *testing.T) *world {
	t.Helper()
	return newWorldOn(t, shared)
}

// running returns a world whose controller is ready.
func running(t *testing.T) *world {
	t.Helper()
	w := newWorld(t)
	w.start()
	return w
}

func newWorldOn(t *testing.T, c *cluster) *world {
	t.Helper()
	return &world{World: NewWorld(t, c.admin), cluster: c, controllers: new([]*controller)}
}

// clone returns a copy whose fields can be changed.
func (w *world) clone() *world {
	copied := *w
	copied.World = new(*w.World)
	return &copied
}

// in returns the world for use in a subtest that is not parallel.
func (w *world) in(t *testing.T) *world {
	sub := w.clone()
	sub.T = t
	t.Cleanup(func() {
		if w.barriers = sub.barriers; t.Failed() {
			sub.LogBundles()
		}
	})
	return sub
}

// awaitCollector waits until the garbage collector knows of Bundles.
func (w *world) awaitCollector() {
	w.T.Helper()
	w.Bundle(barrierName + "-collector")
	w.RemoveWith("Bundle/"+barrierName+"-collector", metav1.DeletePropagationOrphan)
	w.AwaitGone("Bundle/" + barrierName + "-collector")
}
