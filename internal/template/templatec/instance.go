package templatec

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/lru"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"sheaf.dev/sheaf/internal/bundle/compact"
	"sheaf.dev/sheaf/internal/bundle/drift"
	"sheaf.dev/sheaf/internal/bundle/execute"
	"sheaf.dev/sheaf/internal/bundle/history"
	"sheaf.dev/sheaf/internal/bundle/limit"
	"sheaf.dev/sheaf/internal/bundle/reference"
	"sheaf.dev/sheaf/internal/heap"
	"sheaf.dev/sheaf/internal/kube/apierror"
	"sheaf.dev/sheaf/internal/status/summary"
	"sheaf.dev/sheaf/internal/status/verdict"
	"sheaf.dev/sheaf/internal/template/crd"
	"sheaf.dev/sheaf/internal/template/expand"
	"sheaf.dev/sheaf/internal/template/rollout"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	"sheaf.dev/sheaf/pkg/watch"
)

// firstReportDelay delays the first status of a new instance that is only progressing. An instance that is Ready by then needs a single status write.
const firstReportDelay = 3 * time.Second

type instanceController struct {
	*shared
	bundles *compact.Cache
	// upToDate holds each match that was found lately, so that a pass need not expand the instance again.
	upToDate *lru.Cache
}

// match says that an instance's expansion at a revision is the spec of its Bundle.
type match struct {
	revision *rollout.Revision
	// digest identifies the instance's inputs, and the generation of the Bundle.
	digest string
}

// instancePass is one reconcile of one instance.
type instancePass struct {
	*instanceController
	// Instance.Status is the status that this pass computes, and stored is the one on the API server.
	rollout.Instance
	stored v1.InstanceStatus
	key    instanceKey
	kind   watch.Kind
	object *unstructured.Unstructured
	// template is nil until it is known to serve the instance.
	template *v1.BundleTemplate
	settings rollout.Settings
	// fields are those that the template adds to the status.
	fields map[string]any
	// bundle is nil if there is none.
	bundle *v1.Bundle
	// awaitsTurn says that a rollout is going to change the Bundle, and has not allowed that yet.
	awaitsTurn bool
	// again is when the next pass is due, if no event brings it.
	again time.Duration
}

// Reconcile makes one pass over an instance.
func (c *instanceController) Reconcile(ctx context.Context, key instanceKey) (reconcile.Result, error) {
	kind, _ := c.watches.Resolve(key.kind.WithVersion("")) // A kind that is not served has no source.
	obj, _ := c.store.Get(c.watches.Standing(kind), key.Namespace, key.Name)
	if obj == nil {
		_, _, _ = expand.FindBundle(key.kind, expand.Instance{Name: key.Name}, func(name string) (*v1.Bundle, error) {
			c.bundles.Sweep(ctx, client.ObjectKey{Namespace: key.Namespace, Name: name})
			return nil, nil
		})
		return reconcile.Result{}, nil
	}
	heap.Double() // Reconciling an instance allocates as much memory as reconciling its Bundle.
	p := &instancePass{instanceController: c, Instance: rollout.InstanceOf(obj), key: key, kind: kind, object: obj}
	p.stored, p.fields = *p.Status.DeepCopy(), crd.AddedFields(obj.Object["status"])
	run := p.run
	if p.Deleting {
		run = p.finalize
	}
	if err := ignoreStale(run(ctx)); err != nil && ctx.Err() == nil {
		return reconcile.Result{}, err
	}
	return reconcile.Result{RequeueAfter: p.again}, nil
}

