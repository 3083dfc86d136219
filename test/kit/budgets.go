package kit

import (
	"fmt"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// ForeignBudget applies a budget that is not Sheaf's. The spec is in flow style, without its braces.
func (w *World) ForeignBudget(name, spec string) {
	w.T.Helper()
	w.Apply(fmt.Sprintf(`{apiVersion: %s, kind: PodDisruptionBudget, metadata: {name: %s}, spec: {%s}}`,
		w.Kinds["PodDisruptionBudget"].GroupVersion(), name, spec))
}

// AwaitBudget waits for the state of a Bundle's only budget.
func (w *World) AwaitBudget(bundle string, state v1.BudgetState, words ...string) {
	w.T.Helper()
	w.AwaitStatus(bundle, func(c *assert.CollectT, s Status) {
		require.Len(c, s.DisruptionBudgets, 1)
		assert.Equal(c, state, s.DisruptionBudgets[0].State)
		AssertSays(c, s.DisruptionBudgets[0].Message, words...)
	})
}

// EvictionPolicy is what a budget holds of a policy, which old servers lack.
func (w *World) EvictionPolicy(policy string) string {
	if w.Since(27) {
		return policy
	}
	return ""
}
