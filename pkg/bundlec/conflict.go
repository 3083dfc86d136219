package bundlec

import (
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"sheaf.dev/sheaf/internal/bundle/drift"
	"sheaf.dev/sheaf/internal/bundle/plan"
	"sheaf.dev/sheaf/internal/kube"
	"sheaf.dev/sheaf/internal/status/verdict"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

const (
	// freeRepairs is how many repairs in a row may be undone before it counts as a conflict.
	freeRepairs = 5
	// truce is how long a repair must hold to end the row.
	truce = 10 * time.Second
	// The pause between repairs in a conflict doubles from the first to the last.
	firstPause, lastPause = 5 * time.Second, 30 * time.Second
)

// conflict is a row of repairs of one object.
type conflict struct {
	repairs    int
	repairedAt time.Time
	// undone says that the last repair did not hold.
	undone bool
	rival  string
}

func (c conflict) verdict() verdict.Verdict {
	return verdict.Error(v1.ReasonFieldConflict,
		"%s; Sheaf repairs it about twice a minute. Stop that, or drop the field from the Bundle, or list it in ignoreFields", c.rival)
}

func (p *pass) conflictOver(key kube.Key) conflict {
	p.mu.Lock()
	defer p.mu.Unlock()
	c := p.memory.conflicts[key]
	if !c.undone && p.clock.Since(c.repairedAt) >= truce {
		delete(p.memory.conflicts, key)
		return conflict{}
	}
	return c
}

func (p *pass) noteConflict(key kube.Key, c conflict) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if delete(p.memory.conflicts, key); c.repairs > 0 {
		p.memory.conflicts[key] = c
	}
}

// pause says why a repair must wait, if it must. The work is put off, never dropped.
func (p *pass) pause(t target, live *unstructured.Unstructured, w *plan.Write) verdict.Verdict {
	c := p.conflictOver(t.key)
	if w.Action != plan.Repair || c.repairs < freeRepairs {
		return verdict.Verdict{}
	}
	c.undone, c.rival = true, drift.DescribeConflict(w.Object, live)
	p.noteConflict(t.key, c)
	due := c.repairedAt.Add(min(firstPause<<min(c.repairs-freeRepairs, 8), lastPause))
	if !p.clock.Now().Before(due) {
		return verdict.Verdict{}
	}
	p.wakeAt(due)
	return c.verdict()
}

// repaired notes a write that went through. Any but a repair ends the row.
func (p *pass) repaired(t target, w *plan.Write) {
	if w.Action != plan.Repair {
		p.noteConflict(t.key, conflict{})
		return
	}
	driftRepairs.Inc()
	c := p.conflictOver(t.key)
	c.repairs, c.repairedAt, c.undone = c.repairs+1, p.clock.Now(), false
	p.noteConflict(t.key, c)
}

// simmering keeps a conflict in the status until a repair has held, or the
// status would flap with each round.
func (p *pass) simmering(t target, o plan.Outcome) plan.Outcome {
	c := p.conflictOver(t.key)
	if c.rival == "" || !o.Current {
		return o
	}
	if c.undone { // The rival has put it right itself.
		c.undone = false
		p.noteConflict(t.key, c)
	}
	p.wakeAt(c.repairedAt.Add(truce))
	return o.With(c.verdict())
}
