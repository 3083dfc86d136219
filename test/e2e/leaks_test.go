package e2e

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// These tests run alone: each opted-in CRD in the cluster is goroutines in every controller.

// census counts goroutines by the function that started them. Unlike its stack, that never changes for a goroutine.
type census map[string]int

func (c census) total() (sum int) {
	for _, count := range c {
		sum += count
	}
	return sum
}

// profiled is a controller that serves dumps of its goroutines.
type profiled struct {
	*controller
	pprofAddress string
}

func (w *world) startProfiled() profiled {
	w.t.Helper()
	address := freeAddress()
	return profiled{w.start("--pprof-bind-address", address), address}
}

var (
	goroutineCreator = regexp.MustCompile(`(?m)^created by (\S+)`)
	// requestServers start the goroutines that answer the test's own requests.
	requestServers = []string{"net/http.(*Server).Serve", "net/http.(*connReader).startBackgroundRead"}
)

// census reads a dump, which is taken with the program stopped. The metric go_goroutines is
// not exact: it includes a varying number of goroutines that collect the metrics.
func (p profiled) census(t require.TestingT) census {
	counts := census{}
	for _, match := range goroutineCreator.FindAllStringSubmatch(p.fetch(t, p.pprofAddress, "/debug/pprof/goroutine?debug=2"), -1) {
		if !slices.Contains(requestServers, match[1]) {
			counts[match[1]]++
		}
	}
	require.NotEmpty(t, counts, "the dump names no goroutine's creator")
	return counts
}

// restingCensus waits until the census has stayed the same for a lull.
func (p profiled) restingCensus() (resting census) {
	p.w.t.Helper()
	p.w.barrier()
	var since time.Time
	p.w.eventually(func(t *assert.CollectT) {
		if now := p.census(t); !maps.Equal(now, resting) {
			resting, since = now, time.Now()
		}
		assert.Greater(t, time.Since(since), lull, "goroutines still come and go")
	})
	return resting
}

// awaitNoMoreThan waits until no function has more goroutines running than in an earlier census.
func (p profiled) awaitNoMoreThan(earlier census) {
	p.w.t.Helper()
	p.w.eventually(func(t *assert.CollectT) {
		for creator, count := range p.census(t) {
			assert.LessOrEqual(t, count, earlier[creator], "goroutines started by %s", creator)
		}
	})
}

func TestFiftyCRDsComeAndGoAndLeaveNoGoroutineOrWatch(t *testing.T) {
	const count = 50
	w := newWorld(t)
	c := w.startProfiled()
	resting := c.restingCensus()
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
		c.awaitNoMoreThan(resting)
	}

	install(notOptedIn)
	optIn("true")
	w.awaitWatches(count)
	require.GreaterOrEqual(t, c.census(t).total(), resting.total()+count, "the census misses the watches")
	optIn("false")
	awaitRest()

	optIn("true")
	w.awaitWatches(count)
	removeAll()
	install()
	w.awaitWatches(count)
	removeAll()
	awaitRest()
}

func TestACRDThatIsDeletedBeforeItsInformerSyncsLeavesNoGoroutine(t *testing.T) {
	w := newWorld(t)
	p := w.proxy()
	c := w.startProfiled()
	resting := c.restingCensus()
	release := p.stall("list", "widgets")
	defer release()

	definition := w.define("Widget")
	w.eventually(func(t *assert.CollectT) { assert.EqualValues(t, 1, p.waiting.Load(), "lists held back") })
	w.remove(definition)
	w.eventually(func(t *assert.CollectT) { assert.Zero(t, p.waiting.Load(), "lists not yet cancelled") })
	c.awaitNoMoreThan(resting)
	assert.Empty(t, w.requests().on("widgets"))
}
