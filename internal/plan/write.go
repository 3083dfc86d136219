package plan

import (
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"sheaf.dev/sheaf/internal/drift"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// Action says why an object is written.
type Action string

// Actions.
const (
	// Create makes an object that is absent.
	Create Action = "create"
	// Update brings a change of the Bundle, or of a referenced value, to the object.
	Update Action = "update"
	// Repair undoes someone else's change.
	Repair Action = "repair"
)

// absent is a resource version that no object has. An apply that carries it
// creates an object, and conflicts with one that exists.
const absent = "1"

// Write is one server-side apply.
type Write struct {
	Action Action
	// Object carries preconditions: the apply conflicts unless the cluster still
	// holds exactly what the plan saw. So it never takes over a stranger's
	// object, nor restores an owner reference that was just removed.
	Object *unstructured.Unstructured
	Marks  drift.Marks
}

// decide returns the write that makes live what is wanted, or nil if it is.
func decide(wanted, live *unstructured.Unstructured, t v1.Tracking, now time.Time) *Write {
	w := &Write{Action: Create, Object: wanted, Marks: drift.NewMarks(drift.Digest(wanted.Object), now)}
	if live == nil {
		wanted.SetResourceVersion(absent)
		w.Marks.Stamp(wanted)
		return w
	}

	w.Action = Update
	if marks := drift.MarksOn(live, t); marks.Digest == w.Marks.Digest && marks.Revision != "" {
		if w.Marks = marks; marks.Revision == t.Revision {
			if drift.Fields(live) == t.Fields {
				return nil
			}
			w.Action = Repair
		}
	}
	wanted.SetUID(live.GetUID())
	wanted.SetResourceVersion(live.GetResourceVersion())
	w.Marks.Stamp(wanted)
	return w
}

// Track returns what to remember once the write has turned before, which may be nil, into after.
func (w *Write) Track(before, after *unstructured.Unstructured, prior v1.Tracking) v1.Tracking {
	t := w.Marks.Track(after)
	if before == nil {
		return t
	}
	known := drift.MarksOn(before, prior).Revision == prior.Revision
	// A change of labels alone leaves the generation, and what is known of the spec.
	sameSpec := t.Revision == prior.Revision || after.GetGeneration() != 0 && after.GetGeneration() == before.GetGeneration()
	switch status := after.Object["status"]; {
	case known && sameSpec:
		t.WasReady, t.StaleStatus = prior.WasReady, prior.StaleStatus
	case status != nil && after.GetGeneration() > 1:
		t.StaleStatus = drift.Digest(status)
	}
	return t
}
