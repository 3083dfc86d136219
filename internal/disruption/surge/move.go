package surge

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"sheaf.dev/sheaf/internal/status/verdict"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// DefaultTimeout is how long a move may take unless its spec says otherwise.
const DefaultTimeout = 10 * time.Minute

// nodePoll is how often a move checks whether its node is still cordoned or tainted. It also checks before each step.
const nodePoll = 10 * time.Second

// NewMove returns the PodMove of a Deployment's pod.
func NewMove(pod *corev1.Pod, d *appsv1.Deployment, timeout time.Duration) *v1.PodMove {
	move := &v1.PodMove{
		ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name, OwnerReferences: []metav1.OwnerReference{
			{APIVersion: appsv1.SchemeGroupVersion.String(), Kind: "Deployment", Name: d.Name, UID: d.UID},
		}},
		Spec: v1.PodMoveSpec{Pod: v1.PodReference{Name: pod.Name, UID: pod.UID}, Replicas: 1, NodeName: pod.Spec.NodeName, TimeoutSeconds: Seconds(timeout)},
	}
	// The Bundle controller sees only objects with this label.
	if uid := d.Labels[v1.LabelBundleUID]; uid != "" {
		move.Labels = map[string]string{v1.LabelBundleUID: uid}
	}
	return move
}

// Seconds rounds a timeout up, as a move stores it.
func Seconds(timeout time.Duration) int64 { return int64(math.Ceil(timeout.Seconds())) }

func timeoutOf(move *v1.PodMove) time.Duration {
	return cmp.Or(time.Duration(move.Spec.TimeoutSeconds)*time.Second, DefaultTimeout)
}

// deadline returns when a move expires. It adds a second, because the creation time is rounded down.
func deadline(move *v1.PodMove) time.Time {
	return move.CreationTimestamp.Add(timeoutOf(move) + time.Second)
}

// isLimited reports whether a move counts against the limit per requester. A tool that gets 429 goes on to its
// next pod, so without this limit it would disrupt more pods at once than it intends.
func isLimited(move *v1.PodMove) bool {
	return move.Spec.RequestedBy != "" && !move.Spec.NodeLeaving && move.Status.Phase != v1.MoveExpired
}

// rivalsOf returns the moves that share a limit with one.
func rivalsOf(move *v1.PodMove, all []v1.PodMove) []v1.PodMove {
	return slices.DeleteFunc(slices.Clone(all), func(other v1.PodMove) bool {
		return !isLimited(move) || !isLimited(&other) || other.Spec.RequestedBy != move.Spec.RequestedBy
	})
}

// facts are all that the next step of a move depends on.
type facts struct {
	move *v1.PodMove
	// pod and deployment are nil if they are gone.
	pod        *corev1.Pod
	deployment *appsv1.Deployment
	// pods is the result of PodsOf.
	pods []corev1.Pod
	now  time.Time
	// overLimit says that a move which has not begun would exceed its requester's limit.
	// nodeStays says that its node is no longer cordoned or tainted.
	overLimit, nodeStays bool
}

type action string

const (
	actionWait action = "wait"
	// actionTake makes the move the pod's controller, and actionGiveBack undoes that.
	actionTake     action = "take"
	actionGiveBack action = "give back"
	actionEvict    action = "evict"
	// actionEnd gives the pod back if it is still there, and deletes the move.
	actionEnd action = "end"
)

// result is how a move has turned out.
type result string

const (
	resultMoved   result = "moved"
	resultExpired result = "expired"
	// resultCancelled means that the move, the pod or the Deployment was deleted first, or that the move is no longer wanted or allowed.
	resultCancelled result = "cancelled"
)

// step is what a move needs next. Its status is stored before its action is taken.
type step struct {
	action action
	status v1.PodMoveStatus
	// result is set only on the step that decides the move's outcome.
	result  result
	recheck time.Time
}

// next decides the next step of a move. It makes no request.
func next(f facts) step {
	status, due := f.move.Status, deadline(f.move)
	switch {
	case status.Phase == v1.MoveExpired:
		return f.afterExpiry()
	case f.pod == nil && status.Phase == v1.MoveEvicting:
		return step{action: actionEnd, status: status, result: resultMoved}
	case f.pod == nil, f.deployment == nil, Replicas(f.deployment) == 0, !ControlledByMove(f.pod) && DeploymentOf(f.pod).Name != f.deployment.Name:
		return step{action: actionEnd, status: status, result: resultCancelled}
	case f.pod.DeletionTimestamp != nil:
		return step{action: actionWait, status: v1.PodMoveStatus{Phase: v1.MoveEvicting, Message: "waiting for the pod to terminate", Serving: status.Serving}}
	case f.overLimit, f.nodeStays, maxSurge(f.deployment) == 0:
		return step{action: actionEnd, status: status, result: resultCancelled}
	case !f.now.Before(due):
		return f.expire(fmt.Sprintf("the pod was not moved within %s: %s", timeoutOf(f.move), cmp.Or(status.Message, "Sheaf was not running")))
	}
	s := f.advance()
	if poll := f.now.Add(nodePoll); f.move.Spec.NodeLeaving && poll.Before(s.recheck) {
		s.recheck = poll
	}
	return s
}

func (f facts) expire(why string) step {
	s := step{action: actionGiveBack, status: f.move.Status, result: resultExpired, recheck: deadline(f.move).Add(timeoutOf(f.move))}
	s.status.Phase, s.status.Message = v1.MoveExpired, verdict.Shorten(why, verdict.MaxMessage)
	return s
}

