package explore

import "testing"

func TestARevertDoesNotEndATenantsRollback(t *testing.T) {
	replay(t, []step{
		{op: opPublish, shape: shape{history: "Stall"}},
		{op: opApply, who: "a"},
		{op: opPublish, shape: shape{code: bad, history: "Stall"}, what: "Revert"},
		{op: opRollBack, who: "a"},
		{op: opWait, n: 20},
	})
}
