package drain

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"sheaf.dev/sheaf/internal/status/summary"
	"sheaf.dev/sheaf/internal/status/verdict"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// save writes the status if it has changed, with an event for each node that has.
func (p *pass) save(ctx context.Context) error {
	s := &p.status
	count := countStates(s.Nodes)
	s.ObservedGeneration = p.drain.Generation
	s.Drained = fmt.Sprintf("%d/%d", count[v1.NodeDrained]+count[v1.NodeCompleted], len(s.Nodes))
	root := p.fault
	if root.IsZero() {
		root = conclude(*s)
	}
	s.Conditions = summary.Conditions(s.Conditions, root, p.drain.Generation, p.now)

	before := p.drain.Status
	if equality.Semantic.DeepEqual(before, *s) {
		return nil
	}
	next := p.drain.DeepCopy()
	next.Status = *s.DeepCopy()
	if err := p.server.Status().Update(ctx, next); err != nil {
		return fmt.Errorf("writing the status: %w", err)
	}
	p.drain, p.memory.activeAt = next, p.now

	for i, n := range s.Nodes {
		if i < len(before.Nodes) && before.Nodes[i].State != n.State {
			kind := corev1.EventTypeNormal
			if n.State == v1.NodeFailed || n.State == v1.NodeCancelled {
				kind = corev1.EventTypeWarning
			}
			log.FromContext(ctx).Info("Node changed state", "node", n.Name, "state", n.State)
			p.recorder.Event(p.drain, kind, string(n.State), describe(n))
		}
	}
	return nil
}

// conclude names the node that most needs attention.
func conclude(s v1.NodeDrainStatus) verdict.Verdict {
	first := func(state v1.NodeState) int {
		return slices.IndexFunc(s.Nodes, func(n v1.NodeStatus) bool { return n.State == state })
	}
	switch failed, draining, drained, cancelled := first(v1.NodeFailed), first(v1.NodeDraining), first(v1.NodeDrained), first(v1.NodeCancelled); {
	case failed >= 0:
		return verdict.Error(v1.ReasonFailed, "%s", describe(s.Nodes[failed]))
	case draining >= 0:
		return verdict.Progressing("%s", describe(s.Nodes[draining]))
	case first(v1.NodePending) >= 0 && drained >= 0:
		return verdict.Progressing("node %s is drained; the next begins when that is uncordoned and Ready, or deleted", s.Nodes[drained].Name)
	case first(v1.NodePending) >= 0, len(s.Nodes) == 0:
		return verdict.Progressing("starting")
	case len(s.Surges) > 0:
		return verdict.Progressing("restoring the count of Deployment %s/%s", s.Surges[0].Namespace, s.Surges[0].Name)
	case cancelled >= 0:
		return verdict.Error(v1.ReasonCancelled, "node %s was uncordoned while it was draining; create another NodeDrain for it", s.Nodes[cancelled].Name)
	}
	return verdict.Verdict{State: v1.StateReady, Reason: v1.ReasonDrained, Message: "all nodes are drained"}
}

func describe(n v1.NodeStatus) string {
	text := fmt.Sprintf("node %s is %s", n.Name, n.State)
	if len(n.Blockers) > 0 {
		b := n.Blockers[0]
		text += fmt.Sprintf(": pod %s/%s: %s", b.Namespace, b.Pod, b.Message)
	}
	return text
}
