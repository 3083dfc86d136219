package integration

import (
	"fmt"
	"regexp"
	"runtime/pprof"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	. "sheaf.dev/sheaf/test/kit"
)

// census counts goroutines by the function that started them. Unlike its stack, that never changes for a goroutine.
type census map[string]int

func (c census) total() (sum int) {
	for _, count := range c {
		sum += count
	}
	return sum
}

var goroutineCreator = regexp.MustCompile(`(?ms)^goroutine [^\n]*synctest bubble.*?^created by (\S+)`)

// takeCensus counts the goroutines of the test's bubble, once all are at rest.
func takeCensus(t require.TestingT) census {
	cluster.Settle()
	var dump strings.Builder
	require.NoError(t, pprof.Lookup("goroutine").WriteTo(&dump, 2))
	counts := census{}
	for _, match := range goroutineCreator.FindAllStringSubmatch(dump.String(), -1) {
		counts[match[1]]++
	}
	require.NotEmpty(t, counts, "the dump names no goroutine's creator")
	return counts
}

// assertNoMoreThan checks that no function has more goroutines running than in an earlier census.
func (w *world) assertNoMoreThan(earlier census) {
	w.T.Helper()
	w.settle()
	for creator, count := range takeCensus(w.T) {
		assert.LessOrEqual(w.T, count, earlier[creator], "goroutines started by %s", creator)
	}
}

func TestFiftyCRDsComeAndGoAndLeaveNoGoroutineOrWatch(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		const count = 50
		w := running(t)
		w.settle()
		resting := takeCensus(t)
		w.awaitWatches(0)

		ids := make([]string, count)
		install := func(options ...CRDOption) {
			for i := range ids {
				ids[i] = w.Install(w.NewCRD(fmt.Sprint("Widget", i), options...))
			}
		}
		optIn := func(value string) {
			for _, id := range ids {
				w.Annotate(id, v1.AnnotationEnabled, value)
			}
		}
		removeAll := func() {
			for _, id := range ids {
				w.Remove(id)
			}
			for _, id := range ids {
				w.AwaitGone(id)
			}
		}
		awaitRest := func() {
			t.Helper()
			w.awaitWatches(0)
			w.assertNoMoreThan(resting)
		}

		install(NotOptedIn)
		optIn("true")
		w.awaitWatches(count)
		require.GreaterOrEqual(t, takeCensus(t).total(), resting.total()+count, "the census misses the watches")
		optIn("false")
		awaitRest()

		optIn("true")
		w.awaitWatches(count)
		removeAll()
		install()
		w.awaitWatches(count)
		removeAll()
		awaitRest()
	})
}

func TestACRDThatIsDeletedBeforeItsInformerSyncsLeavesNoGoroutine(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		w.settle()
		resting := takeCensus(t)
		release, waiting := w.stallLists("widgets")
		defer release()

		definition := w.Define("Widget")
		w.Eventually(func(t *assert.CollectT) { assert.EqualValues(t, 1, waiting.Load(), "lists held back") })
		w.Remove(definition)
		w.Eventually(func(t *assert.CollectT) { assert.Zero(t, waiting.Load(), "lists not yet cancelled") })
		w.assertNoMoreThan(resting)
		assert.Empty(t, w.Requests().On("widgets"))
	})
}