func (p *instancePass) run(ctx context.Context) error {
	var t v1.BundleTemplate
	name := p.kind.Annotations[v1.AnnotationTemplate]
	if err := p.cached.Get(ctx, client.ObjectKey{Name: name}, &t, client.UnsafeDisableDeepCopy); apierrors.IsNotFound(err) {
		return p.report(ctx, verdict.Blocked(v1.ReasonKindNotFound, "the BundleTemplate %s does not exist, so nothing serves this kind", name))
	} else if err != nil {
		return err
	}
	rs, _, err := p.revisionsOf(ctx, &t)
	if err != nil || t.Status.Revision == 0 || crd.Kind(t.Spec.API).GroupKind() != p.key.kind || !isDefined(&t, p.kind) {
		return err
	}
	var known bool
	if p.settings, known = p.settingsOf(ctx, &t); !known {
		p.again = time.Second
		return nil
	}
	p.template, p.Status.Resources = &t, nil
	if err := p.readBundle(ctx); err != nil {
		return err
	}
	if problem := p.checkOwner(); !problem.IsZero() {
		return p.report(ctx, problem)
	}
	if err := cmp.Or(p.refreshMetadata(ctx, p.bundle), p.forgetLostBundle(ctx)); err != nil {
		return err
	}
	p.Status.Held = p.held()
	problem, err := p.move(ctx, &t, rs)
	if err != nil {
		return err
	}
	spec, invalid := p.expand(ctx, rs)
	if !invalid.IsZero() && p.isGone(p.key) {
		return nil // The expansion was cancelled.
	} else if invalid.IsZero() {
		invalid, err = p.writeBundle(ctx, spec)
	}
	switch {
	case ctx.Err() != nil, apierror.Stale(err):
		return cmp.Or(ctx.Err(), err)
	case err != nil:
		return errors.Join(errors.New(err.Error()), ignoreStale(p.report(ctx, apierror.Verdict(err))))
	}
	own := p.mirror()
	if own.Reason == v1.ReasonNotOwned {
		own.Message += p.adviseMove(ctx)
	}
	p.Status.BundleReady = problem.Reason == v1.ReasonRollbackBlocked && invalid.IsZero() && own.State == v1.StateReady
	if problem.Reason == v1.ReasonRollbackBlocked && own.Stalls() {
		problem.Message = own.Brief() + ". Also, " + problem.Message
	}
	return p.report(ctx, cmp.Or(problem, invalid, own))
}

// expand returns the instance's spec at its revision, or why there is none.
func (p *instancePass) expand(ctx context.Context, rs rollout.Revisions) (v1.BundleSpec, verdict.Verdict) {
	number := p.Status.TemplateRevision
	r, cure := rs[number], "remove that input"
	lack := rs.CheckInputs(p.Instance, r)
	if r == nil {
		lack, cure = errors.New("it is not stored"), "restore it"
	}
	if lack != nil && (isStalled(p.template) || p.settings.Paused || p.settings.Skips(p.Instance)) {
		return v1.BundleSpec{}, p.invalid(number, fmt.Errorf("%w, and no rollout brings another; %s, or let a rollout reach the instance", lack, cure))
	} else if lack != nil {
		return v1.BundleSpec{}, verdict.Progressing("revision %d of the template: %v; waiting for the rollout of another", number, lack)
	}
	id := match{revision: r}
	if p.bundle != nil {
		id.digest = drift.Digest([]any{p.Instance.Instance, p.bundle.UID, p.bundle.Generation})
	}
	if _, known := p.upToDate.Get(id); known {
		return p.bundle.Spec, verdict.Verdict{}
	}
	spec, err := p.expander(ctx, p.key.kind, p.Namespace)(r, p.Instance)
	if err != nil {
		return spec, p.invalid(r.Number, err)
	}
	if p.bundle != nil && reflect.DeepEqual(spec, p.bundle.Spec) {
		p.upToDate.Add(id, nil)
	}
	return spec, verdict.Verdict{}
}

func (p *instancePass) invalid(revision int64, err error) verdict.Verdict {
	v := verdict.Error(limit.Reason(err), "revision %d of the template fails for this instance: %v", revision, err)
	if p.bundle != nil {
		v.Message += "; its Bundle stays as it is"
	}
	return v
}

