package plan

import (
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"sheaf.dev/sheaf/internal/drift"
	"sheaf.dev/sheaf/internal/inventory"
	"sheaf.dev/sheaf/internal/readiness"
	"sheaf.dev/sheaf/internal/redact"
	"sheaf.dev/sheaf/internal/verdict"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	"sheaf.dev/sheaf/pkg/store"
	"sheaf.dev/sheaf/pkg/watch"
)

// undatedGrace is how long an unchanged Ready=True with no generation is
// doubted after a change of spec.
const undatedGrace = 10 * time.Second

// Facts are all that bears on one resource.
type Facts struct {
	Kind watch.Kind
	Key  store.Key
	// Record is the resource's entry in the inventory.
	Record v1.ResourceStatus
	// Live is the object in the cluster, or nil if there is none.
	Live *unstructured.Unstructured
	// Outcomes are indexed as the Plan's resources. Only those that the resource needs are read.
	Outcomes []Outcome
	// BindsLate reports whether a storage class waits for the first consumer.
	BindsLate func(class string) bool
	Now       time.Time
}

// Outcome is where a resource stands after a pass.
type Outcome struct {
	Record v1.ResourceStatus
	// Live is the object, if it exists and is the Bundle's.
	Live *unstructured.Unstructured
	// Open says that dependents may go on.
	Open bool
	// Unknown says that an informer has not synced, so Record is as the last pass left it.
	Unknown bool
	// Secrets are the secret values that the object holds.
	Secrets redact.Secrets
	// Recheck is when the outcome changes with no event, if it does.
	Recheck time.Time
}

// With returns the outcome with a verdict, from which it removes the secrets.
func (o Outcome) With(v verdict.Verdict) Outcome {
	v.Message = o.Secrets.Scrub(v.Message)
	o.Record = v.Into(o.Record)
	return o
}

// Step is what a resource needs next. With a Write, the Outcome has no verdict yet.
type Step struct {
	Outcome
	Write *Write
}

// Next plans a resource.
func (r *Resource) Next(f Facts) Step {
	o := Outcome{Record: f.Record}
	if f.Live == nil || f.Live.GetUID() != f.Record.UID {
		o.Record.Tracking = v1.Tracking{}
	}
	if f.Live != nil {
		if !inventory.Owns(r.plan.Bundle, f.Record, f.Live) {
			o.Record.UID = ""
			return Step{Outcome: o.With(verdict.Error(v1.ReasonNotOwned, "%s %s exists and %s; delete it, or give the object another name",
				f.Live.GetKind(), f.Live.GetName(), inventory.Holder(f.Live)))}
		}
		o.Live, o.Record.UID = f.Live, f.Live.GetUID()
		if f.Live.GetDeletionTimestamp() != nil {
			return Step{Outcome: o.With(verdict.Progressing("%s; it will then be created again", inventory.Lingering(f.Live)))}
		}
	}

	v, unknown := r.gate(f)
	if o.Unknown = unknown; unknown {
		return Step{Outcome: o}
	}
	if !v.IsZero() {
		return Step{Outcome: o.With(v)}
	}
	wanted, v := r.render(f, &o.Secrets)
	if !v.IsZero() {
		return Step{Outcome: o.With(v)}
	}
	if w := decide(wanted, f.Live, o.Record.Tracking, f.Now); w != nil {
		return Step{o, w}
	}
	return Step{Outcome: r.judge(f, o)}
}

// Written completes a step with the server's answer to its Write.
func (r *Resource) Written(f Facts, s Step, answer *unstructured.Unstructured) Outcome {
	o := s.Outcome
	o.Live, o.Record.UID = answer, answer.GetUID()
	o.Record.Tracking = s.Write.Track(f.Live, answer, o.Record.Tracking)
	return r.judge(f, o)
}

// gate holds a resource back until each dependency has been Ready at its current spec.
func (r *Resource) gate(f Facts) (v verdict.Verdict, unknown bool) {
	var closed []string
	for _, need := range r.plan.Graph[r.Index] {
		switch o := f.Outcomes[need]; {
		case o.Unknown:
			return v, true
		case !o.Open:
			closed = append(closed, o.Record.Name)
		}
	}
	const named = 5
	if len(closed) > named {
		closed = append(closed[:named], fmt.Sprintf("and %d more", len(closed)-named))
	}
	if len(closed) > 0 {
		v = verdict.Blocked(v1.ReasonDependenciesNotReady, "waiting for %s", strings.Join(closed, ", "))
	}
	return v, false
}

// judge gives the verdict on an object that is as declared.
func (r *Resource) judge(f Facts, o Outcome) Outcome {
	subject := readiness.Subject{Object: o.Live, Kind: f.Kind}
	if class, _, _ := unstructured.NestedString(o.Live.Object, "spec", "storageClassName"); class != "" && f.BindsLate != nil {
		subject.BindsLate = f.BindsLate(class)
	}
	j := readiness.Judge(subject)

	t := &o.Record.Tracking
	trusted := drift.MarksOn(o.Live, *t).Time().Add(undatedGrace)
	if j.Undated && t.StaleStatus != "" && f.Now.Before(trusted) && t.StaleStatus == drift.Digest(o.Live.Object["status"]) {
		j.Verdict, o.Recheck = verdict.Progressing("its Ready condition names no generation, and has not changed since the spec did"), trusted
	} else {
		t.StaleStatus = ""
	}
	t.WasReady = t.WasReady || j.State == v1.StateReady
	o.Open = t.WasReady
	return o.With(j.Verdict)
}
