package drain

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"sheaf.dev/sheaf/internal/disruption/surge"
)

// candidate is a pod that must leave the node.
type candidate struct {
	*corev1.Pod
	// pdbs are the PodDisruptionBudgets that select it, unless pdbErr says why they are unknown.
	pdbs   []policyv1.PodDisruptionBudget
	pdbErr error
	// budgeted says that it has a PDB, or may have one.
	budgeted bool
	// overdue says that it is still terminating after its grace period.
	overdue bool
}

func (c *candidate) setPDBs(pdbs []policyv1.PodDisruptionBudget, err error) {
	c.pdbs, c.pdbErr, c.budgeted = pdbs, err, err != nil || len(pdbs) > 0
}

// systemCritical is the priority of system-cluster-critical. No user-defined PriorityClass is as high.
const systemCritical = 2_000_000_000

// critical says that the other pods may need this one, as they need a storage driver, in order to stop.
func (c candidate) critical() bool { return ptr.Deref(c.Spec.Priority, 0) >= systemCritical }

func (c candidate) finished() bool {
	return c.Status.Phase == corev1.PodSucceeded || c.Status.Phase == corev1.PodFailed
}

func (c candidate) running() bool { return c.DeletionTimestamp == nil }

// evictable says that nothing is lost with the pod: it will be recreated, or has finished.
func (c candidate) evictable() bool {
	return metav1.GetControllerOfNoCopy(c.Pod) != nil || c.finished()
}

// strategy is one way to remove a pod from its node.
type strategy struct {
	name string
	// delay returns how long after the start of the node's drain the strategy is due, and false if it is never due.
	delay func(Rules) (time.Duration, bool)
	// covers selects the pods that it is for, and fits says whether such a pod is in the right state now.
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

// A pod whose PDBs are unknown passes neither test, so no forced strategy covers it.
func budgeted(c candidate) bool   { return c.budgeted && c.pdbErr == nil }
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

// timedOut reports whether pods have remained for so long that the node has failed.
func (r Rules) timedOut(pods []candidate, elapsed time.Duration) bool {
	var last time.Duration
	for _, s := range strategies {
		if delay, ever := s.delay(r); ever && slices.ContainsFunc(pods, s.covers) {
			last = max(last, delay)
		}
	}
	return len(pods) > 0 && elapsed >= last+r.expected
}

// actor evicts and deletes pods. Each request includes the pod's UID, because a
// StatefulSet's pod is recreated with the same name.
type actor struct{ surge.Evictor }

// evict respects the pod's grace period, as delete does.
func (a actor) evict(ctx context.Context, pod *corev1.Pod) error { return a.Evict(ctx, pod, nil) }

func (a actor) delete(ctx context.Context, pod *corev1.Pod) error {
	return a.Core.Pods(pod.Namespace).Delete(ctx, pod.Name, *metav1.NewPreconditionDeleteOptions(string(pod.UID)))
}

func (a actor) kill(ctx context.Context, pod *corev1.Pod) error {
	options := *metav1.NewPreconditionDeleteOptions(string(pod.UID))
	options.GracePeriodSeconds = new(int64(0))
	return a.Core.Pods(pod.Namespace).Delete(ctx, pod.Name, options)
}

func (a actor) removeFinalizers(ctx context.Context, pod *corev1.Pod) error {
	patch := fmt.Appendf(nil, `{"metadata":{"uid":%q,"finalizers":null}}`, pod.UID)
	_, err := a.Core.Pods(pod.Namespace).Patch(ctx, pod.Name, types.MergePatchType, patch, metav1.PatchOptions{})
	return err
}

func (a actor) removeFinalizersAndKill(ctx context.Context, pod *corev1.Pod) error {
	if len(pod.Finalizers) == 0 {
		return a.kill(ctx, pod)
	}
	if err := a.removeFinalizers(ctx, pod); err != nil {
		return err
	}
	if err := a.kill(ctx, pod); !podGone(err) {
		return err
	}
	return nil
}

// podGone reports that the pod is gone, or was replaced by another with the same name.
func podGone(err error) bool { return apierrors.IsNotFound(err) || apierrors.IsConflict(err) }
