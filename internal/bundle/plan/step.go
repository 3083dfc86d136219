package plan

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"sheaf.dev/sheaf/internal/bundle/drift"
	"sheaf.dev/sheaf/internal/bundle/inventory"
	"sheaf.dev/sheaf/internal/bundle/limit"
	"sheaf.dev/sheaf/internal/bundle/readiness"
	"sheaf.dev/sheaf/internal/bundle/redact"
	"sheaf.dev/sheaf/internal/bundle/reference"
	"sheaf.dev/sheaf/internal/kube"
	"sheaf.dev/sheaf/internal/status/verdict"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// undatedGrace is how long, after a change of spec, Sheaf distrusts an unchanged status that has no current observedGeneration.
const undatedGrace = 10 * time.Second

// Suspended is the verdict on an object that needs a write, and may not get one.
var Suspended = verdict.Blocked(v1.ReasonSuspended, "the object is not as declared, and the Bundle is suspended; unset spec.suspend")

// Facts are all that one resource depends on.
type Facts struct {
	Kind kube.Kind
	Key  kube.Key
	// Record is the resource's entry in the inventory.
	Record v1.ResourceStatus
	// Live is the object in the cluster, or nil if there is none.
	Live *unstructured.Unstructured
	// Outcomes are indexed as the Plan's resources. Only those that the resource needs are read.
	Outcomes []Outcome
	// BindsLate reports whether a storage class waits for the first consumer.
	BindsLate func(class string) bool
	// Moving counts the ready pods of a Deployment that it does not count itself, because they are being moved.
	Moving int64
	// Guess, if set, may supply a reference's value in place of its source. It is for previews.
	Guess func(ref *reference.Reference, source map[string]any) (any, bool)
	// AssumeFinished takes a running Job as finished. It is for previews.
	AssumeFinished bool
	// Meter, if set, counts the cost of expressions and paths.
	Meter *limit.Meter
	Now   time.Time
}

// Outcome is the state of a resource after a pass.
type Outcome struct {
	Record v1.ResourceStatus
	// Live is the object, if it exists and is the Bundle's or a spec.reference.
	Live *unstructured.Unstructured
	// Current says that Live is as declared.
	Current bool
	// Open says that dependents may be written.
	Open bool
	// Unknown says that an informer has not synced, so Record is as the last pass left it.
	Unknown bool
	// Secrets are the secret values that the object holds.
	Secrets redact.Secrets
	// Recheck is when the outcome changes with no event, if it does.
	Recheck time.Time
	// Postponed describes a repair that waits for the object's next change.
	Postponed string
}

// With returns the outcome with a verdict, from which it removes the secrets.
func (o Outcome) With(v verdict.Verdict) Outcome {
	v.Message = o.Secrets.Scrub(v.Message)
	o.Record = v.Into(o.Record)
	return o
}

// blocked is With for a resource that is waiting for its dependencies, so its timeout does not run.
// While a dependency is unknown, the record keeps its last verdict.
func (o Outcome) blocked(v verdict.Verdict, unknown bool) Outcome {
	if unknown {
		o.Unknown = true
		return o
	}
	o.Record.UnreadySince, o.Record.Progress = nil, nil
	return o.With(v)
}

// Step is what a resource needs next. If Write, Patch or Rerun is set, the Outcome has no verdict yet.
type Step struct {
	Outcome
	// Write is to be applied.
	Write *Write
	// Patch is to be sent, and the resource planned again with the Outcome's record.
	Patch *kube.MetadataPatch
	// Rerun says to delete the object, and plan again.
	Rerun bool

	run string
}

// Next plans a resource.
func (r *Resource) Next(f Facts) Step {
	if v := tooDeep(f.Live); !v.IsZero() {
		return Step{Outcome: Outcome{Record: f.Record}.With(v)}
	}
	if r.External() {
		return Step{Outcome: r.judgeExternal(f)}
	}
	s := r.next(f)
	if r.plan.Bundle.Spec.Suspend && (s.Write != nil || s.Patch != nil || s.Rerun) {
		if s.Patch != nil {
			s.Record = f.Record // The step's record would be true only after the patch.
		}
		return Step{Outcome: s.With(Suspended)}
	}
	return s
}

