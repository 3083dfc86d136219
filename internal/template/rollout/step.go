package rollout

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"sheaf.dev/sheaf/internal/status/verdict"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// stallGrace is how long an instance must be stalled before it halts a rollout. An object
// that passes from one Bundle to another stalls one of them briefly.
const stallGrace = 10 * time.Second

// Facts are all that a step of a rollout depends on.
type Facts struct {
	Template  *v1.BundleTemplate
	Settings  Settings
	Instances []Instance
	ChangeOf  func(Instance) Change
	// Stable is the newest revision that has once reached every instance, or 0.
	Stable int64
	Now    time.Time
}

// Step is the next state of a rollout.
type Step struct {
	Status  v1.RolloutStatus
	Counts  v1.InstanceCounts
	Verdict verdict.Verdict
	// Done says that the revision has reached every instance that can take it.
	Done bool
	// Recheck is when a soak or a timeout ends, if one does.
	Recheck time.Time
}

// Restart returns the state in which the rollout of a new revision begins. The instances in flight stay listed.
func Restart(s v1.RolloutStatus) v1.RolloutStatus { return v1.RolloutStatus{Moving: s.Moving} }

type stepper struct {
	Facts
	Step
	target int64
	byKey  map[types.NamespacedName]Instance
}

// Next returns the next state of a rollout. It ends the moves of instances that are over, and allows further instances to move.
func Next(f Facts) Step {
	s := &stepper{Facts: f, Step: Step{Status: *f.Template.Status.Rollout.DeepCopy()}, target: f.Template.Status.Revision, byKey: map[types.NamespacedName]Instance{}}
	for _, in := range f.Instances {
		s.byKey[in.Key()] = in
		s.count(in)
	}
	if retry := f.Template.Annotations[v1.AnnotationRetry]; s.Status.Halted != "" && retry != "" && retry != s.Status.Retry {
		s.resume()
	}
	if s.Status.Halted == "" {
		s.settleMoves()
	}
	if s.Status.Halted != "" {
		s.halt()
	} else {
		s.advance()
	}
	return s.Step
}

func (s *stepper) count(in Instance) {
	s.Counts.Total++
	if in.Status.TemplateRevision == s.target {
		s.Counts.Updated++
	}
	if in.is(v1.ConditionReady) {
		s.Counts.Ready++
	}
	if s.Settings.Skips(in) {
		s.Counts.Pinned++
	}
}

func (s *stepper) resume() {
	s.Status = Restart(s.Status)
	for i := range s.Status.Moving {
		s.begin(&s.Status.Moving[i])
	}
}

// begin starts the clocks of a move, or starts them again.
func (s *stepper) begin(m *v1.InstanceMove) {
	m.AllowedAt, m.Since, m.ReadySince, m.StalledSince = s.now(), nil, nil, nil
}

func (s *stepper) settleMoves() {
	var moving []v1.InstanceMove
	for _, m := range s.Status.Moving {
		over := s.settle(&m)
		if !over {
			moving = append(moving, m)
		}
	}
	s.Status.Moving = moving
}

