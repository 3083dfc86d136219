package execute

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	clocktesting "k8s.io/utils/clock/testing"

	"sheaf.dev/sheaf/internal/bundle/plan"
	"sheaf.dev/sheaf/internal/kube"
)

func TestAnEndlessConflictCostsTwoWritesAMinuteAndOccasionalDriftIsRepairedAtOnce(t *testing.T) {
	clock := clocktesting.NewFakeClock(time.Now())
	requests := NewRequests(nil, &Memory{}, clock, nil)
	repairsInAMinute := func(undoneEvery time.Duration) (n int) {
		for end := clock.Now().Add(time.Minute); clock.Now().Before(end); clock.Step(undoneEvery) {
			if w := (&plan.Write{Action: plan.Repair}); requests.pauseRepair(kube.Key{}, nil, w) == nil {
				requests.noteWrite(kube.Key{}, w)
				n++
			}
		}
		return n
	}

	for range 3 {
		assert.Equal(t, 4, repairsInAMinute(15*time.Second))
	}
	assert.Equal(t, 8, repairsInAMinute(100*time.Millisecond))
	for range 60 {
		assert.Equal(t, 2, repairsInAMinute(100*time.Millisecond))
	}
}
