package heap

import (
	"runtime"
	"runtime/metrics"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestASmallHeapGrowsToTheFloorAndALargeOneByHalf(t *testing.T) {
	for live, want := range map[uint64]int{0: 200, 400: 200, 600: 100, 800: 50, 1000: 25, 1200: 25, 1201: 50, 1 << 40: 50} {
		assert.Equal(t, want, allowedGrowth(live, 1200), "%d bytes are live", live)
	}
}

func TestThePaceFollowsTheLiveHeap(t *testing.T) {
	t.Setenv("GOGC", "")
	percent := func() uint64 {
		runtime.GC()
		sample := []metrics.Sample{{Name: "/gc/gogc:percent"}}
		metrics.Read(sample)
		return sample[0].Value.Uint64()
	}
	Pace()
	large := make([]byte, 4*small)
	require.Eventually(t, func() bool { return percent() == largeGrowth }, time.Minute, time.Millisecond)
	runtime.KeepAlive(large)
	require.Eventually(t, func() bool { return percent() > 100 }, time.Minute, time.Millisecond)
}
