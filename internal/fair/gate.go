// Package fair shares a limited resource between namespaces.
package fair

import (
	"context"
	"sync"
)

// Gate is a semaphore at which namespaces take turns: only the first waiter of each stands in the common line.
type Gate struct {
	places chan struct{}
	mu     sync.Mutex
	lines  map[string]*line
}

// line holds the waiters of one namespace.
type line struct {
	first   chan struct{}
	waiters int
}

// NewGate returns a Gate with so many places.
func NewGate(places int) *Gate {
	return &Gate{places: make(chan struct{}, places), lines: map[string]*line{}}
}

// Enter waits for a place, and fails only if ctx ends first. leave may be called more than once, also after a failure.
func (g *Gate) Enter(ctx context.Context, namespace string) (leave func(), err error) {
	first := g.count(namespace, 1)
	defer g.count(namespace, -1)
	if err := take(ctx, first); err != nil {
		return func() {}, err
	}
	defer func() { <-first }()
	if err := take(ctx, g.places); err != nil {
		return func() {}, err
	}
	return sync.OnceFunc(func() { <-g.places }), nil
}

func (g *Gate) count(namespace string, change int) (first chan struct{}) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.lines[namespace] == nil {
		g.lines[namespace] = &line{first: make(chan struct{}, 1)}
	}
	l := g.lines[namespace]
	if l.waiters += change; l.waiters == 0 {
		delete(g.lines, namespace)
	}
	return l.first
}

func take(ctx context.Context, places chan struct{}) error {
	select {
	case places <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
