package drain

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"sheaf.dev/sheaf/internal/disruption/surge"
	"sheaf.dev/sheaf/internal/kube"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// startMove creates a PodMove, which replaces the pod and then evicts it. It does nothing
// if the Deployment has a PodMove that the cache does not show yet.
func (p *pass) startMove(ctx context.Context, pod *corev1.Pod, w workload) error {
	d := w.Deployment
	var live v1.PodMoveList
	if err := p.server.List(ctx, &live, client.InNamespace(pod.Namespace)); err != nil {
		return err
	}
	p.moves = append(slices.DeleteFunc(p.moves, func(m v1.PodMove) bool { return m.Namespace == pod.Namespace }), live.Items...)
	if own, sibling := p.movesFor(pod); own != nil || sibling {
		return nil
	}
	move := surge.NewMove(pod, d, p.rules.expected)
	move.Spec.NodeDrain, move.Spec.UnschedulableSeconds = p.drain.Name, w.UnschedulableSeconds
	if err := p.server.Create(ctx, move); err != nil {
		return client.IgnoreAlreadyExists(err)
	}
	p.moves, p.memory.activeAt = append(p.moves, *move), p.now
	surges.Inc()
	p.recorder.Eventf(p.drain, corev1.EventTypeNormal, string(v1.ReasonSurging), "Deployment %s/%s gets a replacement for pod %s", d.Namespace, d.Name, pod.Name)
	return nil
}

// movesFor returns the pod's own move, or nil, and whether another pod of its Deployment is being moved.
func (p *pass) movesFor(pod *corev1.Pod) (own *v1.PodMove, sibling bool) {
	deployment := surge.DeploymentOf(pod).Name
	for i, move := range p.moves {
		switch {
		case move.Spec.Pod.UID == pod.UID:
			own = &p.moves[i]
		case move.Namespace == pod.Namespace && kube.OwningDeployment(&move).Name == deployment && move.Status.Phase != v1.MoveExpired:
			sibling = true
		}
	}
	return own, sibling
}

// syncSurges sets the surges in the status: the unfinished scalings, then the moves from the nodes that are being drained.
func (p *pass) syncSurges(ctx context.Context) error {
	before := p.status.Surges
	errs := []error{p.syncScalings(ctx)}
	slices.SortFunc(p.moves, func(a, b v1.PodMove) int {
		return cmp.Or(strings.Compare(a.Namespace, b.Namespace), strings.Compare(a.Name, b.Name))
	})
	for _, move := range p.moves {
		if !slices.ContainsFunc(p.status.Nodes, func(n v1.NodeStatus) bool {
			return n.Name == move.Spec.NodeName && (n.State == v1.NodeDraining || n.State == v1.NodeFailed)
		}) {
			continue
		}
		var d appsv1.Deployment
		if err := p.shared.Cache.Get(ctx, client.ObjectKey{Namespace: move.Namespace, Name: kube.OwningDeployment(&move).Name}, &d); err != nil {
			continue
		}
		s := v1.Surge{
			Namespace: d.Namespace, Name: d.Name, UID: d.UID, Pod: move.Name, From: surge.Replicas(&d), To: surge.Replicas(&d) + 1,
			StartedAt: move.CreationTimestamp, State: cmp.Or(surgeStates[move.Status.Phase], v1.SurgePlanned),
		}
		p.status.Surges = append(p.status.Surges, s)
		if s.State == v1.SurgeExpired && !slices.ContainsFunc(before, func(old v1.Surge) bool { return old.Pod == s.Pod && old.State == s.State }) {
			p.recorder.Eventf(p.drain, corev1.EventTypeWarning, "SurgeExpired", "pod %s/%s: %s", move.Namespace, move.Name, move.Status.Message)
		}
		errs = append(errs, p.followTimeout(ctx, &move))
	}
	return errors.Join(errs...)
}

var surgeStates = map[v1.MovePhase]v1.SurgeState{v1.MoveReplacing: v1.SurgeActive, v1.MoveEvicting: v1.SurgeActive, v1.MoveExpired: v1.SurgeExpired}

// followTimeout updates the timeout of a PodMove that this drain created, if expectedDrainTime has changed.
func (p *pass) followTimeout(ctx context.Context, move *v1.PodMove) error {
	seconds := surge.Seconds(p.rules.expected)
	if move.Spec.NodeDrain != p.drain.Name || move.Spec.TimeoutSeconds == seconds || seconds <= 0 || !p.failure.IsZero() || move.Status.Phase == v1.MoveExpired {
		return nil
	}
	changed := move.DeepCopy()
	changed.Spec.TimeoutSeconds = seconds
	return client.IgnoreNotFound(p.server.Patch(ctx, changed, client.MergeFrom(move)))
}

// release takes the drain's cordon off a node. If no other drain has cordoned the node, it cancels the moves that
// drains started there. The moves from a deleted node go on, since cancelling one would delete the healthy new pod.
func (p *pass) release(ctx context.Context, n v1.NodeStatus) error {
	node, err := p.changeNode(ctx, n, uncordon)
	if err != nil || node == nil || n.State == v1.NodeDrained || n.State == v1.NodeCompleted || node.Spec.Unschedulable && len(cordonedBy(node)) > 0 {
		return err
	}
	var moves v1.PodMoveList
	errs := []error{p.server.List(ctx, &moves)}
	for _, move := range moves.Items {
		if move.Spec.NodeName == n.Name && move.Spec.NodeDrain != "" {
			errs = append(errs, client.IgnoreNotFound(p.server.Delete(ctx, &move)))
		}
	}
	return errors.Join(errs...)
}
