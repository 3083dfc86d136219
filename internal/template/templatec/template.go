package templatec

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"sheaf.dev/sheaf/internal/bundle/history"
	"sheaf.dev/sheaf/internal/fair"
	"sheaf.dev/sheaf/internal/kube/apierror"
	"sheaf.dev/sheaf/internal/kube/finalizer"
	"sheaf.dev/sheaf/internal/status/summary"
	"sheaf.dev/sheaf/internal/status/verdict"
	"sheaf.dev/sheaf/internal/template/crd"
	"sheaf.dev/sheaf/internal/template/rollout"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

type templateController struct {
	*shared
	memories sync.Map // template name to *memory
	// claiming is held by a template that has no CRD yet, so that two cannot both take one kind.
	claiming *fair.Gate
}

// memory is what one reconcile of a template keeps for the next, so that expansions are not repeated.
type memory struct {
	// read holds the instances by their objects in the store, which replaces an object when it changes.
	read map[*unstructured.Unstructured]*rollout.Instance
	// candidate is the spec's content, until it is accepted.
	candidate *rollout.Revision
	// changes and rejections hold an outcome for each instance. An outcome is valid for one version of the instance and one pair of revisions.
	changes, rejections map[types.NamespacedName]outcome
	refusal             refusal
	// defined identifies the revision and the API that the CRD is known to have.
	defined string
	// repaired identifies the CRD after its last repair.
	repaired   string
	repairedAt time.Time
}

type outcome struct {
	inputs    string
	change    rollout.Change
	rejection string
	// signature is set if the API server is to be asked about the change.
	signature rollout.Signature
}

// templatePass is one reconcile of one template.
type templatePass struct {
	*shared
	memory *memory
	// template.Status is the status that this pass computes, and stored is the one on the API server.
	template  *v1.BundleTemplate
	stored    v1.BundleTemplateStatus
	revisions rollout.Revisions
	instances []rollout.Instance
	settings  rollout.Settings
	recheck   time.Time
}

// recheckAt asks for a pass at a time, or earlier. It ignores the zero time.
func (p *templatePass) recheckAt(t time.Time) {
	if !t.IsZero() && (p.recheck.IsZero() || t.Before(p.recheck)) {
		p.recheck = t
	}
}

// Reconcile makes one pass over a template.
func (c *templateController) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	m, _ := c.memories.LoadOrStore(req.Name, &memory{})
	p := &templatePass{shared: c.shared, template: &v1.BundleTemplate{}, memory: m.(*memory)}
	if err := c.cached.Get(ctx, req.NamespacedName, p.template); err != nil {
		c.memories.Delete(req.Name)
		c.spacing.Delete(req.Name)
		forgetMetrics(req.Name)
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	if p.template.Status.Definition == "" {
		leave, _ := c.claiming.Enter(ctx, req.Name) // If the controller is stopping, so do the requests.
		defer leave()
	}
	p.stored = *p.template.Status.DeepCopy()

	err := p.run(ctx)
	const perInstance, longest = 2 * time.Millisecond, 5 * time.Second
	c.spacing.Store(req.Name, min(shortestSpacing+time.Duration(len(p.instances))*perInstance, longest))
	if err != nil || p.recheck.IsZero() {
		return reconcile.Result{}, ignoreStale(err)
	}
	return reconcile.Result{RequeueAfter: max(p.recheck.Sub(c.clock.Now()), time.Millisecond)}, nil
}

func (p *templatePass) run(ctx context.Context) error {
	t := p.template
	kind, problem := p.observe()
	switch {
	case kind.CRD != "" && problem.Reason == v1.ReasonDeleting:
		p.recheckAt(p.clock.Now().Add(time.Second))
		return errors.Join(p.releaseInstances(ctx, kind), p.report(ctx, problem))
	case t.DeletionTimestamp != nil && len(p.instances) == 0:
		if done, err := p.finalize(ctx, kind); done || err != nil {
			return err
		}
	}
	if !problem.IsZero() {
		return p.report(ctx, problem)
	}
	if t.DeletionTimestamp == nil {
		if err := finalizer.Set(ctx, p.cached, t, controllerutil.AddFinalizer); err != nil {
			return err
		}
	}
	rs, highest, err := p.revisionsOf(ctx, t)
	if err != nil {
		return err
	}
	var known bool
	if p.settings, known = p.settingsOf(ctx, t); !known {
		p.recheckAt(p.clock.Now().Add(time.Second))
		return p.report(ctx, verdict.Progressing("waiting for the list of namespaces, which spec.rollout.selectBy needs; if this lasts, allow the controller to list and watch them"))
	}
	if p.revisions = rs; t.Status.Revision != 0 {
		t.Status.API = new(crd.AcceptedAPI(t)) // Format revision 1 did not store it.
	}
	t.Status.Rollback = history.Reconsider(t, t.Status.ObservedGeneration, t.Status.Rollback)
	edited := kind.CRD != "" && !isDefined(t, kind)
	// While the CRD is edited, instances may be read with inputs missing, so the rehearsal waits for the
	// repair. The exception is when the repair has no valid, current revision to use.
	if current := rs[t.Status.Revision]; !edited || current == nil || len(current.Errors) > 0 || highest > current.Number {
		if problem, err = p.accept(ctx, highest); err != nil {
			return p.reportFailure(ctx, err)
		}
	}
	target := rs[t.Status.Revision]
	switch {
	case target == nil:
		return p.report(ctx, cmp.Or(problem, verdict.Progressing("storing revision %d", t.Status.Revision)))
	case len(target.Errors) > 0:
		return p.roll(ctx, cmp.Or(problem, verdict.Error(v1.ReasonInvalid, "the stored revision %d is invalid: %v", target.Number, target.Errors[0])))
	case edited:
		return p.repair(ctx, kind, target)
	}
	serving, err := p.define(ctx, kind, target)
	if err != nil {
		return p.reportFailure(ctx, err)
	}
	refusal, err := p.revertOnRequest(ctx)
	if err != nil {
		return p.reportFailure(ctx, err)
	}
	return p.roll(ctx, cmp.Or(refusal, problem, serving))
}

