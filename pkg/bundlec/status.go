package bundlec

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/version"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"sheaf.dev/sheaf/internal/bundle/execute"
	"sheaf.dev/sheaf/internal/kube/apierror"
	"sheaf.dev/sheaf/internal/kube/finalizer"
	"sheaf.dev/sheaf/internal/status/summary"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

const (
	// progressInterval spaces the writes that only report progress, so that a
	// Bundle which becomes Ready quickly needs none. While the workers are busy, everything takes longer.
	progressInterval, busyProgressInterval = time.Second, 5 * time.Second
	// messageDelay is how long a changed message must stay the same before it is
	// written for its own sake. An object whose message keeps changing then costs no request.
	messageDelay = 2 * time.Second
)

// statusWriter makes one pass's writes to the Bundle itself.
type statusWriter struct {
	*controller
	memory   *memory
	requests *execute.Requests
	// bundle is the Bundle as it is stored, and prior is the last status that was worked out for it.
	bundle *v1.Bundle
	prior  v1.BundleStatus
}

// draft is a status that only reports progress, and so may wait to be written.
type draft struct {
	v1.BundleStatus
	// replaces is the status that was stored when it was drafted.
	replaces v1.BundleStatus
	since    time.Time
}

// publish writes a status when it is due, and until then keeps it for the next pass.
func (w *statusWriter) publish(ctx context.Context, next v1.BundleStatus) error {
	next = summary.Fit(w.bundle, next)
	m, stored, now := w.memory, w.bundle.Status, w.clock.Now()
	if equality.Semantic.DeepEqual(stored, next) {
		m.draft = nil
		return nil
	}
	if m.draft == nil || !equality.Semantic.DeepEqual(m.draft.BundleStatus, next) {
		m.draft = &draft{next, stored, now}
	}
	due := m.writtenAt.Add(progressInterval)
	switch {
	case !equality.Semantic.DeepEqual(withoutProgress(stored), withoutProgress(next)):
		due = now
	case equality.Semantic.DeepEqual(withoutMessages(stored), withoutMessages(next)):
		due = m.draft.since.Add(messageDelay)
	case w.options.Shares.Busy():
		due = m.writtenAt.Add(busyProgressInterval)
	}
	if due.After(now) {
		w.requests.WakeAt(due)
		return nil
	}
	return w.write(ctx, next)
}

// withoutProgress drops from a status what nobody waits on, and what the next controller can work out again.
// Every other field, and so each new one, is written as soon as it changes.
func withoutProgress(s v1.BundleStatus) v1.BundleStatus {
	s.Conditions = slices.DeleteFunc(slices.Clone(s.Conditions), func(c metav1.Condition) bool {
		return c.Type == v1.ConditionReconciling || c.Status != metav1.ConditionTrue
	})
	for i, c := range s.Conditions {
		s.Conditions[i] = metav1.Condition{Type: c.Type}
	}
	s.ObservedGeneration, s.Ready, s.Outputs, s.Fields, s.Pruning, s.DisruptionBudgets = max(s.ObservedGeneration, 1), "", nil, nil, nil, nil
	s.Resources, s.ReleasedAt = slices.Clone(s.Resources), nil
	for i := range s.Resources {
		r := &s.Resources[i]
		r.State, r.Reason, r.Message, r.ManualEdits, r.UnreadySince = "", "", "", "", nil
		r.Pod, r.Progress = "", nil
		r.Tracking, r.UsedKeys, r.ChangedIn, r.Released = v1.Tracking{}, nil, 0, false
		if !r.HoldsData {
			r.UID = ""
		}
		if r.Job.Outcome == "" && !r.Job.Expires {
			r.Job = v1.JobRun{}
		}
	}
	return s
}

func withoutMessages(status v1.BundleStatus) v1.BundleStatus {
	s := summary.WithoutMessages(status)
	for i := range s.Resources {
		s.Resources[i].Pod = ""
	}
	for i := range s.Conditions {
		s.Conditions[i].Message = ""
	}
	return s
}

// errNoRoom ends a pass whose inventory cannot be stored. The status says so.
var errNoRoom = errors.New("the status does not fit")

// write stores a status or, if the server finds that too large, a smaller one.
func (w *statusWriter) write(ctx context.Context, next v1.BundleStatus) error {
	err := w.update(ctx, next)
	if apierror.TooLarge(err) {
		err = w.writeSmaller(ctx, next)
	}
	if err == nil || errors.Is(err, errNoRoom) {
		return err
	}
	if !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) && ctx.Err() == nil {
		reason := v1.ReasonRequestFailed
		if apierror.TooLarge(err) {
			reason = v1.ReasonLimitExceeded
		}
		w.recorder.Eventf(w.bundle, corev1.EventTypeWarning, string(reason), "cannot write the status: %v", err)
	}
	return fmt.Errorf("writing the status: %w", err)
}

