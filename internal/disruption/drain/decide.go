package drain

import (
	"fmt"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/ptr"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// podFacts is what a decision about one pod depends on. A dry run has no history, so it sets only the candidate.
type podFacts struct {
	candidate
	workload workload
	// elapsed is the time since the node's drain began.
	elapsed time.Duration
	// removed says that the drain has evicted or deleted the pod; returned, that the pod replaces one that it evicted.
	removed, returned bool
	// surges belong to this drain, and otherSurges are the unexpired ones of other drains.
	surges, otherSurges []v1.Surge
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
	// deployment is set for actionSurge.
	deployment *appsv1.Deployment
	// blocker says why the pod stays. It is nil if the pod is leaving.
	blocker *v1.Blocker
}

func waitFor(b *v1.Blocker) decision { return decision{action: actionWait, blocker: b} }

// decide contains the rules for one pod, for both a drain and its dry run. It makes no request.
func (r Rules) decide(f podFacts) decision {
	s := r.choose(f.candidate, f.elapsed)
	switch {
	case f.running() && f.removed:
		// By now a new StatefulSet pod may have this name, and a second eviction would count against its PDB.
		return waitFor(nil)
	case f.running() && f.returned:
		return waitFor(returnsToNode(f.Pod))
	case s == nil:
		return waitFor(needsForce(f.candidate))
	case s.name != evictName:
		return decision{action: actionForce, strategy: s}
	case f.workload.Deployment == nil:
		return decision{action: actionEvict, strategy: s}
	}

	w := f.workload
	surging := blocker(f.Pod, v1.ReasonSurging, "waiting for an extra replica of Deployment %s to be ready on another node; if this continues, check that a node has room for it", w.Name)
	same := func(s v1.Surge) bool { return s.UID == w.UID }
	own := slices.IndexFunc(f.surges, same)
	switch {
	case w.blockingPDB != "":
		return waitFor(blocker(f.Pod, v1.ReasonDisruptionBudget, "PodDisruptionBudget %s allows no eviction, even with an extra replica; change it to allow one", w.blockingPDB))
	case own >= 0 && f.surges[own].State == v1.SurgeExpired:
		w.cannotSurge, w.podStarting = fmt.Sprintf("got no ready pod from a surge within %s", r.expected), false
	// If two drains each added a replica, neither would know which count to restore.
	case own >= 0, slices.ContainsFunc(f.otherSurges, same):
		if w.onlyReadyPod {
			return waitFor(surging)
		}
	case (w.onlyReadyPod || w.noDisruptionsAllowed) && !w.podStarting && w.cannotSurge == "":
		return decision{action: actionSurge, deployment: w.Deployment, blocker: surging}
	}

	switch {
	case !w.onlyReadyPod, w.cannotSurge != "" && w.allowsDowntime:
		return decision{action: actionEvict, strategy: s}
	case w.cannotSurge == "", w.podStarting:
		return waitFor(blocker(f.Pod, v1.ReasonOnlyReadyPod, "it is the only ready pod of Deployment %s; waiting for another", w.Name))
	}
	return waitFor(blocker(f.Pod, v1.ReasonOnlyReadyPod, "it is the only ready pod of Deployment %s, which %s; add a replica, or annotate the Deployment %s=true",
		w.Name, w.cannotSurge, v1.AnnotationAllowDowntime))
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
	byPDB := apierrors.HasStatusCause(err, policyv1.DisruptionBudgetCause) || apierrors.IsTooManyRequests(err)
	if len(c.pdbs) > 1 && apierrors.IsInternalError(err) || len(c.pdbs) == 1 && byPDB {
		return refusedByPDB(c)
	}
	return blocker(c.Pod, v1.ReasonRequestFailed, "%v; trying again", err)
}

// predict returns the blocker that a dry run reports. It adds what a drain learns
// only by carrying out the decision: the server's answer, and whether the pod comes back.
func predict(c candidate, d decision) *v1.Blocker {
	switch {
	case !c.running() || !c.evictable():
		return d.blocker
	case c.Status.Phase == corev1.PodRunning && len(c.pdbs) > 1:
		return refusedByPDB(c) // Neither waiting nor a surge would help.
	case d.action == actionSurge:
		return blocker(c.Pod, v1.ReasonSurging, "Deployment %s would get an extra replica first", d.deployment.Name)
	case d.action == actionWait:
		return d.blocker
	case len(c.pdbs) == 1 && c.pdbs[0].Status.DisruptionsAllowed == 0 && !exempt(c.Pod, c.pdbs[0]):
		return refusedByPDB(c)
	case toleratesCordon(c.Pod) && ownerOf(c.Pod) != "":
		return returnsToNode(c.Pod)
	}
	return nil
}

// exempt reports whether the server evicts a pod even if its PDB allows no disruption.
func exempt(pod *corev1.Pod, b policyv1.PodDisruptionBudget) bool {
	always := ptr.Deref(b.Spec.UnhealthyPodEvictionPolicy, "") == policyv1.AlwaysAllow
	return pod.Status.Phase != corev1.PodRunning || !ready(pod) && (always || b.Status.CurrentHealthy >= b.Status.DesiredHealthy)
}
