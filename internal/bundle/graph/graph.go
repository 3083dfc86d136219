// Package graph orders nodes by their dependencies. Nodes are numbered from 0.
package graph

import (
	"fmt"
	"runtime/debug"
	"slices"
	"sync"
)

// Graph lists, for each node, the nodes that it needs.
type Graph [][]int

// Cycle returns one cycle, each node needing the next and the last needing the
// first, or nil. The same graph gives the same cycle.
func (g Graph) Cycle() []int {
	const unseen, onPath, done = 0, 1, 2
	state := make([]uint8, len(g))
	var path []int
	var visit func(int) []int
	visit = func(n int) []int {
		switch state[n] {
		case onPath:
			return path[slices.Index(path, n):]
		case unseen:
			state[n], path = onPath, append(path, n)
			for _, need := range g[n] {
				if cycle := visit(need); cycle != nil {
					return cycle
				}
			}
			state[n], path = done, path[:len(path)-1]
		}
		return nil
	}
	for n := range g {
		if cycle := visit(n); cycle != nil {
			return cycle
		}
	}
	return nil
}

// Reverse returns the graph in which each node needs its dependents.
func (g Graph) Reverse() Graph {
	reversed := make(Graph, len(g))
	for n, needs := range g {
		for _, need := range needs {
			reversed[need] = append(reversed[need], n)
		}
	}
	return reversed
}

// Reach marks the given node, and each node that it needs directly or indirectly.
func (g Graph) Reach(from int) []bool {
	reached := make([]bool, len(g))
	for due := []int{from}; len(due) > 0; due = due[1:] {
		if !reached[due[0]] {
			reached[due[0]], due = true, append(due, g[due[0]]...)
		}
	}
	return reached
}

// Walk calls visit for each node, after visit has returned for all the nodes that it needs. Up to width calls run concurrently.
// A node that is on a cycle, or depends on one, is not visited. A panic in visit is raised again in the caller's goroutine.
func (g Graph) Walk(width int, visit func(node int)) {
	w := &walk{visit: visit, dependents: g.Reverse(), waiting: make([]int, len(g)), spare: width - 1}
	for n, needs := range g {
		w.waiting[n] = len(needs)
		if len(needs) == 0 {
			w.due = append(w.due, n)
		}
	}
	w.work()
	w.helpers.Wait()
	if w.panicked != nil {
		panic(w.panicked)
	}
}

// walk is one call of Walk. Each goroutine goes on from node to node, since a new one would have to grow its stack again.
type walk struct {
	visit      func(node int)
	dependents Graph
	helpers    sync.WaitGroup

	mu sync.Mutex
	// waiting counts, for each node, what it still needs. Those that need nothing are due.
	waiting, due []int
	// spare is how many more goroutines may work.
	spare    int
	panicked error
}

func (w *walk) work() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for len(w.due) > 0 {
		node := w.due[0]
		if w.due = w.due[1:]; len(w.due) > 0 && w.spare > 0 {
			w.spare--
			w.helpers.Go(w.work)
		}
		w.mu.Unlock()
		err := w.try(node)
		w.mu.Lock()
		if err != nil {
			w.panicked = err
			continue
		}
		for _, n := range w.dependents[node] {
			if w.waiting[n]--; w.waiting[n] == 0 {
				w.due = append(w.due, n)
			}
		}
	}
	w.spare++
}

func (w *walk) try(node int) (panicked error) {
	defer func() {
		if p := recover(); p != nil {
			panicked = fmt.Errorf("%v\n%s", p, debug.Stack())
		}
	}()
	w.visit(node)
	return nil
}
