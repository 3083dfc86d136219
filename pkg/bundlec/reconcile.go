package bundlec

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"sheaf.dev/sheaf/internal/bundle/execute"
	"sheaf.dev/sheaf/internal/bundle/history"
	"sheaf.dev/sheaf/internal/bundle/inventory"
	"sheaf.dev/sheaf/internal/bundle/limit"
	"sheaf.dev/sheaf/internal/bundle/plan"
	"sheaf.dev/sheaf/internal/kube"
	"sheaf.dev/sheaf/internal/kube/apierror"
	"sheaf.dev/sheaf/internal/kube/denial"
	"sheaf.dev/sheaf/internal/status/summary"
	"sheaf.dev/sheaf/internal/status/verdict"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// width is how many of one Bundle's objects are written concurrently.
const width = 8

// pass is one reconcile of one Bundle.
type pass struct {
	*controller
	executor *execute.Executor
	watched  *subscription
	status   *statusWriter
	archive  archive
	// unreadable says why the revision that is to run cannot be read. refusal says why a rollback does not start.
	unreadable, refusal verdict.Verdict
	// obstacle says why a failure cannot be rolled back at all.
	obstacle string
	pods     podLooks
	// created holds the UIDs of the objects that the pass has created, and pruned the keys of those that it has pruned.
	created, pruned sync.Map
}

// Reconcile makes one pass over a Bundle. Nothing else requeues after a delay.
func (c *controller) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	if !c.echoes.begin(req.NamespacedName) {
		c.latest.Sweep(ctx, req.NamespacedName)
		return reconcile.Result{}, nil
	}
	settled := false
	defer func() { c.echoes.end(req.NamespacedName, settled) }()
	turn := c.awaitTurn(ctx, req.NamespacedName)
	defer turn.end()

	b, _, err := c.latest.Get(ctx, req.NamespacedName)
	if apierrors.IsNotFound(err) {
		return reconcile.Result{}, c.leave(ctx, req.NamespacedName)
	} else if err != nil {
		return reconcile.Result{}, err
	}
	ctx = context.WithValue(ctx, turnKey{}, turn)
	p, err := c.newPass(ctx, b, turn)
	if err != nil {
		return reconcile.Result{}, err
	}

	err = p.run(ctx)
	p.status.memory.results, p.status.memory.podLooks = p.executor.Meter.Results, p.pods.present
	settled = err == nil && p.hasSettled(b.Status)
	p.watched.refresh(p.currentStatus)
	p.status.memory.measure(p.status.bundle, c.clock.Now())
	switch {
	case apierrors.IsConflict(err), apierrors.IsNotFound(err), ctx.Err() != nil:
		// The Bundle has changed, and its event brings the next pass; or the controller is stopping.
		return reconcile.Result{}, nil
	case errors.Is(err, errNoRoom), apierror.TooLarge(err):
		return reconcile.Result{}, nil // Only a change of the Bundle can help.
	case err != nil, p.executor.Requests.Wake.IsZero():
		return reconcile.Result{}, err
	}
	return reconcile.Result{RequeueAfter: max(p.executor.Requests.Wake.Sub(c.clock.Now()), time.Millisecond)}, nil
}

func (p *pass) run(ctx context.Context) error {
	defer p.announceCustody(ctx)
	if p.status.bundle.DeletionTimestamp != nil {
		return p.finalize(ctx)
	}
	load := p.executor.Plan.Inventory
	if !p.unreadable.IsZero() {
		load = p.executor.Plan.StoredInventory
	}
	p.executor.Inventory = load(p.noteClaims(ctx, p.status.prior), p.executor.Kinds.Identity)
	if endsPass, err := p.rollBackOnRequest(ctx); endsPass {
		return err
	}
	switch {
	case !p.unreadable.IsZero():
		return p.stall(ctx, p.unreadable)
	case len(p.executor.Plan.Errors) > 0:
		first := p.executor.Plan.Errors[0]
		first.Message = first.String() + verdict.AndMore(len(p.executor.Plan.Errors)-1)
		return p.stall(ctx, first.Verdict)
	}
	if err := p.status.setFinalizer(ctx, controllerutil.AddFinalizer); apierror.TooLarge(err) {
		return p.status.writeSmaller(ctx, p.currentStatus())
	} else if err != nil {
		return err
	}
	if err := p.recordAhead(ctx); err != nil {
		return err
	}
	defer p.announceRepairs()
	if err := p.executor.Reconcile(ctx); err != nil {
		return err
	}
	return p.report(ctx)
}

// announceRepairs records an event for each repair, within a rate limit, and one for each repair that is postponed.
func (p *pass) announceRepairs() {
	const burst, interval = 10, 30 * time.Second
	m := p.status.memory
	for _, n := range p.executor.Notices {
		if m.repairEvents == nil {
			m.repairEvents, m.postponed = rate.NewLimiter(rate.Every(interval), burst), sets.New[string]()
		}
		if m.postponed.Has(n.Message) || !m.repairEvents.AllowN(p.clock.Now(), 1) {
			continue
		}
		if n.Reason == v1.ReasonRepairPostponed {
			m.postponed.Insert(n.Message)
		}
		p.recorder.Event(p.executor.Plan.Bundle, corev1.EventTypeWarning, string(n.Reason), n.Message)
	}
}

