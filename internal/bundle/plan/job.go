package plan

import (
	"encoding/json"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"sheaf.dev/sheaf/internal/bundle/data"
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

// runs reports whether the object runs once, so that its result is remembered if it expires.
func (r *Resource) runs() bool { return r.isJob() || data.Expires(r.Kind.GroupKind()) }

var ttlPath = drift.Field("spec", "ttlSecondsAfterFinished")

// withholdTTL takes the TTL out of a wanted Job until the stored status has the Job's outcome. The TTL could
// otherwise remove a Job that finishes while no controller runs, and nothing would show that it has run.
func (r *Resource) withholdTTL(f Facts, wanted *unstructured.Unstructured, run string) {
	if f.Live == nil && f.AssumeFinished || ttlPath.Get(wanted.Object) == nil || f.Live != nil && ttlPath.Get(f.Live.Object) != nil {
		return
	}
	stored := r.stored()
	only := map[string]v1.State{string(batchv1.JobComplete): v1.StateReady, string(batchv1.JobFailed): v1.StateError}[r.annotation(v1.AnnotationExpireAfter)]
	if f.Live == nil || stored.UID != f.Live.GetUID() || stored.Job.Run != run || stored.Job.Outcome == "" || only != "" && only != stored.Job.Outcome || r.plan.Bundle.Spec.Suspend {
		ttlPath.Set(wanted.Object, nil)
	}
}

// mayExpireUnseen reports whether a TTL can remove the record's Job before its outcome is known. A record from
// format revision 2 says nothing about the TTL, and its Job has the TTL of the manifest.
func (r *Resource) mayExpireUnseen(job v1.JobRun) bool {
	return job.Expires || r.isJob() && job.Run != "" && job.Outcome == "" && !job.TTLWithheld && ttlPath.Get(r.template) != nil
}

// patchTTL returns the write that gives a CreateOnly Job the TTL that was withheld at its creation, or nil.
func (r *Resource) patchTTL(f Facts, wanted *unstructured.Unstructured) *Write {
	ttl := ttlPath.Get(wanted.Object)
	if !r.isJob() || ttl == nil || ttlPath.Get(f.Live.Object) != nil || f.Record.Adopted {
		return nil
	}
	patch := &unstructured.Unstructured{Object: map[string]any{"spec": map[string]any{"ttlSecondsAfterFinished": ttl}}}
	patch.SetResourceVersion(f.Live.GetResourceVersion())
	body, _ := json.Marshal(patch.Object) // What was decoded from JSON encodes.
	return &Write{Action: Update, Object: wanted, Patch: body, Annotations: drift.AnnotationsOf(f.Live, f.Record.Tracking)}
}

// runOf identifies a run by the digest of its pod template. Call it before Sheaf adds its labels.
func runOf(job map[string]any) string {
	template, _, _ := unstructured.NestedFieldNoCopy(job, "spec", "template")
	return drift.Digest(template)
}

// followGeneratedLabels replaces the generated selector and labels in a Job that was exported from a cluster,
// since they hold an earlier Job's UID. It copies those of the live Job, or removes them if live is nil.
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

// retried reports whether the Bundle's retry annotation has a new value since a failure or a loss.
func (r *Resource) retried(failedUnder string) bool {
	return r.plan.retry() != "" && r.plan.retry() != failedUnder
}

// reruns reports whether the live Job is to be deleted for a retry.
func (r *Resource) reruns(live *unstructured.Unstructured) bool {
	return r.isJob() && live != nil && !r.retained() &&
		readiness.Job(live).State == v1.StateError && r.retried(live.GetAnnotations()[v1.AnnotationRetry])
}

// noteRun records the state of a run that is as declared, and its outcome if the object may expire.
func (r *Resource) noteRun(o *Outcome, run string, v verdict.Verdict) {
	job := v1.JobRun{Run: run, Retry: o.Live.GetAnnotations()[v1.AnnotationRetry]}
	expires := ttlPath.Get(o.Live.Object) != nil
	if r.isJob() {
		v = readiness.Job(o.Live)
	} else {
		job.Retry = r.plan.retry()
	}
	switch {
	case v.State != v1.StateReady && v.State != v1.StateError:
		job.Expires, job.TTLWithheld = r.isJob() && expires, r.isJob() && !expires && ttlPath.Get(r.template) != nil
	case !r.isJob() || expires || ttlPath.Get(r.template) != nil:
		job.Outcome = v.State
	}
	o.Record.Job = job
}

// noteReplacedRun records the outcome of a finished Job that is to make way for another run. If the edit is
// undone before that run begins, Sheaf's own deletion must not look like a request to run the Job again.
func (r *Resource) noteReplacedRun(s *Step) {
	if job := &s.Record.Job; r.isJob() && s.Write.Replacement != nil && job.Run != "" && job.Run != s.run && Finished(s.Live) {
		job.Outcome = readiness.Job(s.Live).State
	}
}

// expiredRun returns the recorded outcome of a run that has finished, and whose object is gone or is being deleted.
func (r *Resource) expiredRun(f Facts, o Outcome, run string, wanted *unstructured.Unstructured) (Outcome, bool) {
	if !r.runs() || o.Record.Job.Run != run || f.Live != nil && f.Live.GetDeletionTimestamp() == nil {
		return o, false
	}
	switch job := o.Record.Job; {
	case job.Outcome == v1.StateReady:
		// References can still read its name and labels, from the wanted object.
		o.Live, o.Open = wanted, true
		wanted.SetUID(o.Record.UID)
		return o.With(verdict.Ready), true
	case job.Outcome == v1.StateError && !r.retried(job.Retry):
		return o.With(verdict.Error(v1.ReasonFailed, "the %s failed, and has been removed; %s", r.Kind.Kind, readiness.RetryHint)), true
	}
	return o, false
}
