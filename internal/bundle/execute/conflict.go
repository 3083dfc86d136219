package execute

import (
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"

	"sheaf.dev/sheaf/internal/bundle/drift"
	"sheaf.dev/sheaf/internal/bundle/plan"
	"sheaf.dev/sheaf/internal/kube"
	"sheaf.dev/sheaf/internal/status/verdict"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

const (
	// freeRepairs is how many repairs in a row may be undone before that counts as a conflict.
	freeRepairs = 5
	// stableAfter is how long a repair must last to end the series.
	stableAfter = 10 * time.Second
	// During a conflict, the pause between repairs doubles from firstPause up to lastPause.
	firstPause, lastPause = 5 * time.Second, 30 * time.Second
)

// conflict is a series of repairs of one object.
type conflict struct {
	repairs    int
	repairedAt time.Time
	// pauses has the time that the next repair must wait.
	pauses wait.Backoff
	// undone says that the last repair did not last.
	undone bool
	// cause names the conflicting field manager and the field.
	cause string
}

func (c conflict) verdict() verdict.Verdict {
	return verdict.Error(v1.ReasonFieldConflict,
		"%s; Sheaf repairs it about twice a minute. Stop that, or remove the field from the Bundle, or list it in ignoreFields", c.cause)
}

// updateConflict calls change on an object's series of repairs, under the lock, and returns the result.
func (r *Requests) updateConflict(key kube.Key, change func(*conflict)) conflict {
	r.mu.Lock()
	defer r.mu.Unlock()
	c := r.memory.conflicts[key]
	if !c.undone && r.Since(c.repairedAt) >= stableAfter {
		c = conflict{}
	}
	change(&c)
	delete(r.memory.conflicts, key)
	if c.repairs > 0 {
		if r.memory.conflicts == nil {
			r.memory.conflicts = map[kube.Key]conflict{}
		}
		r.memory.conflicts[key] = c
	}
	return c
}

// pauseRepair refuses a repair that comes too soon in a conflict. The repair is delayed, never dropped.
func (r *Requests) pauseRepair(key kube.Key, live *unstructured.Unstructured, w *plan.Write) error {
	if w.Action != plan.Repair {
		return nil
	}
	c := r.updateConflict(key, func(c *conflict) {
		if c.repairs >= freeRepairs {
			c.undone, c.cause = true, w.Edit(live).Repeatedly()
		}
	})
	if c.repairs < freeRepairs {
		return nil
	}
	due := c.repairedAt.Add(c.pauses.Duration)
	if !r.Now().Before(due) {
		return nil
	}
	r.WakeAt(due)
	return Refusal{c.verdict()}
}

// noteWrite counts a repair that succeeded. Any other write ends the series.
func (r *Requests) noteWrite(key kube.Key, w *plan.Write) {
	r.updateConflict(key, func(c *conflict) {
		c.repairs, c.repairedAt, c.undone = c.repairs+1, r.Now(), false
		switch {
		case w.Action != plan.Repair:
			*c = conflict{}
		case c.repairs == freeRepairs:
			c.pauses = doubling(firstPause, lastPause)
		default:
			c.pauses.Step()
		}
	})
}

// describeRepair says what a write has undone, or returns "". In a conflict, the status says it already.
func (r *Requests) describeRepair(key kube.Key, live *unstructured.Unstructured, w *plan.Write) string {
	switch {
	case w.Action != plan.Repair && len(w.Removes) == 0, r.updateConflict(key, func(*conflict) {}).cause != "":
		return ""
	case w.Action != plan.Repair:
		return "the update also removed " + drift.DescribeExtras(w.Removes)
	}
	edit := w.Edit(live)
	message := edit.Once() + "; Sheaf restored what the Bundle declares"
	if len(w.Removes) > 0 {
		message += ", and removed " + drift.DescribeExtras(w.Removes)
	}
	if edit.Appended {
		message += ". That list is atomic, so the added items are gone; to keep them, declare them, or put the list in ignoreFields"
	}
	// "kubectl rollout undo" is the kubectl command that changes a workload with the field manager "kubectl", with no suffix.
	if key.Kind.Group == appsv1.GroupName && edit.Manager == "kubectl" {
		message += fmt.Sprintf(". To go back to an earlier release, set spec.history and run: sheaf rollback %s -n %s", r.bundle.Name, r.bundle.Namespace)
	}
	return message
}

// reportConflict keeps a conflict in the status until a repair has lasted. Otherwise the status would flap.
func (r *Requests) reportConflict(key kube.Key, o plan.Outcome) plan.Outcome {
	// If the object is as declared, the other client has reverted its own change.
	c := r.updateConflict(key, func(c *conflict) { c.undone = c.undone && !o.Current })
	if c.cause == "" || !o.Current {
		return o
	}
	r.WakeAt(c.repairedAt.Add(stableAfter))
	return o.With(c.verdict())
}
