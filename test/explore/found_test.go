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

func TestALaggingWatchOfAnEarlierBundlesObjectCausesNoLoop(t *testing.T) {
	replay(t, []step{
		{op: opPublish},
		{op: opApply, who: "a"},
		{op: opApply, who: "b"},
		{op: opHold, what: "configmaps"},
		{op: opDelete, who: "a", what: "Background"},
		{op: opApply, who: "a", shape: shape{schema: hangs}},
	})
}
