package drain

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	"sheaf.dev/sheaf/internal/kube"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

const (
	maxBlockers = 50
	// returnTime is how long a node must stay empty of a pod that may come back.
	returnTime = 3 * time.Second
)

// begin cordons a node, and stores the time before any pod is touched.
func (p *pass) begin(ctx context.Context, n *v1.NodeStatus) error {
	node, err := p.changeNode(ctx, *n, take)
	if err != nil {
		return fmt.Errorf("cordoning node %s: %w", n.Name, err)
	}
	if n.State = v1.NodeCompleted; node != nil {
		n.State, n.StartedAt = v1.NodeDraining, kube.Timestamp(p.now)
	}
	return p.save(ctx)
}

// advance moves on a node that has been cordoned.
func (p *pass) advance(ctx context.Context, n *v1.NodeStatus) error {
	node, err := readNode(ctx, p.cache, *n)
	// The cache may not show the cordon yet.
	if node == nil || !holds(node, p.drain.UID) {
		node, err = readNode(ctx, p.server, *n)
	}
	switch {
	case err != nil:
		p.uncertain = true
		return fmt.Errorf("reading node %s: %w", n.Name, err)
	case node == nil:
		n.State = v1.NodeCompleted
	case holds(node, p.drain.UID):
		return p.empty(ctx, n)
	default:
		if _, err := p.changeNode(ctx, *n, release); err != nil {
			return fmt.Errorf("letting go of node %s: %w", n.Name, err)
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

// empty acts on each pod that has to go. A Drained node is still watched: a pod may come back.
func (p *pass) empty(ctx context.Context, n *v1.NodeStatus) error {
	watch := p.watch(n.Name)
	pods, synced := watch.pods()
	if !synced {
		p.uncertain = true
		return nil
	}
	candidates := p.survey.candidates(ctx, pods)
	if len(candidates) == 0 && n.State != v1.NodeDrained {
		// Someone will switch the node off on this word, so the server confirms it.
		pods, err := podsOn(ctx, p.server, n.Name)
		if err != nil {
			return err
		}
		candidates = p.survey.candidates(ctx, pods)
	}

	n.Pods, n.Blockers = int32(len(candidates)), nil
	for _, c := range candidates {
		p.present.Insert(deploymentOf(c.Pod))
		if toleratesCordon(c.Pod) {
			watch.quietAt = p.now.Add(returnTime)
		}
		if b := p.move(ctx, n, watch, c); b != nil && len(n.Blockers) < maxBlockers {
			n.Blockers = append(n.Blockers, *b)
		}
	}
	switch {
	case len(candidates) == 0 && !p.now.Before(watch.quietAt):
		n.State = v1.NodeDrained
	case p.rules.overrun(candidates, p.now.Sub(n.StartedAt.Time)):
		n.State = v1.NodeFailed
	default:
		n.State = v1.NodeDraining
	}
	return nil
}

// move applies the strategy that is due for a pod, and says what holds the pod up, if anything.
func (p *pass) move(ctx context.Context, n *v1.NodeStatus, watch *nodeWatch, c candidate) *v1.Blocker {
	started := n.StartedAt.Time
	s := p.rules.choose(c, p.now.Sub(started))
	switch {
	case c.running() && watch.moved.Has(c.UID):
		// A second eviction would spend the budget of a StatefulSet's pod that has the name by now.
		return nil
	case c.running() && watch.returned(c.Pod, started):
		return returning(c.Pod)
	case s == nil:
		return stuck(c)
	case s.name == evictName:
		if b, err := p.protect(ctx, c.Pod); err != nil {
			return blocker(c.Pod, v1.ReasonRequestFailed, "%v; trying again", err)
		} else if b != nil {
			return b
		}
	}

	switch err := s.act(p.actor, ctx, c.Pod); {
	case vanished(err):
		return nil
	case err != nil:
		actions.WithLabelValues(s.name, "refused").Inc()
		return p.survey.refusal(ctx, c.Pod, err)
	}
	actions.WithLabelValues(s.name, "success").Inc()
	p.memory.activeAt = p.now
	watch.moved.Insert(c.UID)
	if c.running() && watch.newcomer(c.Pod, started) {
		watch.relapses[ownerOf(c.Pod)]++
	}
	if s.name != evictName {
		// On the pod too, since many events on one object are merged and then dropped.
		message := fmt.Sprintf("%s of pod %s/%s on node %s, forced by NodeDrain %s", s.name, c.Namespace, c.Name, n.Name, p.drain.Name)
		p.recorder.Event(c.Pod, corev1.EventTypeWarning, s.name, message)
		p.recorder.Event(p.drain, corev1.EventTypeWarning, s.name, message)
	}
	return nil
}
