// Package graph orders nodes by their dependencies. Nodes are numbered from 0.
package graph

import (
	"fmt"
	"runtime/debug"
	"slices"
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

// Walk calls visit for each node once it has returned for all that the node
// needs, up to width calls concurrently. Nodes on or behind a cycle are not
// visited. A panic in visit is raised again in the caller's goroutine.
func (g Graph) Walk(width int, visit func(node int)) {
	type result struct {
		node     int
		panicked error
	}
	dependents := g.Reverse()
	waiting := make([]int, len(g))
	var due []int
	for n, needs := range g {
		waiting[n] = len(needs)
		if waiting[n] == 0 {
			due = append(due, n)
		}
	}

	results := make(chan result)
	var panicked error
	for running := 0; running > 0 || len(due) > 0; running-- {
		for ; len(due) > 0 && running < width; due, running = due[1:], running+1 {
			go func(r result) {
				defer func() {
					if p := recover(); p != nil {
						r.panicked = fmt.Errorf("%v\n%s", p, debug.Stack())
					}
					results <- r
				}()
				visit(r.node)
			}(result{node: due[0]})
		}
		r := <-results
		if r.panicked != nil {
			panicked = r.panicked
			continue
		}
		for _, n := range dependents[r.node] {
			waiting[n]--
			if waiting[n] == 0 {
				due = append(due, n)
			}
		}
	}
	if panicked != nil {
		panic(panicked)
	}
}