func (w *statusWriter) writeSmaller(ctx context.Context, next v1.BundleStatus) error {
	var err error
	for i, smaller := range summary.Smaller(w.bundle, next, w.clock.Now()) {
		err = w.update(ctx, smaller)
		if err == nil && i > 0 {
			return errNoRoom
		} else if !apierror.TooLarge(err) {
			return err
		}
	}
	if ready := summary.Ready(next); ready.Reason == string(v1.ReasonLimitExceeded) {
		return fmt.Errorf("%w: %s", err, ready.Message)
	}
	return err
}

func (w *statusWriter) update(ctx context.Context, next v1.BundleStatus) error {
	before := w.bundle.Status
	if equality.Semantic.DeepEqual(before, next) {
		return nil
	}
	b := &v1.Bundle{ObjectMeta: w.bundle.ObjectMeta, Status: *next.DeepCopy()}
	// The server ignores the spec here, but before 1.21 it would remove an absent one from its author's managed fields.
	if !w.serverVersion.AtLeast(version.MajorMinor(1, 21)) {
		b.Spec = w.bundle.Spec
	}
	metadata, err := w.putStatus(ctx, b)
	if err != nil {
		return err
	}
	w.wrote(&v1.Bundle{ObjectMeta: metadata, Status: b.Status})
	w.prior, w.memory.draft, w.memory.writtenAt = next, nil, w.clock.Now()
	w.announce(ctx, before, next)
	w.announceBlockingPDBs(before, next)
	return nil
}

// putStatus asks for a response with only the metadata, which is less work for both sides. The typed client cannot.
func (c *controller) putStatus(ctx context.Context, b *v1.Bundle) (metav1.ObjectMeta, error) {
	const metadataOnly = runtime.ContentTypeProtobuf + ";as=PartialObjectMetadata;g=meta.k8s.io;v=v1"
	b.SetGroupVersionKind(v1.BundleKind)
	body, _ := json.Marshal(b) // API types marshal.
	var answer metav1.PartialObjectMetadata
	err := c.statuses.Put().Namespace(b.Namespace).Resource("bundles").Name(b.Name).SubResource("status").Param("fieldValidation", execute.NoWarnings).
		SetHeader("Accept", metadataOnly).SetHeader("Content-Type", runtime.ContentTypeJSON).Body(body).Do(ctx).Into(&answer)
	return answer.ObjectMeta, err
}

// announce records an event if a release has begun, or if the Bundle has turned Ready or has a new reason not to be.
func (w *statusWriter) announce(ctx context.Context, before, after v1.BundleStatus) {
	if before.ObservedGeneration > 0 && before.ObservedGeneration != after.ObservedGeneration && w.bundle.DeletionTimestamp == nil && !w.bundle.Spec.Suspend {
		w.recorder.Eventf(w.bundle, corev1.EventTypeNormal, string(v1.ReasonReleasing), "applying generation %d", after.ObservedGeneration)
	}
	was, is := summary.Ready(before), summary.Ready(after)
	kind := corev1.EventTypeWarning
	switch reason := v1.Reason(is.Reason); {
	case was.Reason == is.Reason && was.ObservedGeneration == is.ObservedGeneration, reason == "", reason == v1.ReasonProgressing:
		return
	case is.Status == metav1.ConditionTrue, !summary.IsStalled(after) && (reason == v1.ReasonPruning || reason == v1.ReasonDeleting):
		kind = corev1.EventTypeNormal
	}
	log.FromContext(ctx).Info("Bundle changed state", "reason", is.Reason, "message", is.Message)
	w.recorder.Event(w.bundle, kind, is.Reason, is.Message)
}

func (w *statusWriter) announceBlockingPDBs(before, after v1.BundleStatus) {
	for _, b := range after.DisruptionBudgets {
		known := func(old v1.BudgetStatus) bool { return old.Name == b.Name && old.Message == b.Message }
		if b.Blocking && !slices.ContainsFunc(before.DisruptionBudgets, known) {
			w.recorder.Eventf(w.bundle, corev1.EventTypeWarning, string(v1.ReasonDisruptionBudget), "PodDisruptionBudget %s: %s", b.Name, b.Message)
		}
	}
}

// setFinalizer writes the Bundle's finalizers if change alters them.
func (w *statusWriter) setFinalizer(ctx context.Context, change finalizer.Change) error {
	// A response with only the metadata is less work for both sides.
	b := &metav1.PartialObjectMetadata{ObjectMeta: *w.bundle.ObjectMeta.DeepCopy()}
	b.SetGroupVersionKind(v1.BundleKind)
	if err := finalizer.Set(ctx, w.bundles, b, change); err != nil {
		return fmt.Errorf("writing the finalizers: %w", err)
	}
	if b.ResourceVersion == w.bundle.ResourceVersion {
		return nil
	}
	log.FromContext(ctx).V(1).Info("Wrote the finalizers", "finalizers", b.Finalizers)
	w.wrote(&v1.Bundle{ObjectMeta: b.ObjectMeta, Status: w.bundle.Status})
	return nil
}

// wrote keeps the server's answer to a write of the Bundle.
func (w *statusWriter) wrote(b *v1.Bundle) {
	b.ManagedFields, b.Spec = nil, w.bundle.Spec
	w.latest.Assume(w.bundle, b)
	w.echoes.expect(client.ObjectKeyFromObject(b), versionOf(b))
	w.bundle = b
}
