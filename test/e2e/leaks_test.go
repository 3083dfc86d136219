package e2e

import (
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// These tests run alone: each opted-in CRD in the cluster is goroutines in every controller.

// restingGoroutines returns the least count over a lull, which leaves out the passing ones.
func (c *controller) restingGoroutines() int {
	c.w.t.Helper()
	c.w.barrier()
	least := math.MaxInt
	for start := time.Now(); time.Since(start) < lull; time.Sleep(tick) {
		least = min(least, c.goroutines(c.w.t))
	}
	return least
}

func (c *controller) awaitGoroutines(most int) {
	c.w.t.Helper()
	c.w.eventually(func(t *assert.CollectT) { assert.LessOrEqual(t, c.goroutines(t), most, "goroutines") })
}

func TestFiftyCRDsComeAndGoAndLeaveNoGoroutineOrWatch(t *testing.T) {
	const count = 50
	w := newWorld(t)
	c := w.start()
	resting := c.restingGoroutines()
	w.awaitWatches(0)

	ids := make([]string, count)
	install := func(options ...crdOption) {
		for i := range ids {
			ids[i] = w.install(w.newCRD(fmt.Sprint("Widget", i), options...))
		}
	}
	optIn := func(value string) {
		for _, id := range ids {
			w.annotate(id, v1.AnnotationEnabled, value)
		}
	}
	removeAll := func() {
		for _, id := range ids {
			w.remove(id)
		}
		for _, id := range ids {
			w.awaitGone(id)
		}
	}
	awaitRest := func() {
		t.Helper()
		w.awaitWatches(0)
		c.awaitGoroutines(resting)
	}

	install(notOptedIn)
	optIn("true")
	w.awaitWatches(count)
	busy := c.goroutines(t)
	require.GreaterOrEqual(t, busy, resting+count)
	optIn("false")
	awaitRest()

	optIn("true")
	w.awaitWatches(count)
	removeAll()
	install()
	w.awaitWatches(count)
	removeAll()
	awaitRest()
	t.Logf("Goroutines: %d before, %d with %d kinds, %d after", resting, busy, count, c.restingGoroutines())
}

func TestACRDThatIsDeletedBeforeItsInformerSyncsLeavesNoGoroutine(t *testing.T) {
	w := newWorld(t)
	p := w.proxy()
	c := w.start()
	resting := c.restingGoroutines()
	release := p.stall("list", "widgets")
	defer release()

	definition := w.define("Widget")
	w.eventually(func(t *assert.CollectT) { assert.EqualValues(t, 1, p.waiting.Load(), "lists held back") })
	w.remove(definition)
	w.eventually(func(t *assert.CollectT) { assert.Zero(t, p.waiting.Load(), "lists not yet cancelled") })
	c.awaitGoroutines(resting)
	assert.Empty(t, w.requests().on("widgets"))
}
