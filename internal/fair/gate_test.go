package fair

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestNamespacesTakeTurnsHoweverManyWaitersOneHas(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, order := NewGate(1), make(chan string, 6)
		leave, err := g.Enter(t.Context(), "busy")
		require.NoError(t, err)
		for _, namespace := range []string{"busy", "busy", "busy", "busy", "other"} {
			go func() {
				leave, _ := g.Enter(t.Context(), namespace)
				order <- namespace
				leave()
			}()
			synctest.Wait()
		}
		cancelled, cancel := context.WithCancel(t.Context())
		cancel()
		_, err = g.Enter(cancelled, "third")
		assert.ErrorIs(t, err, context.Canceled)

		leave()
		leave()
		synctest.Wait()
		require.Len(t, order, 5)
		assert.Equal(t, "other", <-order)

		time.Sleep(time.Hour)
		g.change(func() {})
		assert.Empty(t, g.lines)
	})
}

// work keeps so many workers of a namespace at the gate, and returns for how long they have held a place.
func work(ctx context.Context, g *Gate, namespace string, workers int, hold, rest time.Duration) time.Duration {
	var held atomic.Int64
	var all sync.WaitGroup
	for range workers {
		all.Go(func() {
			for leave, err := g.Enter(ctx, namespace); err == nil; leave, err = g.Enter(ctx, namespace) {
				time.Sleep(hold)
				held.Add(int64(hold))
				leave()
				time.Sleep(rest)
			}
		})
	}
	all.Wait()
	return time.Duration(held.Load())
}

func TestTheShareOfANamespaceIsOneOfTime(t *testing.T) {
	type load struct {
		workers    int
		hold, rest time.Duration
	}
	for name, c := range map[string]struct {
		places int
		other  load
		// want is how many places the busy namespace holds on average.
		want float64
	}{
		"alone, it has every place":                    {16, load{}, 16},
		"beside its equal, half":                       {16, load{32, time.Second, 0}, 8},
		"beside a light namespace, only a few":         {16, load{1, 50 * time.Millisecond, time.Second}, 2},
		"beside short turns, half of a place's time":   {1, load{32, 10 * time.Millisecond, 0}, 0.5},
		"beside a rare visitor, nearly all the places": {16, load{1, 50 * time.Millisecond, 5 * time.Minute}, 16},
	} {
		synctest.Test(t, func(t *testing.T) {
			const span = 10 * time.Minute
			ctx, cancel := context.WithTimeout(t.Context(), span)
			defer cancel()
			g, done := NewGate(c.places), make(chan time.Duration)
			g.heavyPlaces = 2
			go func() { done <- work(ctx, g, "other", c.other.workers, c.other.hold, c.other.rest) }()
			assert.InEpsilon(t, c.want, work(ctx, g, "busy", 32, time.Second, 0).Seconds()/span.Seconds(), 0.1, name)
			<-done
		})
	}
}

func TestWorkersAreBusyWhileWorkWaitsAndForAMomentAfterwards(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := NewShares(1)
		leave, err := s.Work(t.Context(), "first")
		require.NoError(t, err)
		assert.False(t, s.Busy(), "nothing waits")
		go func() {
			leave, _ := s.Work(t.Context(), "second")
			leave()
		}()
		synctest.Wait()
		assert.True(t, s.Busy())

		leave()
		time.Sleep(calm / 2)
		assert.True(t, s.Busy())
		time.Sleep(calm)
		assert.False(t, s.Busy())
	})
}