func (c *controller) newPass(ctx context.Context, b *v1.Bundle, turn *turn) (*pass, error) {
	m := c.memoryOf(b)
	prior := m.resume(b, c.clock.Now())
	turn.read(c.bundles, b)
	accounts, names, err := c.accountsOf(b, prior)
	if err != nil {
		return nil, err
	}
	wasRolledBack := prior.RolledBackTo != 0
	prior = history.Refresh(b, prior)
	if prior.ObservedGeneration != b.Generation || wasRolledBack && prior.RolledBackTo == 0 {
		prior.ReleasedAt = kube.Timestamp(c.clock.Now())
	}
	revisions := archive{c, b, &m.history, execute.NewRequests(b, &m.requests, c.clock, turn.yieldAll)}
	running, unreadable := revisions.running(ctx, prior)
	x := &execute.Executor{Plan: plan.Compile(running), Requests: revisions.requests, Accounts: names, Width: width}
	x.Reader = denial.Reader{Server: c.server, Kind: v1.BundleKind, Key: client.ObjectKeyFromObject(b)}
	x.Meter = limit.NewMeter(turn.current, limit.Lane{Shares: c.options.Shares, Namespace: b.Namespace}, m.results, turn.yieldSlot)
	// One at a time, the same resources are over a limit in each pass, so the status does not flap. And a failing webhook gets less load.
	if x.Requests.FailsWidely() || slices.ContainsFunc(prior.Resources, func(r v1.ResourceStatus) bool { return r.Reason == v1.ReasonLimitExceeded }) {
		x.Width = 1
	}
	// Busy workers already keep the server busy. More requests at once would only slow the controllers that the objects wait for.
	if len(x.Plan.Resources) <= width && c.options.Shares.Busy() {
		x.Width = 1
	}
	p := &pass{controller: c, executor: x, status: &statusWriter{c, m, x.Requests, b, prior}, archive: revisions, unreadable: unreadable}
	p.pods.earlier, p.pods.present = m.podLooks, map[types.UID]podLook{}
	p.watched = c.newSubscription(b, m, accounts, release{b.Generation, prior.RolledBackTo}, x.Plan.Kinds(prior))
	x.Kinds, x.Inventory, x.Cluster = p.watched.kinds, inventory.Load(p.watched.kinds.Identity, prior), newLiveCluster(p)
	return p, nil
}

func (p *pass) currentStatus() v1.BundleStatus { return p.executor.Inventory.Render(p.status.prior) }

// recordAhead watches what the inventory names, and stores it if it names an object that the stored one does not.
func (p *pass) recordAhead(ctx context.Context) error {
	next, b := p.currentStatus(), p.status.bundle
	p.watched.subscribe(next)
	if p.executor.Kinds.Covers(b.Status, next) {
		return nil
	}
	// A crash may come between the first write and the first report.
	next.ServiceAccountName = cmp.Or(next.ServiceAccountName, strings.Join(p.executor.Accounts, ""))
	// A new Bundle has no conditions to correct, and a smaller write costs the server less. One that is Ready at this generation only learns of its objects.
	if len(next.Conditions) > 0 && !summary.IsReady(b.Status, b.Generation) {
		next = summary.Conclude(b, next, p.withRollback(next, []verdict.Verdict{verdict.Progressing("applying generation %d", b.Generation)}), p.clock.Now())
	}
	return p.status.write(ctx, summary.Fit(b, next))
}

// report concludes the status and publishes it.
func (p *pass) report(ctx context.Context) error {
	next, b := p.currentStatus(), p.status.bundle
	if !p.executor.Unknown && b.DeletionTimestamp == nil {
		next.ServiceAccountName = workingAccount(next, p.executor.Accounts)
	}
	causes := append(summary.Causes(next), p.executor.Causes...)
	// What is unknown changes no condition, but it is no reason to become Ready either.
	if p.executor.Unknown && len(causes) == 0 && !summary.IsReady(next, b.Generation) {
		if next.ObservedGeneration == b.Generation {
			return p.status.publish(ctx, next)
		}
		causes = append(causes, verdict.Progressing("waiting for watches to start"))
	}
	return p.conclude(ctx, next, causes...)
}

// conclude keeps the history, starts a rollback if the causes call for one, and publishes the status.
func (p *pass) conclude(ctx context.Context, next v1.BundleStatus, causes ...verdict.Verdict) error {
	b := p.status.bundle
	if b.DeletionTimestamp == nil {
		if len(causes) == 0 {
			next.Restored = b.Labels[plan.LabelRestore]
		}
		next = p.archive.keep(ctx, next, len(causes) == 0 && next.RolledBackTo == 0)
		if started, err := p.rollBackOnFailure(ctx, next, causes); started {
			return err
		}
	}
	return p.status.publish(ctx, summary.Conclude(b, next, p.withRollback(next, p.withPersistence(causes)), p.clock.Now()))
}

// withPersistence makes a stall of requests that have failed for minutes. They are still retried.
func (p *pass) withPersistence(causes []verdict.Verdict) []verdict.Verdict {
	const patience = 5 * time.Minute
	m, b, worst := p.status.memory, p.status.bundle, summary.Worst(causes)
	if worst.Reason != v1.ReasonRequestFailed {
		m.failingSince = time.Time{}
		return causes
	}
	m.failingSince = cmp.Or(m.failingSince, p.clock.Now())
	// The status remembers it through a restart.
	if p.clock.Since(m.failingSince) < patience && summary.VerdictOf(b.Status).Reason != v1.ReasonRequestKeepsFailing {
		return causes
	}
	return []verdict.Verdict{verdict.Error(v1.ReasonRequestKeepsFailing, "%s. Requests have failed for more than five minutes, so fix the cause that the error names", worst.Message)}
}

// stall reports why nothing is applied. What is retained is released all the same.
func (p *pass) stall(ctx context.Context, why verdict.Verdict) error {
	p.watched.subscribe(p.currentStatus())
	p.executor.Safeguard(ctx)
	if len(p.executor.Causes) > 0 {
		why.Message += "; and " + p.executor.Causes[0].Message
	}
	return p.conclude(ctx, p.currentStatus(), why)
}
