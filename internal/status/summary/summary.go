// Package summary turns the states of a Bundle's parts into its conditions.
package summary

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"sheaf.dev/sheaf/internal/status/verdict"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// Causes lists what a status says of each resource and each object being
// pruned, with its name in the message. Resources whose cause is a known pod come first.
func Causes(s v1.BundleStatus) []verdict.Verdict {
	var causes []verdict.Verdict
	known := 0
	for _, r := range s.Resources {
		if v := verdict.Of(r); v.Severity() > 0 {
			v.Message = fmt.Sprintf("resource %q: %s", r.Name, cmp.Or(v.Message, "not applied yet"))
			v.Reason = cmp.Or(v.Reason, v1.ReasonProgressing)
			if r.Pod == "" {
				causes = append(causes, v)
			} else {
				causes, known = slices.Insert(causes, known, v), known+1
			}
		}
	}
	for _, r := range s.Pruning {
		if v := verdict.Of(r); v.Severity() > 0 && v.Reason != v1.ReasonDependenciesNotReady {
			v.Message = fmt.Sprintf("pruning resource %q (%s %s): %s", r.Name, r.Kind, r.ObjectName, v.Message)
			if v.Reason != v1.ReasonRequestFailed && v.Reason != v1.ReasonInUse {
				v.Reason = v1.ReasonPruning
			}
			causes = append(causes, v)
		}
	}
	return causes
}

// Conclude returns the status with its count and conditions set. The first of
// the most severe causes gives the reason and message; with none, the Bundle is Ready.
func Conclude(b *v1.Bundle, s v1.BundleStatus, causes []verdict.Verdict, now time.Time) v1.BundleStatus {
	count, wasReady := map[v1.State]int{}, IsReady(s, b.Generation)
	for _, r := range s.Resources {
		count[r.State]++
	}
	s.ObservedGeneration = b.Generation
	s.Ready = fmt.Sprintf("%d/%d", count[v1.StateReady], len(s.Resources)-count[v1.StateSkipped])

	root := verdict.Verdict{State: v1.StateReady, Reason: v1.ReasonReady, Message: "all resources are ready"}
	if skipped := count[v1.StateSkipped]; skipped > 0 {
		root.Message += fmt.Sprintf(", except for %d skipped", skipped)
	}
	if b.Spec.Suspend {
		root.Reason, root.Message = v1.ReasonSuspended, root.Message+"; the Bundle is suspended"
	}
	if remarks := remarksOf(s); len(remarks) > 0 {
		root.Message += "; " + remarks[0] + verdict.AndMore(len(remarks)-1)
	}
	root = cmp.Or(Worst(causes), root)
	if wasReady && root.State != v1.StateReady {
		s.Rollback.ReadyGeneration = b.Generation
	}
	if root.Reason == v1.ReasonProgressing && s.Rollback.ReadyGeneration == b.Generation {
		root.Reason = v1.ReasonDegraded
	}
	if b.DeletionTimestamp != nil && root.Reason != v1.ReasonRequestFailed && root.Reason != v1.ReasonRequestKeepsFailing {
		root.Reason = v1.ReasonDeleting
	}
	s.Conditions = Conditions(s.Conditions, root, b.Generation, now)
	return s
}

// remarksOf returns the messages of the resources that are Ready.
func remarksOf(s v1.BundleStatus) (remarks []string) {
	for _, r := range s.Resources {
		if r.State == v1.StateReady && r.Message != "" {
			remarks = append(remarks, fmt.Sprintf("resource %q: %s", r.Name, r.Message))
		}
	}
	return remarks
}

// Worst returns the first of the most severe causes, or the zero verdict if there is none.
func Worst(causes []verdict.Verdict) verdict.Verdict {
	if len(causes) == 0 {
		return verdict.Verdict{}
	}
	return slices.MaxFunc(causes, func(a, b verdict.Verdict) int { return a.Severity() - b.Severity() })
}

// Conditions returns Ready, Reconciling and Stalled for an object's overall verdict.
func Conditions(prior []metav1.Condition, root verdict.Verdict, generation int64, now time.Time) []metav1.Condition {
	conditions := slices.Clone(prior)
	set := func(kind string, holds bool) {
		c := metav1.Condition{
			Type: kind, Status: metav1.ConditionFalse, Reason: string(root.Reason),
			// Kubernetes 1.20 turns an empty message into null, and refuses that.
			Message:            "see the Ready condition",
			ObservedGeneration: generation, LastTransitionTime: metav1.NewTime(now).Rfc3339Copy(),
		}
		if holds {
			c.Status = metav1.ConditionTrue
		}
		if holds || kind == v1.ConditionReady {
			c.Message = verdict.Shorten(root.Message, 2*verdict.MaxMessage)
		}
		meta.SetStatusCondition(&conditions, c)
	}
	ready := root.State == v1.StateReady
	set(v1.ConditionReady, ready)
	set(v1.ConditionReconciling, !ready && !root.Stalls())
	set(v1.ConditionStalled, root.Stalls())
	return conditions
}

// Ready returns the Ready condition, or the zero value.
func Ready(s v1.BundleStatus) metav1.Condition {
	return ptr.Deref(meta.FindStatusCondition(s.Conditions, v1.ConditionReady), metav1.Condition{})
}

// VerdictOf returns a verdict from which Conditions gives the same conditions again.
func VerdictOf(s v1.BundleStatus) verdict.Verdict {
	ready := Ready(s)
	v := verdict.Verdict{State: v1.StateInProgress, Reason: v1.Reason(ready.Reason), Message: ready.Message}
	if ready.Status == metav1.ConditionTrue {
		v.State = v1.StateReady
	} else if IsStalled(s) {
		v.State = v1.StateError
	}
	return v
}

// IsReady reports whether the status says Ready of this generation.
func IsReady(s v1.BundleStatus, generation int64) bool {
	return s.ObservedGeneration == generation && Ready(s).Status == metav1.ConditionTrue
}

// IsStalled reports whether the status says Stalled.
func IsStalled(s v1.BundleStatus) bool {
	return meta.IsStatusConditionTrue(s.Conditions, v1.ConditionStalled)
}