// roll takes one step of the rollout. If problem is set, the status reports it in place of the rollout's own verdict.
func (p *templatePass) roll(ctx context.Context, problem verdict.Verdict) error {
	t, target := p.template, p.revisions[p.template.Status.Revision]
	if _, errs := rollout.ParseSettings(t.Spec.Rollout); len(errs) > 0 {
		problem = cmp.Or(problem, verdict.Error(v1.ReasonInvalid, "%v", errs[0]))
	}
	earlier := p.memory.changes
	p.memory.changes = map[types.NamespacedName]outcome{}
	step := rollout.Next(rollout.Facts{Template: t, Settings: p.settings, Instances: p.instances, Stable: p.revisions.Stable(), Now: p.clock.Now(), ChangeOf: func(in rollout.Instance) rollout.Change {
		o := earlier[in.Key()]
		if inputs := p.inputsOf(in, target); o.inputs != inputs {
			o = outcome{inputs: inputs, change: rollout.Compare(in, p.revisions[in.Status.TemplateRevision], target, p.expand(ctx)).Change()}
		}
		p.memory.changes[in.Key()] = o
		return o.change
	}})
	if ctx.Err() != nil {
		return ctx.Err() // A cancelled expansion looks invalid.
	}
	t.Status.Digest, t.Status.Rollout, t.Status.Instances = target.Digest, step.Status, step.Counts
	p.recheckAt(step.Recheck)
	if !step.Verdict.Stalls() && len(target.Errors) == 0 {
		step.Verdict.Message = strings.Join(append([]string{step.Verdict.Message}, p.revisions.KeptDefaults(target, p.instances)...), ". ")
	}
	if t.DeletionTimestamp != nil {
		problem = p.waitingForInstances()
	}
	// The revision is marked after the status names it, and before the status says Ready.
	if step.Done && !target.RolledOut && p.stored.Revision != target.Number {
		step.Verdict = verdict.Progressing("revision %d is accepted", target.Number)
	} else if step.Done && !target.RolledOut {
		if err := p.markRolledOut(ctx, target.Number, true); err != nil {
			return err
		}
	}
	if err := p.report(ctx, cmp.Or(problem, step.Verdict)); err != nil {
		return err
	}
	return p.deleteRevisions(ctx, p.revisions.Unused(t.Status, p.instances))
}

// expand returns the template's Expander. It waits in the lane under a name that no namespace can have, so it uses no namespace's share.
func (p *templatePass) expand(ctx context.Context) rollout.Expander {
	return p.expander(ctx, crd.Kind(p.template.Spec.API).GroupKind(), "template/"+p.template.Name)
}

func (p *templatePass) inputsOf(in rollout.Instance, to *rollout.Revision) string {
	return fmt.Sprint(in.Version, in.Status.TemplateRevision, p.revisions[in.Status.TemplateRevision] == nil, p.revisions.Stable(), to.Digest)
}

// reportFailure says in the status which request has failed, and returns the error for a retry.
func (p *templatePass) reportFailure(ctx context.Context, err error) error {
	if !apierror.Stale(err) && ctx.Err() == nil {
		_ = p.report(ctx, apierror.Verdict(err)) // The retry reports again.
	}
	return fmt.Errorf("%v", err) //nolint:errorlint // A conflict on another object brings no event, so it must not look stale.
}

// report stores the status with a verdict.
func (p *templatePass) report(ctx context.Context, v verdict.Verdict) error {
	t := p.template
	if v.IsZero() || v == unknown && p.stored.ObservedGeneration == t.Generation {
		return nil
	}
	t.Status.ObservedGeneration = t.Generation
	t.Status.Conditions = summary.Conditions(t.Status.Conditions, v, t.Generation, p.clock.Now())
	measure(t)
	was := summary.Ready(v1.BundleStatus{Conditions: p.stored.Conditions})
	if err := p.storeStatus(ctx); err != nil {
		return err
	}
	if changed := was.Reason != string(v.Reason) || was.ObservedGeneration != t.Generation; changed && v.Stalls() {
		p.recorder.Event(t, corev1.EventTypeWarning, string(v.Reason), v.Brief())
	} else if changed && v.State == v1.StateReady {
		p.recorder.Event(t, corev1.EventTypeNormal, string(v.Reason), v.Brief())
	}
	return nil
}

func (p *templatePass) storeStatus(ctx context.Context) error {
	if equality.Semantic.DeepEqual(p.stored, p.template.Status) {
		return nil
	}
	if err := p.cached.Status().Update(ctx, p.template); err != nil {
		return err
	}
	p.stored = *p.template.Status.DeepCopy()
	return nil
}