// advance is the next step of a move that is still wanted.
func (f facts) advance() step {
	status, held := f.move.Status, ControlledByMove(f.pod)
	available, moving := f.count()
	s := step{action: actionWait, status: v1.PodMoveStatus{Phase: v1.MoveReplacing, Serving: status.Serving}, recheck: deadline(f.move)}
	patience := f.move.Spec.UnschedulableSeconds
	canSpare := patience != nil && available > 0 && Replicas(f.deployment) > 1
	switch {
	case held:
	case canSpare && (*patience == 0 || status.Phase == v1.MoveEvicting):
		s.action, s.status.Phase, s.status.Message = actionEvict, v1.MoveEvicting, cmp.Or(status.Message, "evicting the pod, which stands in the way of its replacement")
		return s
	case Ready(f.pod) && moving >= maxSurge(f.deployment):
		s.status.Message = fmt.Sprintf("waiting for its turn, because the Deployment's maxSurge allows %d at a time", maxSurge(f.deployment))
		return s
	}

	status.Replicas = 0
	if Ready(f.pod) {
		status.Replicas = 1
	}
	status.Serving = cmp.Or(status.Serving, available+moving+status.Replicas)
	needed := min(status.Serving, Replicas(f.deployment))
	// The Deployment's status shows that its controller has seen the replacement. It is not enough alone, because it may still count the pod that is moved.
	replaced := available > 0 && min(available, f.deployment.Status.AvailableReplicas)+moving >= needed
	s.status = status
	switch {
	case !held && f.move.Status.Serving > 0 && status.Phase == v1.MoveReplacing:
		s.action = actionTake // The message still says why the last try failed.
	case !held:
		s.action, s.status.Phase, s.status.Message = actionTake, v1.MoveReplacing, "waiting for the ReplicaSet to create a replacement"
	case !replaced && Ready(f.pod):
		s.status.Phase, s.status.Message = v1.MoveReplacing, f.whyNotReplaced()
		if since := f.unschedulableSince(); canSpare && !since.IsZero() {
			// The pod is returned to its ReplicaSet before the eviction. Otherwise its PodDisruptionBudget would expect the replacement too.
			if giveUp := since.Add(time.Duration(*patience) * time.Second); !f.now.Before(giveUp) {
				s.action, s.status.Phase, s.status.Replicas = actionGiveBack, v1.MoveEvicting, 0
			} else if giveUp.Before(s.recheck) {
				s.recheck = giveUp
			}
		}
		if f.deployment.Status.AvailableReplicas > available {
			s.recheck = f.now.Add(time.Second) // The Deployment has counted a pod that, by this clock, is not available yet. No event follows.
		}
	case status.Phase != v1.MoveEvicting:
		s.action, s.status.Phase, s.status.Message = actionEvict, v1.MoveEvicting, "evicting the pod"
	default:
		s.action = actionEvict // The message still says why the last eviction was refused.
	}
	return s
}

// afterExpiry keeps the move for a second timeout period, so that the pod's next eviction starts no new move.
func (f facts) afterExpiry() step {
	s := step{action: actionWait, status: f.move.Status, recheck: deadline(f.move).Add(timeoutOf(f.move))}
	available, _ := f.count()
	switch {
	case f.pod == nil, f.deployment == nil, !f.now.Before(s.recheck):
		s.action = actionEnd
	case ControlledByMove(f.pod):
		s.action = actionGiveBack
	case !Ready(f.pod), f.deployment.Status.AvailableReplicas > available && f.deployment.Status.Replicas <= Replicas(f.deployment):
		s.status.Replicas = 0
	}
	return s
}

// count returns how many other pods of the Deployment are available and will stay, and how many are ready and being moved.
func (f facts) count() (available, moving int32) {
	for _, pod := range f.pods {
		switch {
		case pod.UID == f.move.Spec.Pod.UID, !Ready(&pod):
		case ControlledByMove(&pod):
			moving++
		case f.deployment.Spec.MinReadySeconds == 0, f.now.Sub(readySince(&pod)) >= time.Duration(f.deployment.Spec.MinReadySeconds)*time.Second:
			available++
		}
	}
	return available, moving
}

// unschedulableSince returns the latest time at which a pod of the Deployment became unschedulable, or the zero time.
func (f facts) unschedulableSince() (since time.Time) {
	for _, pod := range f.pods {
		for _, c := range pod.Status.Conditions {
			if c.Type == corev1.PodScheduled && c.Status == corev1.ConditionFalse && c.LastTransitionTime.After(since) {
				since = c.LastTransitionTime.Time
			}
		}
	}
	return since
}

func (f facts) whyNotReplaced() string {
	for _, c := range f.deployment.Status.Conditions {
		if c.Type == appsv1.DeploymentReplicaFailure && c.Status == corev1.ConditionTrue {
			return verdict.Shorten("the replacement cannot be created: "+c.Message, verdict.MaxMessage)
		}
	}
	starting := slices.DeleteFunc(slices.Clone(f.pods), func(pod corev1.Pod) bool { return ControlledByMove(&pod) || Ready(&pod) })
	if len(starting) == 0 {
		return "waiting for a replacement to be available"
	}
	pod := slices.MaxFunc(starting, func(a, b corev1.Pod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.PodScheduled && c.Status == corev1.ConditionFalse {
			return verdict.Shorten(fmt.Sprintf("the replacement %s cannot be scheduled: %s", pod.Name, c.Message), verdict.MaxMessage)
		}
	}
	for _, c := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if waiting := c.State.Waiting; waiting != nil && waiting.Reason != "PodInitializing" && waiting.Reason != "ContainerCreating" {
			return fmt.Sprintf("the replacement %s is not ready: container %s is in %s", pod.Name, c.Name, waiting.Reason)
		}
	}
	return fmt.Sprintf("the replacement %s is not ready yet", pod.Name)
}
