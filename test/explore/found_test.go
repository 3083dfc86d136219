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

func TestAnInstallAfterTheBundleAndItsClaimWereDeletedStartsEmpty(t *testing.T) {
	replay(t, []step{
		{op: opApply, who: "shop", shape: shape{claim: "data"}},
		{op: opLose, who: "shop", what: "bundle", n: 1},
		{op: opLose, who: "shop", what: "claim"},
		{op: opApply, who: "shop", shape: shape{code: "1", claim: "data"}},
	})
}

func TestSheafsOwnDeletionOfAJobAsksForNoRun(t *testing.T) {
	replay(t, []step{
		{op: opApply, who: "shop"},
		{op: opLinger, who: "shop", what: "jobs"},
		{op: opApply, who: "shop", shape: shape{schema: "2" + hangs, code: "3"}},
		{op: opApply, who: "shop", shape: shape{schema: "1", code: "3"}},
	})
}
