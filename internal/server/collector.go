package server

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"
)

const (
	// leastGrowth is the percentage by which the heap may grow between collections. Most of it is cache, which the default would let double.
	leastGrowth = 25
	// smallHeap is the size that the heap may always reach. A collection before that costs much time, and saves little memory.
	smallHeap = 18 << 20
)

// tuneCollector paces the garbage collector of the process, unless GOGC is set.
var tuneCollector = sync.OnceFunc(func() {
	if os.Getenv("GOGC") == "" {
		pace(struct{}{})
	}
})

// pace sets the growth that the heap is allowed, and runs again after the next collection.
func pace(struct{}) {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	debug.SetGCPercent(allowedGrowth(live[0].Value.Uint64()))
	runtime.AddCleanup(new(*byte), pace, struct{}{})
}

// allowedGrowth returns the percentage for a live heap of so many bytes.
func allowedGrowth(live uint64) int {
	return max(int(100*smallHeap/max(live, smallHeap/3))-100, leastGrowth)
}
