package history

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"sheaf.dev/sheaf/internal/bundle/inventory"
	"sheaf.dev/sheaf/internal/bundle/plan"
	"sheaf.dev/sheaf/internal/kube"
	"sheaf.dev/sheaf/internal/status/verdict"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// Request is a rollback that has not begun.
type Request struct {
	Generation, Revision int64
	// Force overrides rollbackPolicy Block.
	Force bool
}

// String returns the value of v1.AnnotationRollback.
func (r Request) String() string {
	text := fmt.Sprintf("%d:%d", r.Generation, r.Revision)
	if r.Force {
		text += ":force"
	}
	return text
}

// ParseRequest reads the value of v1.AnnotationRollback.
func ParseRequest(text string) (r Request, err error) {
	_, err = fmt.Sscanf(text, "%d:%d", &r.Generation, &r.Revision)
	r.Force = strings.HasSuffix(text, ":force")
	if err != nil || r.String() != text {
		return Request{}, fmt.Errorf("the annotation %s is %.40q, and must be GENERATION:REVISION or GENERATION:REVISION:force", v1.AnnotationRollback, text)
	}
	return r, nil
}

// Requested returns the rollback that an object's annotation asks for, or the zero value. The answer must be from Reconsider.
func Requested(obj metav1.Object, answer v1.RollbackAnswer) (Request, error) {
	text := obj.GetAnnotations()[v1.AnnotationRollback]
	if text == "" || text == answer.Accepted || text == answer.Expired {
		return Request{}, nil
	}
	return ParseRequest(text)
}

// Reconsider returns the part of answer that still applies to an object's rollback annotation. A request expires if it names another
// generation, or if Sheaf sees the object for the first time. So an old request has no effect after a restore from a backup.
func Reconsider(obj metav1.Object, observedGeneration int64, answer v1.RollbackAnswer) v1.RollbackAnswer {
	text := obj.GetAnnotations()[v1.AnnotationRollback]
	if text == "" {
		return v1.RollbackAnswer{}
	}
	switch request, err := ParseRequest(text); {
	case text == answer.Accepted:
		return v1.RollbackAnswer{Accepted: text}
	case text == answer.Expired, err == nil && (request.Generation != obj.GetGeneration() || observedGeneration < 0):
		return v1.RollbackAnswer{Expired: text}
	}
	return v1.RollbackAnswer{}
}

// Refresh clears a rollback that has ended from the status, and calls Reconsider on its answer. Only a new spec or a retry ends a rollback.
func Refresh(b *v1.Bundle, s v1.BundleStatus) v1.BundleStatus {
	r, retry := &s.Rollback, b.Annotations[v1.AnnotationRetry]
	switch {
	case s.RolledBackTo == 0:
	case retry != "" && retry != r.Retry, plan.SpecDigest(b.Spec) != r.Spec:
		s.RolledBackTo, r.Cause, r.Spec, r.Retry, r.Trigger = 0, "", "", "", ""
	case r.Trigger == "":
		r.Trigger = guessTrigger(b, s)
	}
	r.RollbackAnswer = Reconsider(b, s.ObservedGeneration, r.RollbackAnswer)
	return s
}

// guessTrigger infers the trigger of a rollback that began under format revision 2, which did not store it.
func guessTrigger(b *v1.Bundle, s v1.BundleStatus) v1.RollbackTrigger {
	request, _ := ParseRequest(s.Rollback.Accepted) // It is zero if there is none.
	if request.Revision != s.RolledBackTo && b.Spec.History != nil && b.Spec.History.OnFailure == v1.FailureRollback {
		return v1.TriggerFailure
	}
	return v1.TriggerRequest
}

// Begin returns the status of a Bundle that is rolled back to a revision. An earlier rollback of the same spec keeps its cause.
func Begin(b *v1.Bundle, s v1.BundleStatus, revision int64, trigger v1.RollbackTrigger, cause string) v1.BundleStatus {
	s.RolledBackTo, s.History, s.Rollback.Trigger = revision, slices.Clone(s.History), trigger
	for i, r := range s.History {
		s.History[i].RolledBack = r.Revision > revision || r.Revision < revision && r.RolledBack
	}
	r := &s.Rollback
	cause, _, _ = strings.Cut(cause, ". Fix: ") // The fix is about a pod that the rollback replaces.
	r.Cause, r.Spec, r.Retry = cmp.Or(r.Cause, verdict.Shorten(cause, verdict.MaxMessage)), plan.SpecDigest(b.Spec), b.Annotations[v1.AnnotationRetry]
	return s
}