// settle updates a move, and reports whether it is over. A failed one stays, so that the next revision goes to that instance first.
func (s *stepper) settle(m *v1.InstanceMove) (over bool) {
	in, exists := s.byKey[keyOf(*m)]
	current := m.Revision == s.target
	m.Generation, m.AllowedAt = cmp.Or(m.Generation, in.Generation), cmp.Or(m.AllowedAt, s.now()) // Format revision 1 stored neither.
	switch at := in.Status.TemplateRevision; {
	case !exists, in.Deleting, s.Settings.Skips(in):
		return true
	case at == 0:
		return true // It has been created again.
	case at < m.Revision && current:
		return s.awaitStart(m, in)
	case at < m.Revision && m.Since != nil:
		return true // It has been reverted.
	case at > m.Revision:
		m.Revision = at // The instance has taken a newer revision that did not change its Bundle.
		return s.settle(m)
	case in.Generation != m.Generation, in.Status.Rollback.Refused != "":
		return true // Its author has acted since, so its state says nothing about the revision.
	}
	m.Since = cmp.Or(m.Since, s.now())
	stalled, since := in.is(v1.ConditionStalled), cmp.Or(m.StalledSince, s.now())
	m.StalledSince = nil
	if in.is(v1.ConditionReady) && in.Status.TemplateRevision == m.Revision {
		// A later transition means that the instance was not Ready for a time between two steps.
		if m.ReadySince == nil || in.ready().LastTransitionTime.After(m.ReadySince.Time) {
			m.ReadySince = s.now()
		}
		over = s.passed(m.ReadySince.Add(s.Settings.Soak))
		s.Status.Proven = s.Status.Proven || over && current
		return over
	}
	m.ReadySince = nil
	switch {
	case m.WasUnready:
		// An instance that was already unready, and is no worse now, must not block the others until its timeout.
		same := in.reason() == m.UnreadyReason && !slices.Contains([]v1.Reason{v1.ReasonRequestFailed, v1.ReasonRequestKeepsFailing, v1.ReasonWatchFailed}, m.UnreadyReason)
		return stalled || same && s.passed(m.Since.Add(s.Settings.Soak)) || s.passed(m.Since.Add(s.Settings.Timeout))
	case !current:
		return false
	case stalled && !s.passed(since.Add(stallGrace)):
		m.StalledSince = since
	case stalled:
		s.fail(in, fmt.Sprintf("(%s): %s", in.ready().Reason, in.ready().Message))
	case s.passed(m.Since.Add(s.Settings.Timeout)):
		s.fail(in, fmt.Sprintf("(%s): not Ready within %s: %s", v1.ReasonTimeout, s.Settings.Timeout, in.ready().Message))
	}
	return false
}

// awaitStart updates the move of an instance that has not taken the revision yet, and reports whether it is over.
func (s *stepper) awaitStart(m *v1.InstanceMove, in Instance) (over bool) {
	if s.ChangeOf(in) == Invalid {
		return true
	}
	if in.Generation != m.Generation {
		m.Generation, m.WasUnready = in.Generation, true
	}
	if s.passed(m.AllowedAt.Add(s.Settings.Timeout)) && s.Status.Halted == "" {
		s.Status.Unmoved = true
		s.fail(in, fmt.Sprintf("(%s): it has not taken the revision within %s, and its status says: %s",
			v1.ReasonTimeout, s.Settings.Timeout, cmp.Or(in.ready().Message, "nothing")))
	}
	return false
}

func (s *stepper) now() *metav1.MicroTime {
	return new(metav1.NewMicroTime(s.Now.Truncate(time.Microsecond)))
}

// passed reports whether the time t has come. If it has not, passed makes sure that Recheck is no later than t.
func (s *stepper) passed(t time.Time) bool {
	if t.After(s.Now) && (s.Recheck.IsZero() || t.Before(s.Recheck)) {
		s.Recheck = t
	}
	return !t.After(s.Now)
}

func (s *stepper) fail(in Instance, cause string) {
	s.Status.Halted = cmp.Or(s.Status.Halted, verdict.Shorten(fmt.Sprintf("instance %s failed %s", in.Key(), cause), verdict.MaxMessage))
	s.Status.Retry = s.Template.Annotations[v1.AnnotationRetry]
}

func (s *stepper) halt() {
	s.Status.Reverted = s.Status.Reverted || s.Settings.Reverts && s.Stable != s.target && !s.Status.Unmoved
	state := "The instances that have moved stay on it"
	if s.Status.Reverted {
		state = "It is reverted"
		for _, in := range s.Instances {
			if at := in.Status.TemplateRevision; reverts(s.Status, at, s.target, s.Stable) && !s.Settings.Skips(in) {
				state = fmt.Sprintf("It is being reverted; %s still runs revision %d (%s)", in.Key(), at, in.ready().Reason)
			}
		}
	}
	first := "first retry, pin or skip that instance, and "
	if s.Status.Reverted {
		first = ""
	}
	s.Verdict = verdict.Error(v1.ReasonRolloutHalted, "revision %d is halted, because %s. %s. Fix the template or, to go on with it, %srun sheaf retry on the template, which gives the annotation %s a new value",
		s.target, s.Status.Halted, state, first, v1.AnnotationRetry)
}

