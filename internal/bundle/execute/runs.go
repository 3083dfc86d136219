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
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"sheaf.dev/sheaf/internal/bundle/history"
	"sheaf.dev/sheaf/internal/bundle/inventory"
	"sheaf.dev/sheaf/internal/bundle/plan"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// interruptsRun reports whether deleting an unfinished Job could interrupt a run. If that is not known, it returns true.
func interruptsRun(ctx context.Context, reader client.Reader, live *unstructured.Unstructured) bool {
	if suspended, _, _ := unstructured.NestedBool(live.Object, "spec", "suspend"); suspended {
		active, _, _ := unstructured.NestedInt64(live.Object, "status", "active")
		return active > 0
	}
	return showsStart(ctx, reader, live)
}

// mayHaveStarted returns false only if it is certain that no container of a Job has run.
func mayHaveStarted(ctx context.Context, reader client.Reader, live *unstructured.Unstructured) bool {
	var job batchv1.Job
	if runtime.DefaultUnstructuredConverter.FromUnstructured(live.Object, &job) != nil {
		return true
	}
	// Such a Job can lose a pod that has run, without counting it in its status.
	wasSuspended := slices.ContainsFunc(job.Status.Conditions, func(c batchv1.JobCondition) bool { return c.Type == batchv1.JobSuspended })
	forgetsPods := job.Status.StartTime != nil && (job.Spec.PodFailurePolicy != nil || wasSuspended || ptr.Deref(job.Spec.Suspend, false))
	runsElsewhere := ptr.Deref(job.Spec.ManagedBy, batchv1.JobControllerName) != batchv1.JobControllerName
	return forgetsPods || runsElsewhere || showsStart(ctx, reader, live)
}

// showsStart is false only if neither the status nor the pods of a Job show that a container has run.
func showsStart(ctx context.Context, reader client.Reader, live *unstructured.Unstructured) bool {
	var job batchv1.Job
	if plan.Finished(live) || runtime.DefaultUnstructuredConverter.FromUnstructured(live.Object, &job) != nil {
		return true
	}
	var pods corev1.PodList
	selector, err := metav1.LabelSelectorAsSelector(job.Spec.Selector)
	if err != nil || job.Status.Succeeded+job.Status.Failed+ptr.Deref(job.Status.Ready, 0) > 0 ||
		reader.List(ctx, &pods, client.InNamespace(job.Namespace), client.MatchingLabelsSelector{Selector: selector}, client.Limit(pageSize)) != nil {
		return true
	}
	return pods.Continue != "" || slices.ContainsFunc(pods.Items, func(pod corev1.Pod) bool { return plan.MayHaveStarted(&pod) })
}

// Blocker returns a change after the generation since that blocks a rollback, or the zero value. It considers only the
// records for which concerns is true, and reads their objects from the server if the status alone shows no such change.
func Blocker(ctx context.Context, reader client.Reader, b *v1.Bundle, since int64, concerns func(v1.ResourceStatus) bool) (v1.Barrier, error) {
	if known := history.KnownBlocker(b.Status, since, concerns); known.Resource != "" {
		return known, nil
	}
	for _, r := range inventory.Entries(b.Status) {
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

// cancelRuns deletes the Jobs that have not started, and that a rollback does not wait for. They could otherwise start later, beside the old code.
func (x *Executor) cancelRuns(ctx context.Context) {
	entries, wasReady := slices.Clone(x.Inventory.Pruning), inventory.ReleaseOf(x.Plan.Bundle).WasReady
	for _, o := range x.outcomes {
		// A Job that waits for its dependencies may be the very run that the rollback needs. It is cancelled only if the
		// restored spec was Ready, because that run has then succeeded before.
		if o.Record.Job.Restored != "" || o.Record.Reason == v1.ReasonRollbackBlocked || wasReady && !o.Current {
			entries = append(entries, x.Inventory.Resource(o.Record.Name))
		}
	}
	for _, e := range entries {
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
			e.UID, e.ChangedIn, e.Job = live.GetUID(), 0, v1.JobRun{Restored: e.Job.Restored}
		case !errors.Is(err, errStale):
			x.Causes = append(x.Causes, verdictOf(err))
		}
	}
}
