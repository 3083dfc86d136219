package queue

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
)

// work runs the workers of a shared queue until the test ends. An item is "namespace/name".
func work(t *testing.T, workers int, do func(item string)) priorityqueue.PriorityQueue[string] {
	q := Shared(New[string]("", time.Second, time.Second), workers, func(item string) string { return strings.Split(item, "/")[0] })
	t.Cleanup(q.ShutDown)
	for range workers {
		go func() {
			for item, shutdown := q.Get(); !shutdown; item, shutdown = q.Get() {
				do(item)
				q.Done(item)
			}
		}()
	}
	return q
}

func TestANamespaceLeavesWorkersForOthersAndKeepsItsPriorities(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		started, finish := make(chan string, 100), make(chan struct{})
		q := work(t, 8, func(item string) { started <- item; <-finish })
		for i := range 20 {
			q.AddWithOpts(priorityqueue.AddOpts{Priority: new(-100)}, fmt.Sprint("busy/", i))
		}
		synctest.Wait()
		assert.Len(t, started, 4)
		for len(started) > 0 {
			<-started
		}
		q.Add("busy/19")
		synctest.Wait()
		finish <- struct{}{}
		assert.Equal(t, "busy/19", <-started)
		q.Add("other/a")
		assert.Equal(t, "other/a", <-started)
		close(finish)
		synctest.Wait()
		assert.Len(t, started, 15)
	})
}

func TestNoItemIsLostInAnyOrderOfEvents(t *testing.T) {
	for seed := range uint64(30) {
		synctest.Test(t, func(t *testing.T) {
			r := rand.New(rand.NewPCG(seed, 0))
			var due sync.Map
			q := work(t, 1+r.IntN(6), func(item string) {
				due.Delete(item)
				time.Sleep(time.Duration(len(item)) * time.Millisecond)
			})
			for range 200 {
				item := fmt.Sprint(r.IntN(4), "/", strings.Repeat("x", r.IntN(10)))
				due.Store(item, true)
				q.AddWithOpts(priorityqueue.AddOpts{Priority: new(r.IntN(3))}, item)
				time.Sleep(time.Duration(r.IntN(3)) * time.Millisecond)
			}
			time.Sleep(time.Minute)
			for item := range due.Range {
				t.Errorf("seed %d: %s has had no pass since its last event", seed, item)
			}
		})
	}
}
