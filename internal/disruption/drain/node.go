package drain

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"sheaf.dev/sheaf/internal/disruption/surge"
	"sheaf.dev/sheaf/internal/kube"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

const (
	maxBlockers = 50
	// returnTime is how long a node must stay empty after a pod that may come back has left.
	returnTime = 3 * time.Second
)

// begin cordons a node, and stores the time before any pod is touched.
func (p *pass) begin(ctx context.Context, n *v1.NodeStatus) error {
	node, err := p.changeNode(ctx, *n, cordon)
	if err != nil {
		return fmt.Errorf("cordoning node %s: %w", n.Name, err)
	}
	n.State = v1.NodeCompleted
	if node != nil {
		n.State, n.StartedAt = v1.NodeDraining, kube.Timestamp(p.now)
	}
	return p.save(ctx)
}

// advance updates the state of a node that has been cordoned, and continues to drain it.
func (p *pass) advance(ctx context.Context, n *v1.NodeStatus) error {
	node, err := readNode(ctx, p.cache, *n)
	// The cache may not show the cordon yet.
	if node == nil || !isCordonedBy(node, p.drain.UID) {
		node, err = readNode(ctx, p.server, *n)
	}
	switch {
	case err != nil:
		p.uncertain = true
		return fmt.Errorf("reading node %s: %w", n.Name, err)
	case node == nil:
		n.State = v1.NodeCompleted
	case isCordonedBy(node, p.drain.UID):
		return p.drainPods(ctx, n)
	default:
		if err := p.release(ctx, *n); err != nil {
			return fmt.Errorf("releasing the cordon of node %s: %w", n.Name, err)
		}
		if n.State != v1.NodeDrained {
			n.State = v1.NodeCancelled
		} else if nodeReady(node) && !node.Spec.Unschedulable {
			n.State = v1.NodeCompleted
		}
	}
	n.Pods, n.Blockers = 0, nil
	return nil
}

// drainPods acts on each pod that must leave. A Drained node is still watched, because a pod may come back.
func (p *pass) drainPods(ctx context.Context, n *v1.NodeStatus) error {
	watch := p.watch(n.Name)
	pods, synced := watch.pods()
	candidates := p.inspector.candidates(pods)
	// Users shut a node down once it is Drained, so confirm with the API server that it is empty.
	// If the watch does not start, the same request shows why.
	if synced && len(candidates) == 0 && n.State != v1.NodeDrained || !synced && p.now.Sub(watch.started) > answerTimeout {
		live, err := p.inspector.liveCandidates(ctx, n.Name)
		if err != nil {
			p.uncertain = true
			return err
		}
		candidates = live
	}
	if !synced {
		p.uncertain = true
		return nil
	}

	n.Pods, n.Blockers = int32(len(candidates)), nil
	ordinaryRemain := slices.ContainsFunc(candidates, func(c candidate) bool { return !c.critical() })
	for i, c := range candidates {
		p.present.Insert(surge.DeploymentOf(c.Pod))
		if toleratesCordon(c.Pod) {
			watch.emptyAt = p.now.Add(returnTime)
		}
		f := podFacts{
			candidate: c, elapsed: p.now.Sub(n.StartedAt.Time), scalings: p.scalings(), otherScalings: p.otherScalings,
			removed: watch.removed.Has(c.UID), returned: watch.returned(c.Pod, n.StartedAt.Time), ordinaryRemain: ordinaryRemain,
		}
		f.move, f.siblingMoving = p.movesFor(c.Pod)
		b := p.decideOrReuse(ctx, n, watch, &f)
		candidates[i] = f.candidate
		if b != nil && len(n.Blockers) < maxBlockers {
			n.Blockers = append(n.Blockers, *b)
		}
	}
	switch {
	case len(candidates) == 0 && !p.now.Before(watch.emptyAt):
		n.State = v1.NodeDrained
	case p.rules.timedOut(candidates, p.now.Sub(n.StartedAt.Time)):
		n.State = v1.NodeFailed
	default:
		n.State = v1.NodeDraining
	}
	return nil
}

// decideAndAct decides about a pod, and carries that out. It returns what blocks the pod, if
// anything, and the time at which the decision expires even without an event.
func (p *pass) decideAndAct(ctx context.Context, n *v1.NodeStatus, watch *nodeWatch, f podFacts) (_ *v1.Blocker, until time.Time) {
	c, started := f.candidate, n.StartedAt.Time
	if p.awaitsAnswer(c.Pod) {
		return refusal(c, errNoAnswer), p.now
	}
	d, err := p.inspector.plan(ctx, &f)
	if err == nil && d.action == actionSurge {
		err = p.startMove(ctx, c.Pod, f.workload)
	}
	if err != nil {
		return requestFailed(c.Pod, err), until
	}
	if d.action == actionWait || d.action == actionSurge {
		return d.blocker, f.workload.startingUntil
	}

	err = p.send(d, c.Pod)
	switch {
	case podGone(err):
		return nil, p.now
	case errors.Is(err, errNoAnswer):
		return refusal(c, err), p.now
	case err != nil:
		return refusal(c, err), f.workload.startingUntil
	}
	p.memory.activeAt = p.now
	watch.removed.Insert(c.UID)
	if c.running() && watch.arrivedLater(c.Pod, started) {
		watch.returns[ownerOf(c.Pod)]++
	}
	return nil, until
}

func nodeReady(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
}

// readNode returns nil if the node is gone, or was replaced by another with the same name.
func readNode(ctx context.Context, reader client.Reader, n v1.NodeStatus) (*corev1.Node, error) {
	var node corev1.Node
	if err := reader.Get(ctx, types.NamespacedName{Name: n.Name}, &node); err != nil || node.UID != n.UID {
		return nil, client.IgnoreNotFound(err)
	}
	return &node, nil
}
