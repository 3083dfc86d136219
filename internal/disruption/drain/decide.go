package drain

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"sheaf.dev/sheaf/internal/disruption/surge"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// podFacts is what a decision about one pod depends on. A dry run has no history, so it sets only the candidate.
type podFacts struct {
	candidate
	workload workload
	// elapsed is the time since the node's drain began.
	elapsed time.Duration
	// removed says that the drain has evicted or deleted the pod. returned says that the pod has come to the node in place of an evicted one.
	removed, returned bool
	// ordinaryRemain says that the node still has pods which are not system-critical.
	ordinaryRemain bool
	// move is the pod's own, if it has one. siblingMoving says that another pod of its Deployment is being moved.
	move          *v1.PodMove
	siblingMoving bool
	// scalings belong to this drain, and otherScalings are the unexpired ones of other drains.
	scalings, otherScalings []v1.Surge
}

type action string

const (
	actionWait  action = "wait"
	actionSurge action = "surge"
	actionEvict action = "evict"
	actionForce action = "force"
)

// decision is the next step for one pod.
type decision struct {
	action action
	// strategy is set for actionEvict and actionForce.
	strategy *strategy
	// blocker says why the pod stays. It is nil if the pod is leaving.
	blocker *v1.Blocker
}

func waitFor(b *v1.Blocker) decision { return decision{action: actionWait, blocker: b} }

// decide contains the rules for one pod, for both a drain and its dry run. It makes no request.
func (r Rules) decide(f podFacts) decision {
	s, localData := r.choose(f.candidate, f.elapsed), r.localData.blocker(f.candidate)
	switch {
	case f.running() && f.removed:
		// By now a new StatefulSet pod may have this name, and a second eviction would count against its PDB.
		return waitFor(nil)
	case f.running() && f.returned:
		return waitFor(returnsToNode(f.Pod))
	case localData != nil:
		return waitFor(localData)
	case s == nil:
		return waitFor(needsForce(f.candidate))
	case s.name != evictName:
		return decision{action: actionForce, strategy: s}
	case f.critical() && f.ordinaryRemain:
		return waitFor(nil)
	case r.surge && f.move != nil && f.move.Status.Phase != v1.MoveExpired:
		return waitFor(blocker(f.Pod, v1.ReasonSurging, "it is evicted when a replacement is available: %s", cmp.Or(f.move.Status.Message, "the move has just begun")))
	case r.surge && surge.ControlledByMove(f.Pod):
		return waitFor(blocker(f.Pod, v1.ReasonSurging, "it is being moved"))
	case f.workload.Deployment == nil:
		return decision{action: actionEvict, strategy: s}
	}
	return r.decideProtected(f, s)
}

// decideProtected decides about a protected Deployment's pod that is due for eviction. It combines the
// verdict of the surge policy with the PodMoves and scalings that have already begun.
func (r Rules) decideProtected(f podFacts, s *strategy) decision {
	w := f.workload
	surging := blocker(f.Pod, v1.ReasonSurging, "waiting for an extra replica of Deployment %s to be available", w.Name)
	same := func(s v1.Surge) bool { return s.UID == w.UID }
	own := slices.IndexFunc(f.scalings, same)
	switch {
	case w.Refusal != "":
		return waitFor(blocker(f.Pod, v1.ReasonDisruptionBudget, "%s", w.Refusal))
	case f.move != nil:
		w.Obstacle, w.Starting = fmt.Sprintf("got no ready pod from a surge (%s)", f.move.Status.Message), false
	case own >= 0 && f.scalings[own].State == v1.SurgeExpired:
		w.Obstacle, w.Starting = fmt.Sprintf("got no ready pod from a surge within %s", r.expected), false
	// A Deployment gets one extra pod at a time.
	case own >= 0, slices.ContainsFunc(f.otherScalings, same), f.siblingMoving:
		if w.NoneReady || w.always && w.Obstacle == "" {
			return waitFor(surging)
		}
	case w.Moves():
		return decision{action: actionSurge, blocker: surging}
	}

	switch {
	case !w.NoneReady, w.Obstacle != "" && w.allowsDowntime:
		return decision{action: actionEvict, strategy: s}
	case w.Obstacle == "", w.Starting:
		return waitFor(blocker(f.Pod, v1.ReasonOnlyReadyPod, "it is the only ready pod of Deployment %s; waiting for another", w.Name))
	}
	return waitFor(blocker(f.Pod, v1.ReasonOnlyReadyPod, "it is the only ready pod of Deployment %s, which %s; add a replica, or annotate the Deployment %s=true",
		w.Name, w.Obstacle, v1.AnnotationAllowDowntime))
}

func blocker(pod *corev1.Pod, reason v1.Reason, format string, args ...any) *v1.Blocker {
	return &v1.Blocker{Namespace: pod.Namespace, Pod: pod.Name, Reason: reason, Message: fmt.Sprintf(format, args...)}
}

// needsForce says why a pod for which no strategy is due blocks the drain. It is nil during the pod's grace period.
func needsForce(c candidate) *v1.Blocker {
	force := "force.after"
	if c.budgeted {
		force = "force.budgetedAfter"
	}
	switch {
	case c.running():
		return blocker(c.Pod, v1.ReasonNoController, "the pod has no controller, so it would not be recreated; delete it yourself, or set %s", force)
	case !c.overdue:
		return nil
	case len(c.Finalizers) > 0:
		return blocker(c.Pod, v1.ReasonTerminating, "the pod is waiting for the finalizers %s; check their controllers, or set %s", strings.Join(c.Finalizers, ", "), force)
	}
	return blocker(c.Pod, v1.ReasonTerminating, "the pod is still terminating after its grace period; check the node's kubelet, or set %s", force)
}

func returnsToNode(pod *corev1.Pod) *v1.Blocker {
	return blocker(pod, v1.ReasonToleratesCordon,
		"the pod is recreated on the cordoned node; remove its toleration or nodeName, or add its namespace to ignoredNamespacePatterns")
}

// refusedByPDB explains an eviction that the pod's PDBs do not allow. There must be at least one.
func refusedByPDB(c candidate) *v1.Blocker {
	b := c.pdbs[0]
	if len(c.pdbs) > 1 {
		return blocker(c.Pod, v1.ReasonDisruptionBudget, "PodDisruptionBudgets %s and %s both select the pod, so it can never be evicted; remove one", b.Name, c.pdbs[1].Name)
	}
	return blocker(c.Pod, v1.ReasonDisruptionBudget, "PodDisruptionBudget %s allows no eviction: it needs %d healthy pods, and has %d; wait for more, or change it to allow one",
		b.Name, b.Status.DesiredHealthy, b.Status.CurrentHealthy)
}

// refusal explains an eviction or a deletion that the server refused.
func refusal(c candidate, err error) *v1.Blocker {
	byPDB := apierrors.HasStatusCause(err, policyv1.DisruptionBudgetCause)
	if len(c.pdbs) > 1 && strings.Contains(err.Error(), "more than one PodDisruptionBudget") || len(c.pdbs) == 1 && byPDB {
		return refusedByPDB(c)
	}
	return requestFailed(c.Pod, err)
}

func requestFailed(pod *corev1.Pod, err error) *v1.Blocker {
	return blocker(pod, v1.ReasonRequestFailed, "%v; trying again", err)
}