// advance allows moves within the first wave that is not finished.
func (s *stepper) advance() {
	moving := map[types.NamespacedName]int{}
	wave, forTarget := s.Settings.Waves(), 0
	for i, m := range s.Status.Moving {
		moving[keyOf(m)] = i
		if m.Revision == s.target {
			wave, forTarget = min(wave, s.Settings.Wave(s.byKey[keyOf(m)])), forTarget+1
		}
	}
	pending, unchanged, invalid := s.behind()
	for _, in := range pending {
		wave = min(wave, s.Settings.Wave(in))
	}
	s.Status.Wave, s.Done = wave, len(pending)+len(s.Status.Moving)+unchanged == 0
	s.describe(invalid)

	// Instances that are still moving to an older revision go first, since they need no further slot.
	rank := func(in Instance) int {
		if _, listed := moving[in.Key()]; listed {
			return 0
		} else if in.Works() {
			return 1
		}
		return 2
	}
	slices.SortStableFunc(pending, func(a, b Instance) int { return rank(a) - rank(b) })
	most := s.Settings.MaxConcurrent(len(s.Instances))
	inDoubt := slices.ContainsFunc(s.Status.Moving, func(m v1.InstanceMove) bool { return m.StalledSince != nil })
	for _, in := range pending {
		at, listed := moving[in.Key()]
		switch {
		case s.Settings.Paused, inDoubt, s.Settings.Wave(in) != wave, forTarget > 0 && !s.Status.Proven:
		case listed && s.Status.Moving[at].Revision != s.target:
			m := &s.Status.Moving[at]
			m.Revision = s.target
			s.begin(m)
			forTarget++
		case !listed && len(s.Status.Moving) < most:
			s.Status.Moving = append(s.Status.Moving, s.newMove(in))
			forTarget++
		}
	}
	// A failed move to an older revision must not keep the only slot from an earlier wave.
	if forTarget == 0 && !s.Settings.Paused {
		s.Status.Moving = slices.DeleteFunc(s.Status.Moving, s.hasFailed)
	}
}

func (s *stepper) newMove(in Instance) v1.InstanceMove {
	m := v1.InstanceMove{Namespace: in.Namespace, Name: in.Name, Revision: s.target, Generation: in.Generation, WasUnready: !in.Works()}
	s.begin(&m)
	if m.WasUnready {
		m.UnreadyReason = in.reason()
	}
	return m
}

func (s *stepper) hasFailed(m v1.InstanceMove) bool {
	return m.Since != nil && m.ReadySince == nil && (s.byKey[keyOf(m)].is(v1.ConditionStalled) || s.passed(m.Since.Add(s.Settings.Timeout)))
}

// behind groups the instances that are still to reach the revision by what it would do to them.
func (s *stepper) behind() (pending []Instance, unchanged int, invalid []string) {
	for _, in := range s.Instances {
		if at := in.Status.TemplateRevision; at == s.target || at == 0 || in.Deleting || s.Settings.Skips(in) {
			continue
		}
		switch s.ChangeOf(in) {
		case Unchanged:
			unchanged++
		case Changed:
			pending = append(pending, in)
		case Invalid:
			invalid = append(invalid, in.Key().String())
		}
	}
	return pending, unchanged, invalid
}

func (s *stepper) describe(invalid []string) {
	progress := fmt.Sprintf("revision %d has reached %d of %d instances", s.target, s.Counts.Updated, s.Counts.Total)
	switch {
	case s.Done && len(invalid) > 0:
		s.Verdict = verdict.Verdict{State: v1.StateReady, Reason: v1.ReasonReady, Message: fmt.Sprintf("%s; %d cannot take it until their inputs are fixed, such as %s", progress, len(invalid), invalid[0])}
	case s.Done:
		s.Verdict = verdict.Verdict{State: v1.StateReady, Reason: v1.ReasonReady, Message: progress}
	case s.Settings.Paused:
		s.Verdict = verdict.Blocked(v1.ReasonSuspended, "%s; the rollout is paused", progress)
	default:
		s.Verdict = verdict.Progressing("%s; wave %d of %d", progress, min(s.Status.Wave+1, s.Settings.Waves()), s.Settings.Waves())
	}
}