func (r *Resource) next(f Facts) Step {
	o, v := r.checkOwner(f)
	if v = cmp.Or(r.checkLineage(f), v); !v.IsZero() {
		return Step{Outcome: o.With(v)}
	}
	if patch := r.takeCustody(f, &o); patch != nil {
		return Step{Outcome: o, Patch: patch}
	}
	if r.holdFor(r.missingData(f), &o) {
		return Step{Outcome: o}
	}
	if v, unknown := r.checkDependencies(f); unknown || !v.IsZero() {
		return Step{Outcome: o.blocked(v, unknown)}
	}
	if o.Live != nil && o.Live.GetDeletionTimestamp() == nil && r.keptInRollback() && !r.isJob() {
		return Step{Outcome: r.keptOutcome(f, o)}
	}
	rendered, v := r.render(f, &o.Secrets)
	if !v.IsZero() {
		return Step{Outcome: o.With(v)}
	}
	edits := r.findManualEdits(f, f.Live, rendered.object)
	o.noteManualEdits(edits)
	o.Record.UsedKeys = rendered.usedKeys
	s := Step{Outcome: o, run: rendered.run}

	if f.Live == nil && r.succeededBefore(s.Record) {
		s.Record.Job = v1.JobRun{Run: s.run, Outcome: v1.StateReady}
	}
	if r.restoreRun(f, &s, rendered) {
		return s
	}
	if expired, ok := r.expiredRun(f, s.Outcome, s.run, rendered.object); ok {
		return Step{Outcome: expired}
	}
	switch {
	case r.holdFor(r.missingRun(f, s.run), &s.Outcome):
	case f.Live != nil && f.Live.GetDeletionTimestamp() != nil:
		s.Outcome = o.With(verdict.Progressing("%s; it will then be created again", inventory.DescribeDeletion(f.Live)))
	case o.Live != nil && r.reruns(o.Live):
		s.Rerun, s.Record.Missing = true, &v1.Missing{Accepted: true}
	default:
		s.Write = r.write(f, &s.Outcome, rendered, edits)
		if s.Write == nil {
			s.Outcome = r.judge(f, s)
			s.Postponed = r.postponed(rendered.object, f.Live)
		} else {
			r.noteReplacedRun(&s)
		}
	}
	return s
}

// Written completes a step with the server's answer to its Write.
func (r *Resource) Written(f Facts, s Step, answer *unstructured.Unstructured) Outcome {
	prior := s.Record.Tracking
	s.Live, s.Record.UID, s.Record.Released = answer, answer.GetUID(), r.retained()
	s.Record.Tracking = s.Write.Track(f.Live, answer, prior)
	if s.Record.Tracking.Revision != prior.Revision {
		s.Record.UnreadySince, s.Record.Progress = nil, nil
	}
	if r.tracksChanges(s.Record) && r.changes(f, s) {
		s.Record.ChangedIn = r.plan.Bundle.Generation
	}
	s.Record.Adopted = s.Write.Adopts || s.Record.Adopted && f.Live != nil
	s.noteManualEdits(r.findManualEdits(f, answer, s.Write.Object))
	return r.judge(f, s)
}

// Refused completes a step whose write, which may be nil, has not happened. A wait counts against the resource's timeout.
func (r *Resource) Refused(f Facts, o Outcome, w *Write, why verdict.Verdict) Outcome {
	// Dependents can use an object although another client keeps changing it, but not one that has never had its new spec.
	o.Open = why.Reason == v1.ReasonFieldConflict && o.Record.Tracking.WasReady && w != nil && w.Action == Repair
	if why.State == v1.StateInProgress {
		return r.withTimeout(f, o, why)
	}
	return o.With(why)
}

// Unreachable is the outcome of a resource whose object Sheaf may not touch.
func (r *Resource) Unreachable(f Facts, why verdict.Verdict) Outcome {
	v, unknown := r.checkDependencies(f)
	if v.State == v1.StateSkipped {
		why = v
	} else if r.Optional && (why.Reason == v1.ReasonKindNotFound || why.Reason == v1.ReasonKindNotEnabled) {
		why.State = v1.StateSkipped
	}
	return Outcome{Record: f.Record}.blocked(why, unknown)
}

// OutOfReach is Unreachable for an object that exists. The Bundle stalls, even if the resource is optional. If
// the object could be read, and is ready and as declared, its dependents are not blocked.
func (r *Resource) OutOfReach(f Facts, why verdict.Verdict) Outcome {
	why.State = v1.StateError
	if why.Reason == v1.ReasonKindNotEnabled {
		why.Message += "; it was opted in before, and an upgrade of its operator may have replaced it without the annotation. Set any rule or class again that sheaf enable has not seen"
	}
	o := Outcome{Record: f.Record}
	if f.Live != nil && f.Live.GetUID() == f.Record.UID {
		s := r.Next(f)
		o.Live, o.Open, o.Secrets, o.Unknown = s.Live, s.Open, s.Secrets, s.Unknown
	}
	return o.blocked(why, o.Unknown)
}

