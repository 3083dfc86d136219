package plan

import (
	"fmt"

	"sheaf.dev/sheaf/internal/bundle/readiness"
	"sheaf.dev/sheaf/internal/bundle/redact"
	"sheaf.dev/sheaf/internal/status/verdict"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// judgeExternal plans a resource that only reads its object.
func (r *Resource) judgeExternal(f Facts) Outcome {
	o := Outcome{Record: f.Record}
	if v, unknown := r.checkDependencies(f); unknown || !v.IsZero() {
		return o.blocked(v, unknown)
	}
	if f.Live == nil {
		o.Record.UID, o.Record.Tracking = "", v1.Tracking{}
		return r.withTimeout(f, o, verdict.Blocked(v1.ReasonReferenceUnresolved, "waiting for %s %s to exist; the Bundle reads it, and does not create it", r.Kind.Kind, r.ObjectName))
	}

	o.Live, o.Current, o.Record.UID, o.Secrets = f.Live, true, f.Live.GetUID(), redact.In(f.Live)
	j := readiness.Judge(r.subject(f, f.Live))
	if j.Own.State == v1.StateError {
		j.Verdict = j.Own
	}
	// The spec of an external object is known only by its generation.
	t, spec := &o.Record.Tracking, fmt.Sprint(f.Live.GetUID(), "/", f.Live.GetGeneration())
	if j.State == v1.StateReady {
		t.Revision = spec
	}
	t.WasReady = t.Revision == spec
	o.Open = t.WasReady
	return r.withTimeout(f, o, j.Verdict)
}
