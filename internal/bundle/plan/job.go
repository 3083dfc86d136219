package plan

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"sheaf.dev/sheaf/internal/bundle/drift"
	"sheaf.dev/sheaf/internal/bundle/inventory"
	"sheaf.dev/sheaf/internal/bundle/label"
	"sheaf.dev/sheaf/internal/bundle/readiness"
	"sheaf.dev/sheaf/internal/status/verdict"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

func (r *Resource) isJob() bool { return r.Kind.GroupKind() == inventory.JobKind }

// Finished reports whether a Job has completed or failed.
func Finished(job *unstructured.Unstructured) bool {
	return readiness.Job(job).State != v1.StateInProgress
}

// Expiring reports whether a Job has finished, and its TTL will remove it.
func Expiring(job *unstructured.Unstructured) bool {
	_, hasTTL, _ := unstructured.NestedFieldNoCopy(job.Object, "spec", "ttlSecondsAfterFinished")
	return hasTTL && Finished(job)
}

// runOf identifies a run by what its pods do. Call it before Sheaf's labels are on.
func runOf(job map[string]any) string {
	template, _, _ := unstructured.NestedFieldNoCopy(job, "spec", "template")
	return drift.Digest(template)
}

// followGeneratedLabels fits a Job that was saved from a cluster to the live Job, which may be nil. The saved labels name an earlier Job's UID.
func followGeneratedLabels(job, live *unstructured.Unstructured) {
	selector := drift.Field("spec", "selector")
	if selector.Get(job.Object) == nil || drift.Field("spec", "manualSelector").Get(job.Object) == true {
		return
	}
	var source map[string]any
	if live != nil {
		source = live.Object
	}
	selector.Set(job.Object, runtime.DeepCopyJSONValue(selector.Get(source)))
	for _, key := range label.JobGenerated {
		if path := drift.Field("spec", "template", "metadata", "labels", key); path.Get(job.Object) != nil {
			path.Set(job.Object, path.Get(source))
		}
	}
}

// MayHaveStarted reports whether any container of a Job's pod has ever run.
func MayHaveStarted(pod *corev1.Pod) bool {
	return pod.Status.Phase != corev1.PodPending || slices.ContainsFunc(slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses), func(c corev1.ContainerStatus) bool {
		return c.State.Waiting == nil || c.LastTerminationState.Terminated != nil
	})
}

func (p *Plan) retry() string { return p.Bundle.Annotations[v1.AnnotationRetry] }

// retried reports whether the Bundle's retry annotation has a new value since a Job failed or a generated key was lost.
func (r *Resource) retried(failedUnder string) bool {
	return r.plan.retry() != "" && r.plan.retry() != failedUnder
}

// reruns reports whether the live Job is to be deleted for a retry.
func (r *Resource) reruns(live *unstructured.Unstructured) bool {
	return r.isJob() && live != nil && !r.retained() &&
		readiness.Job(live).State == v1.StateError && r.retried(live.GetAnnotations()[v1.AnnotationRetry])
}

// noteRun records the state of a Job that is as declared.
func (r *Resource) noteRun(o *Outcome, run string, job *unstructured.Unstructured) {
	o.Record.Job = v1.JobRun{Run: run, Retry: job.GetAnnotations()[v1.AnnotationRetry]}
	if Expiring(job) {
		o.Record.Job.Outcome = readiness.Job(job).State
	}
}

// expiredRun returns the outcome of this run, if it has had one and its TTL has removed the Job.
func (r *Resource) expiredRun(f Facts, o Outcome, run string, wanted *unstructured.Unstructured) (Outcome, bool) {
	if !r.isJob() || o.Record.Job.Run != run || f.Live != nil && f.Live.GetDeletionTimestamp() == nil {
		return o, false
	}
	if last := f.Expired; last != nil {
		r.noteRun(&o, run, last)
	}
	switch job := o.Record.Job; {
	case job.Outcome == v1.StateReady:
		// Its name and labels are still there to refer to.
		o.Live, o.Open = wanted, true
		wanted.SetUID(o.Record.UID)
		return o.With(verdict.Ready), true
	case job.Outcome == v1.StateError && !r.retried(job.Retry):
		return o.With(verdict.Error(v1.ReasonFailed, "the Job failed, and its TTL has removed it; %s", readiness.RetryHint)), true
	}
	return o, false
}
