// Package explain describes the state of a Bundle, and why it is stuck.
package explain

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"sheaf.dev/sheaf/internal/kube"
	"sheaf.dev/sheaf/internal/status/pods"
	"sheaf.dev/sheaf/internal/status/summary"
	"sheaf.dev/sheaf/internal/status/verdict"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// Report is the output of "sheaf status".
type Report struct {
	// Kind is set for an instance or a template.
	Kind      string `json:"kind,omitempty"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	// State is Ready, Reconciling or Stalled, or Suspended for a suspended Bundle that is Ready.
	State     string `json:"state"`
	Suspended bool   `json:"suspended,omitempty"`
	// Cause is absent if the Bundle is Ready.
	Cause  *Cause          `json:"cause,omitempty"`
	Status v1.BundleStatus `json:"status"`
	// Moves are the PodMoves of the Bundle's Deployments.
	Moves []Move `json:"moves,omitempty"`
	// Surge says which of its Deployments are protected.
	Surge []Protection `json:"surge,omitempty"`
	// TemplateRevision is the revision that an instance runs.
	TemplateRevision int64 `json:"templateRevision,omitempty"`
	// Template is the status of a template.
	Template *v1.BundleTemplateStatus `json:"template,omitempty"`
}

// Move is a pod that is being replaced before its eviction.
type Move struct {
	Resource string       `json:"resource"`
	Pod      string       `json:"pod"`
	Node     string       `json:"node"`
	Phase    v1.MovePhase `json:"phase"`
	Message  string       `json:"message"`
}

// movesOf returns the PodMoves of a Bundle's Deployments. It returns none if the user may not list them, or the PodMove CRD is not installed.
func movesOf(ctx context.Context, cluster client.Reader, b *v1.Bundle) (moves []Move) {
	deployments, namespaces := map[types.UID]string{}, sets.New[string]()
	for _, r := range b.Status.Resources {
		if r.Kind == "Deployment" && r.UID != "" {
			deployments[r.UID] = r.Name
			namespaces.Insert(cmp.Or(r.Namespace, b.Namespace))
		}
	}
	for _, namespace := range sets.List(namespaces) {
		var list v1.PodMoveList
		_ = cluster.List(ctx, &list, client.InNamespace(namespace))
		for _, m := range list.Items {
			if resource := deployments[kube.OwningDeployment(&m).UID]; resource != "" {
				moves = append(moves, Move{resource, m.Name, m.Spec.NodeName, m.Status.Phase, m.Status.Message})
			}
		}
	}
	return moves
}

// Cause is what most needs attention.
type Cause struct {
	Resource string `json:"resource,omitempty"`
	Reason   string `json:"reason"`
	Message  string `json:"message"`
	// Pod is set if the problem is in one of the resource's pods.
	Pod *pods.Problem `json:"pod,omitempty"`
	// Since is when the Bundle stopped being Ready.
	Since *metav1.Time `json:"since,omitempty"`
}

// Summarise builds a report from the Bundle object alone, with no request.
func Summarise(b *v1.Bundle) Report {
	r := Report{Namespace: b.Namespace, Name: b.Name, State: v1.ConditionReconciling, Suspended: b.Spec.Suspend, Status: b.Status}
	ready := summary.Ready(b.Status)
	r.Cause = &Cause{Reason: ready.Reason, Message: ready.Message}
	switch {
	case b.DeletionTimestamp != nil && !slices.Contains(b.Finalizers, v1.Finalizer):
		// Sheaf has removed its finalizer, so the status is out of date.
		r.Status = v1.BundleStatus{}
		r.Cause = &Cause{Reason: string(v1.ReasonDeleting), Message: "Sheaf has no more to do; it waits for the finalizers " + strings.Join(b.Finalizers, ", ")}
	case b.Status.ObservedGeneration != b.Generation && summary.Room(b) < 0:
		r.State = v1.ConditionStalled
		r.Cause = &Cause{Reason: string(v1.ReasonLimitExceeded), Message: "the Bundle is so large that the API server cannot store a status with it; split it"}
	case b.Status.ObservedGeneration != b.Generation:
		r.Cause = &Cause{Reason: "NotObserved", Message: fmt.Sprintf("no controller has reported on generation %d yet; if this lasts, check that Sheaf is running and serves this object", b.Generation)}
	case summary.IsReady(b.Status, b.Generation):
		if r.State, r.Cause = v1.ConditionReady, nil; b.Spec.Suspend || ready.Reason == string(v1.ReasonSuspended) {
			r.State, r.Suspended = string(v1.ReasonSuspended), true
		}
	case summary.IsStalled(b.Status):
		r.State = v1.ConditionStalled
	}
	if r.Cause != nil && ready.Status == metav1.ConditionFalse {
		r.Cause.Since = &ready.LastTransitionTime
	} else if r.Cause != nil && ready.Status == "" && !b.CreationTimestamp.IsZero() {
		r.Cause.Since = &b.CreationTimestamp
	}
	return r
}

// Investigate is Summarise, and follows the failing resource down to its pods.
func Investigate(ctx context.Context, cluster client.Reader, b *v1.Bundle) Report {
	r := Summarise(b)
	r.Moves = movesOf(ctx, cluster, b)
	if r.Cause == nil || b.Status.ObservedGeneration != b.Generation || b.DeletionTimestamp != nil {
		return r
	}
	aboutRollback := r.Cause.Reason == string(v1.ReasonRolledBack) || r.Cause.Reason == string(v1.ReasonRollbackBlocked)
	suspects := slices.Clone(b.Status.Resources)
	worst := summary.Worst(summary.Causes(v1.BundleStatus{Resources: suspects})).Severity()
	suspects = slices.DeleteFunc(suspects, func(s v1.ResourceStatus) bool {
		same := string(s.Reason) == r.Cause.Reason || s.Reason == v1.ReasonProgressing && r.Cause.Reason == string(v1.ReasonDegraded)
		return verdict.Of(s).Severity() != worst || !same && !aboutRollback || worst == 0
	})
	if len(suspects) > 0 {
		r.Cause.Resource = suspects[0].Name
	}
	// If several resources are unready with the same severity, the first whose pod has a problem is reported as the cause.
	const maxSuspects = 10
	for _, s := range suspects[:min(len(suspects), maxSuspects)] {
		if pod := findPodProblem(ctx, cluster, b.Namespace, s); pod != nil {
			r.Cause.Resource, r.Cause.Pod = s.Name, pod
			if !aboutRollback && s.Name != suspects[0].Name && s.Pod == "" {
				r.Cause.Message = fmt.Sprintf("resource %q: %s", s.Name, s.Message)
			}
			break
		}
	}
	return r
}
