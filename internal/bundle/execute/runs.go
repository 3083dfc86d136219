package execute

import (
	"cmp"
	"context"
	"errors"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"sheaf.dev/sheaf/internal/bundle/history"
	"sheaf.dev/sheaf/internal/bundle/inventory"
	"sheaf.dev/sheaf/internal/bundle/plan"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// interruptsRun is false only if an unfinished Job is known to have no run that a deletion would cut short.
func interruptsRun(ctx context.Context, reader client.Reader, live *unstructured.Unstructured) bool {
	if suspended, _, _ := unstructured.NestedBool(live.Object, "spec", "suspend"); suspended {
		active, _, _ := unstructured.NestedInt64(live.Object, "status", "active")
		return active > 0
	}
	return mayHaveStarted(ctx, reader, live)
}

// mayHaveStarted is false only if no container of a Job is known to have run.
func mayHaveStarted(ctx context.Context, reader client.Reader, live *unstructured.Unstructured) bool {
	var job batchv1.Job
	if plan.Finished(live) || runtime.DefaultUnstructuredConverter.FromUnstructured(live.Object, &job) != nil {
		return true
	}
	var pods corev1.PodList
	selector, err := metav1.LabelSelectorAsSelector(job.Spec.Selector)
	if err != nil || job.Status.Succeeded+job.Status.Failed > 0 ||
		reader.List(ctx, &pods, client.InNamespace(job.Namespace), client.MatchingLabelsSelector{Selector: selector}, client.Limit(pageSize)) != nil {
		return true
	}
	return pods.Continue != "" || slices.ContainsFunc(pods.Items, func(pod corev1.Pod) bool { return plan.MayHaveStarted(&pod) })
}

// Blocker returns the change since a generation that blocks a rollback, or the zero value. It
// asks the server about the records that concern it and that the status leaves in doubt.
func Blocker(ctx context.Context, reader client.Reader, b *v1.Bundle, since int64, concerns func(v1.ResourceStatus) bool) (v1.Barrier, error) {
	if known := history.KnownBlocker(b.Status, since, concerns); known.Resource != "" {
		return known, nil
	}
	for _, r := range slices.Concat(b.Status.Resources, b.Status.Pruning) {
		if !inventory.Blocks(r) || r.ObjectName == "" || !concerns(r) {
			continue
		}
		live := &unstructured.Unstructured{}
		live.SetGroupVersionKind(inventory.KindOf(r))
		err := reader.Get(ctx, client.ObjectKey{Namespace: cmp.Or(r.Namespace, b.Namespace), Name: r.ObjectName}, live)
		switch {
		case apierrors.IsNotFound(err), apierrors.IsForbidden(err), meta.IsNoMatchError(err):
			live = nil
		case err != nil:
			return v1.Barrier{}, err
		case inventory.ChangedUnrecorded(b, r, live):
			r.ChangedIn = b.Generation
		}
		if r.ChangedIn > since && (live == nil || !inventory.IsJob(r) || mayHaveStarted(ctx, reader, live)) {
			return v1.Barrier{Resource: r.Name, Generation: r.ChangedIn}, nil
		}
	}
	return v1.Barrier{}, nil
}

// cancelRuns deletes the Jobs that have not started. In a rollback they could otherwise start later, beside the old code.
func (x *Executor) cancelRuns(ctx context.Context) {
	for _, e := range slices.Concat(x.Inventory.Resources, x.Inventory.Pruning) {
		if !inventory.IsJob(e.ResourceStatus) || e.RollbackPolicy == v1.RollbackKeep || e.DeletionPolicy == v1.DeletionRetain {
			continue
		}
		var facts plan.Facts
		t := x.Kinds.Locate(e.ResourceStatus)
		if x.authorize(ctx, t) != nil || x.Cluster.Observe(ctx, t, &facts) != nil {
			continue // The resource's own step reports it.
		}
		live := facts.Live
		if live == nil || live.GetDeletionTimestamp() != nil || !inventory.Owns(x.Plan.Bundle, e.ResourceStatus, live) || mayHaveStarted(ctx, x.Reader, live) {
			continue
		}
		switch err := x.delete(ctx, t, live, ForCancellation); {
		case err == nil:
			e.UID, e.ChangedIn, e.Job = live.GetUID(), 0, v1.JobRun{}
		case !errors.Is(err, errStale):
			x.Causes = append(x.Causes, verdictOf(err))
		}
	}
}
