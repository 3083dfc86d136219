package limit

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"sheaf.dev/sheaf/internal/fair"
)

func object(version string) map[string]any {
	return map[string]any{"metadata": map[string]any{"uid": "u", "resourceVersion": version}}
}

func TestUnchangedInputsAreNotEvaluatedAgainButCostTheSame(t *testing.T) {
	runs := 0
	var costly Evaluation = func(context.Context) (any, uint64, error) { runs++; return "value", Cost / 3, nil }
	pass := func(earlier Results, version string) (_ Results, admitted int) {
		m := NewMeter(t.Context(), Lane{Shares: fair.NewShares(1)}, earlier, func() {})
		for i := range 10 {
			if value, err := m.Run(fmt.Sprint(i), object(version), costly); err == nil {
				assert.Equal(t, "value", value)
				admitted++
			} else {
				assert.ErrorIs(t, err, ErrExceeded)
			}
		}
		return m.Results, admitted
	}
	first, admitted := pass(nil, "1")
	assert.Equal(t, []int{4, 4}, []int{admitted, runs})
	second, admitted := pass(first, "1")
	assert.Equal(t, []int{4, 4}, []int{admitted, runs})
	pass(second, "2")
	assert.Equal(t, 8, runs)
}

func TestASlowEvaluationWaitsForTheLaneUntilItIsCancelled(t *testing.T) {
	lane := Lane{Shares: fair.NewShares(1)}
	_, err := lane.Shares.Compute(t.Context(), "other")
	require.NoError(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	m := NewMeter(ctx, lane, nil, cancel)
	_, err = m.Run("slow", object("1"), func(ctx context.Context) (any, uint64, error) {
		<-ctx.Done()
		return nil, Cost, ctx.Err()
	})
	assert.ErrorContains(t, err, "cancelled")
	assert.Empty(t, m.Results)
}
