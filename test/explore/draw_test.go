package explore

import (
	"math/rand/v2"
	"slices"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// drawing is one sequence that is being drawn. Each shape is a small change of the last one of its owner, as people make them.
type drawing struct {
	*rand.Rand
	shapes map[string]shape
}

func pick[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

// draw returns a sequence about either the Bundle shop, or a template with two tenants.
func draw(r *rand.Rand) (steps []step) {
	d := drawing{r, map[string]shape{}}
	first := shape{
		claim: pick(r, "", "data", "data"), policy: pick(r, "", "Delete"), password: r.IntN(3) == 0,
		child: pick(r, "", "", "", "bundle", "instance"), history: pick(r, "", "Stall", "Stall", "Rollback"),
	}
	next := d.forShop
	if r.IntN(5) < 2 {
		d.shapes["shop"] = first
		steps = []step{{op: opApply, who: "shop", shape: first}}
	} else {
		next, d.shapes["template"], d.shapes["a"] = d.forTemplate, first, shape{claim: pick(r, "", "extra")}
		steps = []step{{op: opPublish, shape: first}, {op: opApply, who: "a", shape: d.shapes["a"]}, {op: opApply, who: "b"}}
		if r.IntN(3) == 0 {
			steps = slices.Insert(steps, 1, pick(r, step{op: opTwin, who: "a", on: true}, step{op: opInput, on: true}))
		}
	}
	for range 4 + r.IntN(7) {
		s := next()
		s.hurried = r.IntN(5) == 0
		steps = append(steps, s)
		if s.op == opPublish && r.IntN(3) == 0 {
			steps = append(steps, d.duringRollout())
		}
	}
	return steps
}

func (d drawing) forShop() step {
	const who = "shop"
	switch n := d.IntN(21); {
	case n < 8:
		return step{op: opApply, who: who, shape: d.change(who, true)}
	case n < 12:
		return step{op: opRollBack, who: who, on: d.IntN(2) == 0}
	case n < 13:
		return step{op: opSuspend, on: d.IntN(3) > 0}
	case n < 14:
		return step{op: opRestore, who: who}
	case n < 16:
		return step{op: opLose, who: who, what: pick(d.Rand, "claim", "claim", "password")}
	}
	return d.forAny(who)
}

func (d drawing) forTemplate() step {
	who := pick(d.Rand, "a", "a", "b")
	switch n := d.IntN(47); {
	case n < 10:
		return step{op: opPublish, shape: d.change("template", true), what: pick(d.Rand, "", "Revert")}
	case n < 17:
		return step{op: opApply, who: who, shape: d.change(who, false)}
	case n < 20:
		return step{op: opRollBack, who: who}
	case n < 21:
		return step{op: opRollBack, who: "template"}
	case n < 25:
		return step{op: opPin, who: who, n: pick(d.Rand, 0, 1, 1, 2)}
	case n < 26:
		return step{op: opSkip, who: who, on: d.IntN(3) > 0}
	case n < 27:
		return step{op: opRetry, who: "template"}
	case n < 28:
		return step{op: opNarrow}
	case n < 32:
		return step{op: opWait, n: pick(d.Rand, 10, 20, 70)}
	case n < 34:
		return step{op: opVersion, what: pick(d.Rand, "v1", "v2", "v2", "v3")}
	case n < 37:
		return step{op: opInput, on: d.IntN(2) == 0}
	case n < 39:
		return step{op: opTwin, who: who, on: d.IntN(3) > 0}
	}
	return d.forAny(who)
}

// duringRollout is something that happens to the first tenant while it moves, or to what the rollout needs.
func (d drawing) duringRollout() step {
	typo := d.shapes["a"]
	typo.code = bad
	return pick(d.Rand,
		step{op: opApply, who: "a", shape: typo},
		step{op: opApply, who: "a", shape: typo},
		step{op: opRollBack, who: "a"},
		step{op: opLose, who: "a", what: "revision"},
	)
}

func (d drawing) forAny(who string) step {
	return pick(d.Rand,
		step{op: opRetry, who: who},
		step{op: opFinish, on: d.IntN(3) > 0},
		step{op: opDelete, who: who, what: string(pick(d.Rand, metav1.DeletePropagationBackground, metav1.DeletePropagationForeground))},
		step{op: opLose, who: who, what: pick(d.Rand, "claim", "password", "job"), n: d.IntN(2)},
		step{op: opLose, who: who, what: pick(d.Rand, "bundle", "history", "revision"), n: d.IntN(2)},
		step{op: opHold, what: pick(d.Rand, "bundles", "apps", "bundletemplates", "bundletemplaterevisions", "jobs", "persistentvolumeclaims", "configmaps")},
		step{op: opLinger, who: who, what: pick(d.Rand, "jobs", "jobs", "claims")},
		step{op: opCrash, n: 1 + d.IntN(8)},
		step{op: opStop},
		step{op: opHeal},
	)
}

// change returns an owner's next shape. A tenant's inputs have only a schema, a code and the claim "extra".
func (d drawing) change(who string, whole bool) shape {
	s, version := d.shapes[who], strconv.Itoa(1+d.IntN(3))
	changes := []func(){
		func() { s.schema = version + pick(d.Rand, "", "", "", fails, hangs) },
		func() { s.code = version + pick(d.Rand, "", "", bad) },
		func() { s.code = version + pick(d.Rand, "", "", bad) },
		func() { s.claim = pick(d.Rand, "", "extra") },
	}
	if whole {
		changes = append(changes[:3],
			func() { s.claim = pick(d.Rand, "", "data", "moved") },
			func() { s.policy = pick(d.Rand, "", "Retain", "Delete") },
			func() { s.password = !s.password },
			func() { s.child = pick(d.Rand, "", "bundle", "instance") },
			func() { s.history = pick(d.Rand, "", "Stall", "Rollback") },
		)
	}
	for range 1 + d.IntN(2) {
		pick(d.Rand, changes...)()
	}
	d.shapes[who] = s
	return s
}
