package bundlec

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"sheaf.dev/sheaf/internal/status/summary"
	"sheaf.dev/sheaf/internal/status/verdict"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

const (
	// progressInterval spaces the writes that only report progress, so that a
	// Bundle which settles quickly needs none.
	progressInterval = time.Second
	// messageCalm is how long a change of wording alone must hold still. An
	// object whose message changes all the time then costs no request.
	messageCalm = 2 * time.Second
)

// recordAhead stores the inventory if it names an object that the stored one does not.
func (p *pass) recordAhead(ctx context.Context) error {
	if p.identity.Covers(p.bundle.Status, p.status) {
		return nil
	}
	// A new Bundle has no conditions to correct, and a smaller write costs the server less.
	if len(p.status.Conditions) > 0 {
		applying := verdict.Progressing("applying generation %d", p.bundle.Generation)
		p.status = summary.Conclude(p.bundle, p.status, []verdict.Verdict{applying}, p.now)
	}
	return p.writeStatus(ctx, p.status)
}

// report concludes the pass's status and publishes it.
func (p *pass) report(ctx context.Context) error {
	causes := append(summary.Causes(p.status), p.causes...)
	// What is unknown changes no condition, but is no ground for a new Ready either.
	if p.unknown && len(causes) == 0 && !summary.IsReady(p.status, p.bundle.Generation) {
		if p.status.ObservedGeneration == p.bundle.Generation {
			return p.publish(ctx, p.status)
		}
		causes = append(causes, verdict.Progressing("waiting for watches to start"))
	}
	return p.publish(ctx, summary.Conclude(p.bundle, p.status, causes, p.clock.Now()))
}

// publish writes a status when it is due, and until then keeps it for the next pass.
func (p *pass) publish(ctx context.Context, next v1.BundleStatus) error {
	m, stored, now := p.memory, p.bundle.Status, p.clock.Now()
	if equality.Semantic.DeepEqual(stored, next) {
		m.draft, m.base = nil, nil
		return nil
	}
	if m.draft == nil || !equality.Semantic.DeepEqual(*m.draft, next) {
		m.draftedAt = now
	}
	m.draft, m.base = &next, &stored

	due := m.writtenAt.Add(progressInterval)
	switch {
	case milestoneOf(stored) != milestoneOf(next):
		due = now
	case equality.Semantic.DeepEqual(wordless(stored), wordless(next)):
		due = m.draftedAt.Add(messageCalm)
	}
	if due.After(now) {
		p.wakeAt(due)
		return nil
	}
	return p.writeStatus(ctx, next)
}

// milestone is the part of a status that others wait on, and so is written at once.
type milestone struct {
	generation     int64
	ready, stalled bool
	// runs are the outcomes of Jobs, which would run again if these were lost.
	runs string
}

func milestoneOf(s v1.BundleStatus) milestone {
	m := milestone{generation: max(s.ObservedGeneration, 1), ready: summary.Ready(s).Status == metav1.ConditionTrue, stalled: summary.IsStalled(s)}
	for _, r := range s.Resources {
		if r.Job.Outcome != "" {
			m.runs += r.Job.Run + string(r.Job.Outcome)
		}
	}
	return m
}

func wordless(status v1.BundleStatus) *v1.BundleStatus {
	s := status.DeepCopy()
	for i := range s.Conditions {
		s.Conditions[i].Message = ""
	}
	for _, records := range [][]v1.ResourceStatus{s.Resources, s.Pruning} {
		for i := range records {
			records[i].Message = ""
		}
	}
	for i := range s.DisruptionBudgets {
		s.DisruptionBudgets[i].Message = ""
	}
	return s
}

func (p *pass) writeStatus(ctx context.Context, next v1.BundleStatus) error {
	before := p.bundle.Status
	b := &v1.Bundle{ObjectMeta: *p.bundle.ObjectMeta.DeepCopy(), Status: *next.DeepCopy()}
	// The server ignores the spec here, but before 1.21 it would strike an absent one from its author's managed fields.
	if !p.serverVersion.AtLeast(version.MajorMinor(1, 21)) {
		b.Spec = *p.bundle.Spec.DeepCopy()
	}
	if err := p.bundles.Status().Update(ctx, b); err != nil {
		if !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) && ctx.Err() == nil {
			p.recorder.Eventf(p.bundle, corev1.EventTypeWarning, string(v1.ReasonRequestFailed), "cannot write the status: %v", err)
		}
		return fmt.Errorf("writing the status: %w", err)
	}
	p.wrote(b)
	p.memory.draft, p.memory.base, p.memory.writtenAt = nil, nil, p.clock.Now()
	p.announce(ctx, before, next)
	return nil
}

// announce records an event if the Bundle has turned Ready, or has a new reason not to be.
func (p *pass) announce(ctx context.Context, before, after v1.BundleStatus) {
	was, is := summary.Ready(before), summary.Ready(after)
	kind := corev1.EventTypeWarning
	switch reason := v1.Reason(is.Reason); {
	case was.Reason == is.Reason && was.ObservedGeneration == is.ObservedGeneration:
		return
	case reason == "", reason == v1.ReasonProgressing && !summary.IsReady(before, after.ObservedGeneration):
		return
	case !summary.IsStalled(after) && (reason == v1.ReasonReady || reason == v1.ReasonPruning || reason == v1.ReasonDeleting):
		kind = corev1.EventTypeNormal
	}
	log.FromContext(ctx).Info("Bundle changed state", "reason", is.Reason, "message", is.Message)
	p.recorder.Event(p.bundle, kind, is.Reason, is.Message)
}