// Previous returns the default target of a rollback, or the zero value. That is the newest revision that is
// older than the running spec, and that has not been rolled back itself.
func Previous(b *v1.Bundle, s v1.BundleStatus) v1.Revision {
	for _, r := range slices.Backward(s.History) {
		if !r.RolledBack && !IsSpecOf(b, r) && (s.RolledBackTo == 0 || r.Revision < s.RolledBackTo) {
			return r
		}
	}
	return v1.Revision{}
}

// IsSpecOf reports whether a revision is known to be the Bundle's present spec.
func IsSpecOf(b *v1.Bundle, r v1.Revision) bool {
	return r.Generation == b.Generation || r.SameAt != 0 && r.SameAt == b.Generation
}

// refusals are the reasons with which the server, or Sheaf, refuses a part of a spec.
var refusals = sets.New(v1.ReasonInvalid, v1.ReasonForbidden, v1.ReasonNotOwned, v1.ReasonLimitExceeded, v1.ReasonSecretExposure, v1.ReasonPruneLimit)

// IsRefusal reports whether a failure is a refusal of a part of the spec. One may be temporary, as when a new permission has not arrived yet.
func IsRefusal(v verdict.Verdict) bool { return refusals.Has(v.Reason) }

// Failure returns the first of the causes that calls for an automatic rollback, or the zero verdict. Obstacle may still prevent that.
func Failure(b *v1.Bundle, s v1.BundleStatus, causes []verdict.Verdict) verdict.Verdict {
	target := Previous(b, s)
	if h := b.Spec.History; h == nil || h.OnFailure != v1.FailureRollback || b.Spec.Suspend ||
		s.RolledBackTo != 0 || s.Rollback.ReadyGeneration == b.Generation {
		return verdict.Verdict{}
	}
	var refusal verdict.Verdict
	for _, v := range causes {
		switch {
		case !v.Stalls():
		case v.Reason == v1.ReasonFailed, v.Reason == v1.ReasonTimeout:
			return v
		case IsRefusal(v) && refusal.IsZero() && target.Revision != 0 && writtenSince(b, s, target.Generation):
			refusal = v
		}
	}
	return refusal
}

// Obstacle says why no failure of this generation can be rolled back automatically, or returns "".
func Obstacle(b *v1.Bundle, s v1.BundleStatus) string {
	switch {
	case Previous(b, s).Revision == 0:
		return "there is no revision to go back to, because no earlier spec was Ready while the Bundle kept a history"
	// An upgrade of Sheaf can change the rule of a custom kind.
	case s.ReleasedAt == nil && slices.ContainsFunc(s.Resources, func(r v1.ResourceStatus) bool {
		return r.Reason == v1.ReasonFailed && !kube.BuiltinGroup(inventory.KindOf(r).Group)
	}):
		return "an earlier version of Sheaf began this release; to go back, run sheaf rollback"
	}
	return ""
}

// writtenSince reports whether a later generation has changed an object, or may have deleted one to replace it.
func writtenSince(b *v1.Bundle, s v1.BundleStatus, generation int64) bool {
	return slices.ContainsFunc(inventory.Entries(s), func(r v1.ResourceStatus) bool {
		return r.ChangedIn > generation || r.State == v1.StateError && r.UID == "" &&
			slices.ContainsFunc(b.Spec.Resources, func(declared v1.Resource) bool { return declared.Name == r.Name && len(declared.Replaces) > 0 })
	})
}

// Any is the filter that every record passes.
func Any(v1.ResourceStatus) bool { return true }

