// Package heap paces the garbage collector of the process, unless GOGC is set.
package heap

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"
	"sync/atomic"
)

const (
	// These are the percentages by which a heap may grow between collections. Most of it is cache, which the default would let double.
	smallGrowth, largeGrowth = 25, 50
	// small is the size that the heap may always reach. A collection before that costs much time, and saves little memory.
	small = 20 << 20
)

var doubled atomic.Bool

// Pace starts the pacing. Further calls do nothing.
var Pace = sync.OnceFunc(func() {
	if os.Getenv("GOGC") == "" {
		adjust(struct{}{})
	}
})

// Double lets a small heap grow twice as large, for work that makes twice as much garbage. Further calls do nothing.
func Double() { doubled.Store(true) }

// adjust sets the growth that the heap is allowed, and runs again after the next collection.
func adjust(struct{}) {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	floor := uint64(small)
	if doubled.Load() {
		floor *= 2
	}
	debug.SetGCPercent(allowedGrowth(live[0].Value.Uint64(), floor))
	runtime.AddCleanup(new(*byte), adjust, struct{}{})
}

// allowedGrowth returns the percentage that takes a live heap to the floor, from smallGrowth up to 200. A heap above the floor gets largeGrowth.
func allowedGrowth(live, floor uint64) int {
	if live > floor {
		return largeGrowth
	}
	return max(int(100*floor/max(live, floor/3))-100, smallGrowth)
}