// mirror copies the Bundle's status into the instance's, and returns its verdict.
func (p *instancePass) mirror() verdict.Verdict {
	b, s := p.bundle, &p.Status
	if b == nil || b.Status.ObservedGeneration != b.Generation || len(b.Status.Conditions) == 0 {
		return verdict.Progressing("applying revision %d of the template", s.TemplateRevision)
	}
	s.Outputs, s.RolledBackTo, s.Rollback, s.History = b.Status.Outputs, b.Status.RolledBackTo, v1.RollbackStatus{}, nil
	s.Resources, p.fields = unreadyOf(b), crd.AddedFields(reference.Literal(b.Status.Fields))
	for _, r := range b.Status.History {
		mirrored := v1.Revision{Revision: r.Revision, ReadyAt: r.ReadyAt, RolledBack: r.RolledBack}
		if history.IsSpecOf(b, r) {
			mirrored.Generation = p.Generation
		}
		s.History = append(s.History, mirrored)
	}
	text, asked := b.Annotations[v1.AnnotationRollback], passedTo(b).Rollback
	switch answer := b.Status.Rollback; text {
	case "", answer.Expired:
		s.Rollback.Expired = asked
	case answer.Accepted:
		s.Rollback.Accepted = cmp.Or(asked, text)
	case answer.Refused:
		s.Rollback.Refused, s.Rollback.Refusal = cmp.Or(asked, text), answer.Refusal
	}
	return summary.VerdictOf(b.Status)
}

// report stores the status, if it has changed.
func (p *instancePass) report(ctx context.Context, v verdict.Verdict) error {
	wait := firstReportDelay - p.clock.Since(p.object.GetCreationTimestamp().Time)
	if len(p.stored.Conditions) == 0 && v.State == v1.StateInProgress && wait > 0 && p.bundle != nil {
		p.again = wait
		return nil
	}
	s := &p.Status
	s.ObservedGeneration, s.Conditions = p.Generation, summary.Conditions(s.Conditions, v, p.Generation, p.clock.Now())
	p.noteRevision()
	if p.bundle != nil && metav1.IsControlledBy(p.bundle, p.object) {
		s.Bundle = p.bundle.Name
	}
	if equality.Semantic.DeepEqual(p.stored, *s) && equality.Semantic.DeepEqual(p.fields, crd.AddedFields(p.object.Object["status"])) {
		return nil
	}
	status, err := runtime.DefaultUnstructuredConverter.ToUnstructured(s)
	if err != nil {
		return err
	}
	maps.Copy(status, p.fields)
	next := &unstructured.Unstructured{Object: maps.Clone(p.object.Object)}
	next.Object["status"] = status
	answer, err := p.objects.Resource(p.kind.GroupVersionResource()).Namespace(p.Namespace).
		UpdateStatus(ctx, next, metav1.UpdateOptions{FieldManager: v1.FieldManager, FieldValidation: execute.NoWarnings})
	if err != nil {
		return err
	}
	if v.Stalls() && summary.Ready(v1.BundleStatus{Conditions: p.stored.Conditions}).Reason != string(v.Reason) {
		p.recorder.Event(answer, corev1.EventTypeWarning, string(v.Reason), v.Brief())
	}
	p.stored = *s.DeepCopy()
	p.assume(answer)
	return nil
}

// patchMetadata applies change to the instance's finalizers and annotations, and sends a patch if they differ.
func (p *instancePass) patchMetadata(ctx context.Context, change func(client.Object)) error {
	answer, err := patchInstance(ctx, p.objects.Resource(p.kind.GroupVersionResource()), p.object, change)
	if err == nil && answer != p.object && !p.Deleting {
		p.assume(answer)
	}
	return err
}

// assume serves a write's response from the store until the watch catches up.
func (p *instancePass) assume(answer *unstructured.Unstructured) {
	answer.SetManagedFields(nil)
	p.object = answer
	p.store.Assume(p.watches.Standing(p.kind), answer)
}
