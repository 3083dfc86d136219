// Package fair shares a limited resource between namespaces, by the time for which each has used it.
package fair

import (
	"context"
	"math"
	"runtime"
	"slices"
	"sync"
	"time"
)

const (
	// halfLife is the time after which a namespace's past use counts only half.
	halfLife = 10 * time.Second
	// A namespace is heavy if it has used more than heavyUse, and more than heavyFactor times as much as another
	// active namespace. A namespace is active if it has asked for a place within the duration lately.
	lately, heavyFactor, heavyUse = 5 * time.Second, 4, 2 * time.Second
	// calm is how long nobody must wait before a Gate no longer counts as crowded.
	calm = 2 * time.Second
)

// Gate is a semaphore. A free place goes to the waiting namespace that has used the least time lately.
type Gate struct {
	// heavyPlaces is how many places a heavy namespace may hold. Leaving a place free is not enough to protect the
	// others, because all places share the processors and the API server.
	heavyPlaces int

	mu    sync.Mutex
	free  int
	lines map[string]*line
	// grants counts the places that were given. faded is when the use of each line was last reduced.
	grants int
	faded  time.Time
	// crowded is when someone last waited while no place was free.
	crowded time.Time
}

// line holds the waiters of one namespace, and the time that it has used.
type line struct {
	waiters []chan struct{}
	holds   int
	used    time.Duration
	entered time.Time
	// lastGrant lets lines with equal use take turns.
	lastGrant int
}

// NewGate returns a Gate with so many places.
func NewGate(places int) *Gate {
	return &Gate{heavyPlaces: max(runtime.GOMAXPROCS(0)/2, 1), free: places, lines: map[string]*line{}}
}

// Enter waits for a place, and fails only if ctx ends first. leave may be called more than once, also after a failure.
func (g *Gate) Enter(ctx context.Context, namespace string) (leave func(), err error) {
	return g.enter(ctx, namespace, false)
}

// enter is Enter, but if first is set, the caller goes before the other waiters of its namespace.
func (g *Gate) enter(ctx context.Context, namespace string, first bool) (leave func(), err error) {
	var l *line
	granted := make(chan struct{})
	g.change(func() {
		if l = g.lines[namespace]; l == nil {
			l = &line{}
			g.lines[namespace] = l
		}
		at := len(l.waiters)
		if first {
			at = 0
		}
		l.waiters, l.entered = slices.Insert(l.waiters, at, granted), time.Now()
	})
	select {
	case <-granted:
	case <-ctx.Done():
	}
	start := time.Now()
	leave = sync.OnceFunc(func() {
		g.change(func() {
			if at := slices.Index(l.waiters, granted); at >= 0 {
				l.waiters = slices.Delete(l.waiters, at, at+1)
				return
			}
			l.holds, l.used, g.free = l.holds-1, l.used+time.Since(start), g.free+1
		})
	})
	if ctx.Err() != nil {
		leave()
	}
	return leave, ctx.Err()
}

// change calls alter under the lock, and then gives out the places that are free.
func (g *Gate) change(alter func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.fade()
	alter()
	for l := g.next(); l != nil; l = g.next() {
		g.free, g.grants = g.free-1, g.grants+1
		close(l.waiters[0])
		l.waiters, l.holds, l.lastGrant = l.waiters[1:], l.holds+1, g.grants
	}
	for _, l := range g.lines {
		if g.free == 0 && len(l.waiters) > 0 {
			g.crowded = time.Now()
			return
		}
	}
}

func (g *Gate) wasCrowded() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return time.Since(g.crowded) < calm
}

func (g *Gate) fade() {
	elapsed := time.Since(g.faded)
	if elapsed < time.Second {
		return
	}
	g.faded = time.Now()
	for namespace, l := range g.lines {
		l.used = time.Duration(float64(l.used) * math.Exp2(-elapsed.Seconds()/halfLife.Seconds()))
		if l.holds+len(l.waiters) == 0 && l.used < time.Millisecond && time.Since(l.entered) > lately {
			delete(g.lines, namespace)
		}
	}
}

// next returns the line that gets a place now, or nil.
func (g *Gate) next() (best *line) {
	if g.free == 0 {
		return nil
	}
	since, lightest := time.Now().Add(-lately), time.Duration(math.MaxInt64)
	for _, l := range g.lines {
		if l.entered.After(since) {
			lightest = min(lightest, l.used)
		}
	}
	for _, l := range g.lines {
		heavy := l.used > heavyUse && l.used/heavyFactor > lightest
		if len(l.waiters) > 0 && (!heavy || l.holds < g.heavyPlaces) &&
			(best == nil || l.used < best.used || l.used == best.used && l.lastGrant < best.lastGrant) {
			best = l
		}
	}
	return best
}