// checkDependencies blocks a resource until each dependency has been Ready at its current spec.
// unknown says that the state of a dependency, or of a ConfigMap or Secret that the pods use, is not known yet.
func (r *Resource) checkDependencies(f Facts) (v verdict.Verdict, unknown bool) {
	var closed []string
	for i, need := range r.plan.Graph[r.Index] {
		switch source := f.Outcomes[need]; {
		case source.Unknown:
			unknown = true
		// A Job's TTL may have deleted it together with its config digests, so it waits until each digest can be computed again.
		case r.isJob() && !source.Current && source.Record.State != v1.StateSkipped && slices.Contains(r.configs, r.plan.Resources[need]):
			if !slices.Contains(closed, source.Record.Name) {
				closed = append(closed, source.Record.Name)
			}
		case i >= r.needs:
		case source.Record.State == v1.StateSkipped:
			v = verdict.Verdict{State: v1.StateSkipped, Reason: v1.ReasonDependenciesNotReady, Message: "skipped with " + source.Record.Name}
		case !source.Open:
			closed = append(closed, source.Record.Name)
		}
	}
	if v.IsZero() && len(closed) > 0 {
		v = verdict.Blocked(v1.ReasonDependenciesNotReady, "waiting for %s", verdict.List(closed, mostNames))
	}
	return v, unknown
}

func (r *Resource) subject(f Facts, live *unstructured.Unstructured) readiness.Subject {
	s := readiness.Subject{Object: live, Kind: f.Kind, Rules: readiness.Rules{Ready: r.ReadyWhen, Failed: r.FailedWhen}, Meter: f.Meter}
	if f.Moving > 0 && f.Record.Tracking.WasReady {
		s.Object = readiness.WithMovingPods(live, f.Moving)
	}
	if class, _, _ := unstructured.NestedString(live.Object, "spec", "storageClassName"); class != "" && f.BindsLate != nil {
		s.BindsLate = f.BindsLate(class)
	}
	return s
}

// judge gives the verdict on an object that is as declared.
func (r *Resource) judge(f Facts, s Step) Outcome {
	o := s.Outcome
	j := readiness.Judge(r.subject(f, o.Live))
	o.Current, o.Record.Missing, o.Record.Generated.Keys = true, nil, r.generatedKeys(o.Record, o.Live)

	t := &o.Record.Tracking
	if r.isJob() {
		t.StaleStatus = "" // What a Job runs cannot change, so its status is never about an earlier spec.
	}
	j.Verdict, o.Recheck = trustedVerdict(j, o.Live, t, f.Now, r.timeout > 0)
	if r.runs() && s.run != "" {
		r.noteRun(&o, s.run, j.Verdict)
	}
	t.WasReady = t.WasReady || j.State == v1.StateReady
	o.Open = t.WasReady
	return r.withDeadline(f, o, j.Verdict)
}

// trustedVerdict returns the verdict to report, given that the status may be about an earlier spec, and the time
// at which to check again. timed says that the resource has a timeout, which ends the wait.
func trustedVerdict(j readiness.Judgement, live *unstructured.Unstructured, t *v1.Tracking, now time.Time, timed bool) (v verdict.Verdict, recheck time.Time) {
	trusted := drift.AnnotationsOf(live, *t).Time().Add(undatedGrace)
	early := now.Before(trusted)
	unchanged := t.StaleStatus != "" && t.StaleStatus == drift.Digest(live.Object["status"])
	switch own := j.Own.State; {
	// observedGeneration is behind, so readyWhen counts only if the status has changed and undatedGrace has passed. A failure needs one of these.
	case own == v1.StateReady && early, own == v1.StateError && early && unchanged:
		return j.Verdict, trusted
	case own == v1.StateReady && !unchanged, own == v1.StateError:
		return j.Own, recheck
	case j.Outdated:
		return j.Verdict, recheck
	case j.Undated && unchanged && early:
		return verdict.Progressing("its status has no observedGeneration, and has not changed since the spec did"), trusted
	// The failure may be that of the earlier spec, and the new spec may fix it.
	case j.Undated && unchanged && timed && j.State == v1.StateError:
		return verdict.Progressing("its status has not changed since the spec did: %s", j.Message), recheck
	}
	t.StaleStatus = ""
	return j.Verdict, recheck
}
