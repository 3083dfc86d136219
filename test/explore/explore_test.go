package explore

import (
	"cmp"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"
)

var (
	seed      = flag.Uint64("seed", 1, "chooses the sequences")
	first     = flag.Int("first", 0, "the number of the first sequence")
	sequences = flag.Int("sequences", 15, "how many sequences to play")
	mostFound = flag.Int("failures", 1, "how many failures to shrink before the run ends")
)

func TestRandomSequencesKeepTheGuarantees(t *testing.T) {
	failures := 0
	for i := *first; i < *first+*sequences && failures < *mostFound; i++ {
		steps := draw(rand.New(rand.NewPCG(*seed, uint64(i))))
		if v := check(t, steps); v != nil {
			failures++
			steps, v = shrink(t, steps, v)
			t.Errorf("sequence %d of seed %d breaks %s: %s\n%s", i, *seed, v.guarantee, v.text, asTest(steps))
		}
	}
}

// check plays a sequence, and returns the first guarantee that it breaks, or nil.
func check(t *testing.T, steps []step) (found *violation) {
	t.Helper()
	inWorld(t, func(w *world) {
		if slices.ContainsFunc(steps, func(s step) bool { return s.shape.child == "instance" }) {
			w.apply(key{templates, "part"}, partTemplate)
			w.advance(time.Second)
		}
		if slices.ContainsFunc(steps, func(s step) bool { return s.op == opTwin }) {
			w.apply(key{templates, "twin"}, twinTemplate)
			w.advance(time.Second)
		}
		m, judged := newModel(), 0
		judge := func() {
			for _, c := range w.since(judged) {
				if judged++; found == nil {
					found = m.judge(c)
				}
			}
			if judged > w.MostChanges {
				found = cmp.Or(found, violates("G6", "Sheaf does not stop writing %s", w.since(w.MostChanges)[0].key))
			}
		}
		for _, s := range append(slices.Clip(steps), step{op: opHeal}, step{op: opWait, n: 200}) {
			if w.play(s) {
				m.hear(s)
			}
			if w.Settle(); !s.hurried {
				w.advance(moment)
			}
			judge()
			m.lagging = s.hurried || w.controller == nil || w.Holding() || w.field(shop, ".spec.suspend") == "true"
			if found == nil && !m.lagging {
				m.caughtUp()
				found = m.judgeReady(w)
			}
			if found != nil {
				break
			}
		}
		if found == nil {
			found = m.judgeEnd(w)
		}
		if found != nil {
			found.text += w.describe()
		}
	})
	return found
}

// replay is for the sequences that the explorer prints.
func replay(t *testing.T, steps []step) {
	t.Helper()
	if v := check(t, steps); v != nil {
		t.Errorf("%s is broken: %s", v.guarantee, v.text)
	}
}

// shrink drops steps, and then simplifies them, for as long as the same guarantee breaks.
func shrink(t *testing.T, steps []step, v *violation) ([]step, *violation) {
	try := func(smaller []step) bool {
		again := check(t, smaller)
		if again != nil && again.guarantee == v.guarantee {
			steps, v = smaller, again
		}
		return again == v
	}
	for progress := true; progress; {
		progress = false
		for i := len(steps) - 1; i >= 0; i-- {
			progress = try(slices.Delete(slices.Clone(steps), i, i+1)) || progress
		}
	}
	for _, simplify := range []func(*step){
		func(s *step) { s.hurried = false }, func(s *step) { s.shape.child = "" }, func(s *step) { s.shape.password = false },
		func(s *step) { s.shape.claim, s.shape.policy = "", "" }, func(s *step) { s.shape.history = "" }, func(s *step) { s.shape.schema = "" },
	} {
		smaller := slices.Clone(steps)
		for i := range smaller {
			simplify(&smaller[i])
		}
		if !slices.Equal(smaller, steps) {
			try(smaller)
		}
	}
	return steps, v
}

func asTest(steps []step) string {
	var out strings.Builder
	out.WriteString("func TestFound(t *testing.T) {\n\treplay(t, []step{\n")
	for _, s := range steps {
		fmt.Fprintf(&out, "\t\t%s,\n", s)
	}
	return out.String() + "\t})\n}"
}
