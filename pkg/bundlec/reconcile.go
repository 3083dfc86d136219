package bundlec

import (
	"context"
	"fmt"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"sheaf.dev/sheaf/internal/bundle/execute"
	"sheaf.dev/sheaf/internal/bundle/inventory"
	"sheaf.dev/sheaf/internal/bundle/plan"
	"sheaf.dev/sheaf/internal/status/summary"
	"sheaf.dev/sheaf/internal/status/verdict"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// width is how many of one Bundle's objects are written concurrently.
const width = 8

// pass is one reconcile of one Bundle.
type pass struct {
	*controller
	*execute.Executor
	account *account
	watched *subscription
	status  *statusWriter
}

// Reconcile makes one pass over a Bundle. Nothing else requeues after a delay.
func (c *controller) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	c.slots <- struct{}{}
	// A webhook that hangs must not take the workers from other Bundles.
	yield := sync.OnceFunc(func() { <-c.slots })
	defer yield()

	var cached v1.Bundle
	if err := c.bundles.Get(ctx, req.NamespacedName, &cached); err != nil {
		if apierrors.IsNotFound(err) {
			c.forget(req.NamespacedName)
		}
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	p, err := c.newPass(&cached, yield)
	if err != nil {
		return reconcile.Result{}, err
	}

	err = p.run(ctx)
	p.watched.refresh(p.currentStatus())
	p.status.memory.measure(p.status.bundle, c.clock.Now())
	switch {
	case apierrors.IsConflict(err), apierrors.IsNotFound(err), ctx.Err() != nil:
		// The Bundle has changed, and its event brings the next pass; or the controller is stopping.
		return reconcile.Result{}, nil
	case err != nil, p.Requests.Wake.IsZero():
		return reconcile.Result{}, err
	}
	return reconcile.Result{RequeueAfter: max(p.Requests.Wake.Sub(c.clock.Now()), time.Millisecond)}, nil
}

func (p *pass) run(ctx context.Context) error {
	if p.Plan.Bundle.DeletionTimestamp != nil {
		return p.finalize(ctx)
	}
	p.Inventory = p.Plan.Inventory(p.status.prior, p.Kinds.Identity)
	if len(p.Plan.Errors) > 0 {
		return p.stall(ctx)
	}
	if err := p.status.setFinalizer(ctx, controllerutil.AddFinalizer); err != nil {
		return err
	}
	if err := p.recordAhead(ctx); err != nil {
		return err
	}
	if err := p.Executor.Reconcile(ctx); err != nil {
		return err
	}
	return p.report(ctx)
}

func (c *controller) newPass(cached *v1.Bundle, yield func()) (*pass, error) {
	m := c.memoryOf(cached)
	b, prior := m.latest(cached, c.clock.Now())
	account, err := c.accountOf(b)
	if err != nil {
		return nil, err
	}
	x := &execute.Executor{Plan: plan.Compile(b), Requests: execute.NewRequests(b, &m.requests, c.clock, yield), Reader: c.server, Width: width}
	p := &pass{controller: c, Executor: x, account: account, status: &statusWriter{c, m, x.Requests, b, prior}}
	p.watched = c.newSubscription(b, m, account, append(inventory.Records(x.Plan.Declared()), inventory.Records(prior)...))
	x.Kinds, x.Inventory, x.Cluster = p.watched.kinds, inventory.Load(p.watched.kinds.Identity, prior), newLiveCluster(p)
	return p, nil
}

func (p *pass) currentStatus() v1.BundleStatus { return p.Inventory.Render(p.status.prior) }

// recordAhead watches what the inventory names, and stores it if it names an object that the stored one does not.
func (p *pass) recordAhead(ctx context.Context) error {
	next, b := p.currentStatus(), p.status.bundle
	p.watched.subscribe(next)
	if p.Kinds.Covers(b.Status, next) {
		return nil
	}
	// A new Bundle has no conditions to correct, and a smaller write costs the server less.
	if len(next.Conditions) > 0 {
		next = summary.Conclude(b, next, []verdict.Verdict{verdict.Progressing("applying generation %d", b.Generation)}, p.clock.Now())
	}
	return p.status.write(ctx, next)
}

// report concludes the status and publishes it.
func (p *pass) report(ctx context.Context) error {
	next, b := p.currentStatus(), p.status.bundle
	causes := append(summary.Causes(next), p.Causes...)
	// What is unknown changes no condition, but it is no reason to become Ready either.
	if p.Unknown && len(causes) == 0 && !summary.IsReady(next, b.Generation) {
		if next.ObservedGeneration == b.Generation {
			return p.status.publish(ctx, next)
		}
		causes = append(causes, verdict.Progressing("waiting for watches to start"))
	}
	return p.status.publish(ctx, summary.Conclude(b, next, causes, p.clock.Now()))
}

// stall reports an invalid spec.
func (p *pass) stall(ctx context.Context) error {
	first := p.Plan.Errors[0]
	first.Message = first.String()
	if more := len(p.Plan.Errors) - 1; more > 0 {
		first.Message += fmt.Sprintf(" (and %d more)", more)
	}
	return p.status.publish(ctx, summary.Conclude(p.status.bundle, p.currentStatus(), []verdict.Verdict{first.Verdict}, p.clock.Now()))
}
