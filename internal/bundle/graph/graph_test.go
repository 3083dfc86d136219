package graph

import (
	"math/rand/v2"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// acyclic returns a random graph in which edges follow a shuffled order.
func acyclic(rng *rand.Rand) Graph {
	order := rng.Perm(1 + rng.IntN(30))
	g := make(Graph, len(order))
	for i, n := range order {
		for _, need := range order[:i] {
			if rng.IntN(5) == 0 {
				g[n] = append(g[n], need)
			}
		}
	}
	return g
}

func TestWalkVisitsEachNodeOnceAfterAllItNeeds(t *testing.T) {
	for seed := range uint64(200) {
		g := acyclic(rand.New(rand.NewPCG(seed, 0)))
		require.Nil(t, g.Cycle(), "seed %d", seed)
		visits := make([]int, len(g))
		g.Walk(4, func(n int) {
			for _, need := range g[n] {
				assert.Equal(t, 1, visits[need], "seed %d", seed)
			}
			visits[n]++
		})
		require.Equal(t, slices.Repeat([]int{1}, len(g)), visits, "seed %d", seed)
	}
}

func TestACycleIsFoundAndIsARealOne(t *testing.T) {
	for seed := range uint64(200) {
		rng := rand.New(rand.NewPCG(seed, 1))
		g := acyclic(rng)
		a, b := rng.IntN(len(g)), rng.IntN(len(g))
		g[a], g[b] = append(g[a], b), append(g[b], a)

		cycle := g.Cycle()
		require.NotEmpty(t, cycle, "seed %d", seed)
		for i, n := range cycle {
			require.Contains(t, g[n], cycle[(i+1)%len(cycle)], "seed %d", seed)
		}
	}
}

func TestIndependentNodesRunSideBySide(t *testing.T) {
	var started sync.WaitGroup
	started.Add(3)
	met := make([]bool, 3)
	make(Graph, 3).Walk(3, func(n int) {
		started.Done()
		started.Wait()
		met[n] = true
	})
	assert.Equal(t, []bool{true, true, true}, met)
}

func TestAPanicReachesTheCaller(t *testing.T) {
	assert.Panics(t, func() { Graph{{}, {0}}.Walk(2, func(int) { panic("boom") }) })
}
