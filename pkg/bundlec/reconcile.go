package bundlec

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"sheaf.dev/sheaf/internal/bundle/plan"
	"sheaf.dev/sheaf/internal/status/summary"
	"sheaf.dev/sheaf/internal/status/verdict"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// width is how many of one Bundle's objects are written side by side.
const width = 8

// Reconcile makes one pass over a Bundle. It alone requeues.
func (c *controller) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	c.slots <- struct{}{}
	yield := sync.OnceFunc(func() { <-c.slots })
	defer yield()

	var cached v1.Bundle
	if err := c.bundles.Get(ctx, req.NamespacedName, &cached); err != nil {
		if apierrors.IsNotFound(err) {
			c.forget(req.NamespacedName)
		}
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}

	p := c.newPass(&cached)
	p.yield = yield
	err := p.run(ctx)
	p.remember()
	switch {
	case apierrors.IsConflict(err), apierrors.IsNotFound(err), ctx.Err() != nil:
		// The Bundle has changed, and its event brings the next pass; or the controller is stopping.
		return reconcile.Result{}, nil
	case err != nil, p.wake.IsZero():
		return reconcile.Result{}, err
	}
	return reconcile.Result{RequeueAfter: max(p.wake.Sub(c.clock.Now()), time.Millisecond)}, nil
}

func (p *pass) run(ctx context.Context) error {
	if err := p.assume(); err != nil {
		return err
	}
	if p.bundle.DeletionTimestamp != nil {
		return p.finalize(ctx)
	}

	p.compile()
	if len(p.plan.Errors) > 0 {
		return p.stall(ctx)
	}
	if err := p.setFinalizer(ctx, controllerutil.AddFinalizer); err != nil {
		return err
	}
	if err := p.recordAhead(ctx); err != nil {
		return err
	}

	outcomes := p.applyResources(ctx)
	if err := p.applyBudgets(ctx, outcomes); err != nil {
		return err
	}
	if !p.bundle.Spec.Suspend {
		p.prune(ctx)
		p.removeIdleBudgets(ctx)
	}
	return p.report(ctx)
}

// compile plans the Bundle, and brings the inventory up to its spec.
func (p *pass) compile() {
	p.plan = plan.Compile(p.bundle)
	p.resolveKinds(p.plan.Declared(), p.status)
	if p.status = p.plan.Inventory(p.status, p.identity); len(p.plan.Errors) > 0 {
		return
	}
	p.subscribe()
	// A resource that cannot be judged yet must not stall this generation with the last one's fault.
	for i, r := range p.status.Resources {
		if p.status.ObservedGeneration != p.bundle.Generation && verdict.Of(r).Severity() > 0 {
			p.status.Resources[i] = verdict.Verdict{State: v1.StateInProgress}.Into(r)
		}
	}
}

// stall reports a faulty spec. The inventory stays that of the last sound one.
func (p *pass) stall(ctx context.Context) error {
	records := p.status.Resources
	p.plan.Retain(records, p.identity)
	for i := range records {
		records[i] = verdict.Blocked(v1.ReasonInvalid, "left as it is until the Bundle is mended").Into(records[i])
	}
	for _, r := range p.plan.Resources {
		if !slices.ContainsFunc(records, func(known v1.ResourceStatus) bool { return known.Name == r.Name }) {
			records = append(records, verdict.Blocked(v1.ReasonInvalid, "not applied until the Bundle is mended").Into(v1.ResourceStatus{Name: r.Name}))
		}
	}
	// Entries that name no object last only as long as their resource.
	records = slices.DeleteFunc(records, func(known v1.ResourceStatus) bool {
		return known.ObjectName == "" && !slices.ContainsFunc(p.plan.Resources, func(r *plan.Resource) bool { return r.Name == known.Name })
	})
	for _, fault := range slices.Backward(p.plan.Errors) {
		if i := slices.IndexFunc(records, func(r v1.ResourceStatus) bool { return r.Name == fault.Resource }); i >= 0 {
			records[i] = fault.Into(records[i])
		}
	}
	p.status.Resources = records

	first := p.plan.Errors[0]
	first.Message = first.String()
	if more := len(p.plan.Errors) - 1; more > 0 {
		first.Message += fmt.Sprintf(" (and %d more)", more)
	}
	return p.publish(ctx, summary.Conclude(p.bundle, p.status, []verdict.Verdict{first.Verdict}, p.now))
}
