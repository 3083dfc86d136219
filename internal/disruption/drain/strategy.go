package drain

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// candidate is a pod that has to go.
type candidate struct {
	*corev1.Pod
	// budgeted says that a budget covers it, or may.
	budgeted bool
	// overdue says that it is terminating past its grace.
	overdue bool
}

func (c candidate) running() bool { return c.DeletionTimestamp == nil }

// evictable says that nothing is lost with the pod: it will be made again, or has finished.
func (c candidate) evictable() bool {
	return metav1.GetControllerOfNoCopy(c.Pod) != nil || c.Status.Phase == corev1.PodSucceeded || c.Status.Phase == corev1.PodFailed
}

// strategy is one way to move a pod.
type strategy struct {
	name string
	// delay is how long after the node's start it is due, if ever.
	delay func(Rules) (time.Duration, bool)
	// covers says which pods it is for; fits, in which of their phases it acts.
	covers, fits func(candidate) bool
	act          func(actor, context.Context, *corev1.Pod) error
}

const evictName = "Evict"

var strategies = []strategy{
	{evictName, atOnce, candidate.evictable, candidate.running, actor.evict},
	{"Delete", forced, unbudgeted, candidate.running, actor.delete},
	{"RemoveFinalizers", forced, unbudgeted, func(c candidate) bool { return c.overdue && len(c.Finalizers) > 0 }, actor.removeFinalizers},
	{"StuckTerminating", forced, unbudgeted, func(c candidate) bool { return c.overdue && len(c.Finalizers) == 0 }, actor.kill},
	{"BudgetedDelete", forcedPastBudget, budgeted, candidate.running, actor.delete},
	{"BudgetedRemoveFinalizers", forcedPastBudget, budgeted, func(c candidate) bool { return c.overdue }, actor.removeFinalizersAndKill},
}

func atOnce(Rules) (time.Duration, bool)   { return 0, true }
func forced(r Rules) (time.Duration, bool) { return r.after, r.after > 0 }
func forcedPastBudget(r Rules) (time.Duration, bool) {
	return r.budgetedAfter + r.expected, r.budgetedAfter > 0
}

func budgeted(c candidate) bool   { return c.budgeted }
func unbudgeted(c candidate) bool { return !c.budgeted }

// choose returns the strongest strategy that is due for a pod, or nil.
func (r Rules) choose(c candidate, elapsed time.Duration) *strategy {
	for i, s := range slices.Backward(strategies) {
		if delay, ever := s.delay(r); ever && max(elapsed, 0) >= delay && s.covers(c) && s.fits(c) {
			return &strategies[i]
		}
	}
	return nil
}

// overrun reports whether the pods that remain have made the node fail.
func (r Rules) overrun(pods []candidate, elapsed time.Duration) bool {
	var last time.Duration
	for _, s := range strategies {
		if delay, ever := s.delay(r); ever && slices.ContainsFunc(pods, s.covers) {
			last = max(last, delay)
		}
	}
	return len(pods) > 0 && elapsed >= last+r.expected
}