// KnownBlocker returns a change after the generation since that blocks a rollback, if the status alone shows
// one. It considers only the records for which concerns is true.
func KnownBlocker(s v1.BundleStatus, since int64, concerns func(v1.ResourceStatus) bool) v1.Barrier {
	for _, r := range inventory.Entries(s) {
		started := !inventory.IsJob(r) || r.Job.Outcome != "" || r.Job.Restored == "" && r.Reason == v1.ReasonFailed
		if inventory.Blocks(r) && r.ChangedIn > since && started && concerns(r) {
			return v1.Barrier{Resource: r.Name, Generation: r.ChangedIn}
		}
	}
	if s.Rollback.Barrier.Generation > since && concerns(v1.ResourceStatus{Name: s.Rollback.Barrier.Resource}) {
		return s.Rollback.Barrier
	}
	return v1.Barrier{}
}

// DescribeBlocker says why a change blocks a rollback.
func DescribeBlocker(b v1.Barrier) string {
	return fmt.Sprintf("resource %q has run or changed since, in generation %d, and its rollbackPolicy is Block: the old code may not work after that "+
		"(a harmless resource can have rollbackPolicy: Keep, in a Recipe under spec.resources)", b.Resource, b.Generation)
}

// Restore returns the Bundle as the planner must see it when the spec of one of its revisions runs in place of its own.
func Restore(b *v1.Bundle, revision int64, earlier v1.BundleSpec) *v1.Bundle {
	restored := &v1.Bundle{ObjectMeta: b.ObjectMeta, Spec: CarryPolicies(b, earlier), Status: b.Status}
	restored.Spec.Release = v1.Release{Direction: v1.DirectionBack, WasReady: true, Revision: revision}
	restored.Spec.ServiceAccountName, restored.Spec.Suspend, restored.Spec.History = b.Spec.ServiceAccountName, b.Spec.Suspend, b.Spec.History
	restored.Spec.DeletionPolicy = b.Spec.DeletionPolicy
	return restored
}

// CarryPolicies returns an earlier spec with those settings of the current spec that affect a rollback: each
// rollbackPolicy, each deletionPolicy Retain, and each replaces with its direction reversed.
func CarryPolicies(b *v1.Bundle, earlier v1.BundleSpec) v1.BundleSpec {
	earlier.Resources = slices.Clone(earlier.Resources)
	id := inventory.NewIdentity(b.Namespace)
	byObject, byName := map[kube.Key]*v1.Resource{}, map[string]*v1.Resource{}
	for _, r := range plan.Compile(&v1.Bundle{ObjectMeta: b.ObjectMeta, Spec: earlier}).Resources {
		byName[r.Name] = r.Resource
		if !r.External() {
			byObject[id.Key(r.Record())] = r.Resource
		}
	}
	for _, r := range plan.Compile(b).Resources {
		if old := byObject[id.Key(r.Record())]; old != nil {
			old.RollbackPolicy = cmp.Or(r.RollbackPolicy, old.RollbackPolicy)
			if r.DeletionPolicy == v1.DeletionRetain || r.External() {
				old.DeletionPolicy = v1.DeletionRetain
			}
			if old.DeletionPolicy == v1.DeletionRetain && old.UpdatePolicy == v1.UpdateRecreate {
				old.UpdatePolicy = v1.UpdateApply
			}
			continue
		}
		for _, name := range r.Replaces {
			if old := byName[name]; old != nil && (name == r.Name || byName[r.Name] == nil) {
				old.Replaces = append(slices.Clip(old.Replaces), r.Name)
			}
		}
	}
	return earlier
}

// Describe is the verdict on a Bundle that is rolled back. worst is the revision's own worst problem, or the zero verdict.
func Describe(s v1.BundleStatus, worst verdict.Verdict) verdict.Verdict {
	state := "is running"
	if !worst.IsZero() {
		state = "is being restored, and is not ready: " + verdict.Shorten(worst.Message, verdict.MaxMessage/2)
	}
	return verdict.Error(v1.ReasonRolledBack, "%s. Revision %d %s. To go on, apply a new spec, or try this one again with sheaf retry, which gives the annotation %s a new value",
		s.Rollback.Cause, s.RolledBackTo, state, v1.AnnotationRetry)
}
