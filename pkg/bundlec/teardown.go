package bundlec

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"sheaf.dev/sheaf/internal/bundle/inventory"
	"sheaf.dev/sheaf/internal/bundle/redact"
	"sheaf.dev/sheaf/internal/kube"
	"sheaf.dev/sheaf/internal/status/verdict"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	"sheaf.dev/sheaf/pkg/store"
)

// blindRecheck is how often an object is looked at whose kind cannot be watched.
const blindRecheck = 10 * time.Second

// prune deletes what the spec no longer declares, once all that it declares is
// known to be Ready. What is retained is let go of at once: another Bundle may wait for it.
func (p *pass) prune(ctx context.Context) {
	ready := !p.unknown && !slices.ContainsFunc(p.status.Resources, func(r v1.ResourceStatus) bool { return verdict.Of(r).Severity() > 0 })
	due := func(r v1.ResourceStatus) bool { return ready && !inventory.Awaits(r, p.status.Resources) }
	for i, r := range p.status.Pruning {
		if due(r) {
			p.status.Pruning[i].DueSince = cmp.Or(r.DueSince, kube.Timestamp(p.now))
		}
	}
	p.tearDown(ctx, p.status.Pruning, due)
	p.status.Pruning = remaining(p.status.Pruning)
}

// undeclared guards against two names for one object, as in extensions and networking.k8s.io.
func (p *pass) undeclared(live *unstructured.Unstructured) bool {
	return p.bundle.DeletionTimestamp != nil ||
		!slices.ContainsFunc(p.status.Resources, func(r v1.ResourceStatus) bool { return !r.External && r.UID == live.GetUID() })
}

// tearDown removes the objects of the records that are due, dependents first. It
// leaves in each record what holds it up, and no state in those that are done with.
func (p *pass) tearDown(ctx context.Context, records []v1.ResourceStatus, due func(v1.ResourceStatus) bool) {
	order := p.identity.TeardownOrder(records)
	order.Walk(width, func(i int) {
		r := &records[i]
		if r.DeletionPolicy != v1.DeletionRetain {
			if !due(*r) {
				return
			}
			if at := slices.IndexFunc(order[i], func(dependent int) bool { return records[dependent].State != "" }); at >= 0 {
				v := verdict.Deleting("waiting until %s, which depends on it, is gone", records[order[i][at]].Name)
				v.Reason = v1.ReasonDependenciesNotReady
				*r = v.Into(*r)
				return
			}
		}
		v := p.remove(ctx, r, p.undeclared)
		*r = v.Into(*r)
	})
}

func remaining(records []v1.ResourceStatus) []v1.ResourceStatus {
	return slices.DeleteFunc(slices.Clone(records), func(r v1.ResourceStatus) bool { return r.State == "" })
}

// remove deletes a record's object if it is the Bundle's and doomed says so. The
// zero verdict means that the record may leave the inventory.
func (p *pass) remove(ctx context.Context, r *v1.ResourceStatus, doomed func(*unstructured.Unstructured) bool) verdict.Verdict {
	if r.ObjectName == "" || r.External || r.Released {
		return verdict.Verdict{}
	}
	t := p.locateAnyVersion(*r)
	unusable, gone, _ := p.checkAccount()
	switch {
	case t.extinct:
		return verdict.Verdict{}
	case !t.barred.IsZero():
		if v := p.recoverUID(ctx, t, r); !v.IsZero() {
			return v
		}
		return p.outOfReach(ctx, t, *r, t.barred)
	case gone:
		return p.outOfReach(ctx, t, *r, unusable)
	}

	var live *unstructured.Unstructured
	v, err := p.authorize(ctx, t, false)
	if err != nil {
		return verdict.Deleting("waiting for watches to start")
	}
	if v.IsZero() {
		// Only the server can say that an object is absent: it may just have lost its label.
		if live, err = p.cached(t); live == nil {
			live, v = p.fetch(ctx, t)
		}
		if live != nil && err != nil && !errors.Is(err, store.ErrUnknown) {
			p.wakeAt(p.clock.Now().Add(blindRecheck)) // No event will say that it has gone.
		}
	}
	// What could never be read was never created; and a namespace takes the account's rights in it along.
	if v.Reason == v1.ReasonForbidden && (r.UID == "" || p.abroad(t) && p.namespaceGone(ctx, t)) {
		return verdict.Verdict{}
	} else if !v.IsZero() {
		return v
	}
	return p.persist(ctx, t, live, func(live *unstructured.Unstructured) (verdict.Verdict, error) {
		if live == nil || !doomed(live) {
			return verdict.Verdict{}, nil
		}
		v, err := p.discard(ctx, t, r, live)
		v.Message = redact.In(live).Scrub(v.Message)
		return v, err
	})
}

// namespaceGone reports that the target's namespace is known to be deleted, or being so.
func (p *pass) namespaceGone(ctx context.Context, t target) bool {
	var found corev1.NamespaceList
	// The controller may list namespaces, and not get them.
	if t.key.Namespace == "" || p.server.List(ctx, &found, client.MatchingFields{metav1.ObjectNameField: t.key.Namespace}) != nil {
		return false
	}
	return len(found.Items) == 0 || found.Items[0].DeletionTimestamp != nil
}

// recoverUID looks for the object of a record with no UID whose kind is opted
// out: Sheaf may have created it before that, and never stored the answer.
func (p *pass) recoverUID(ctx context.Context, t target, r *v1.ResourceStatus) verdict.Verdict {
	if r.UID != "" || t.barred.Reason != v1.ReasonKindNotEnabled || p.account == nil && p.abroad(t) {
		return verdict.Verdict{}
	}
	live, v := p.fetch(ctx, t)
	if live != nil && inventory.Owns(p.bundle, *r, live) {
		r.UID = live.GetUID()
	} else if v.Reason == v1.ReasonForbidden {
		return verdict.Verdict{}
	}
	return v
}

// outOfReach deals with an object that Sheaf may not touch. It must not hold up
// the Bundle's deletion, and must not be forgotten otherwise.
func (p *pass) outOfReach(ctx context.Context, t target, r v1.ResourceStatus, why verdict.Verdict) verdict.Verdict {
	switch {
	case r.UID == "":
		return verdict.Verdict{}
	case p.bundle.DeletionTimestamp == nil:
		return why
	case r.DeletionPolicy == v1.DeletionRetain && !p.abroad(t) && !p.namespaceGone(ctx, t):
		why.Message = "it is to be retained, but may still carry the Bundle's owner reference: " + why.Message
		return why
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.abandoned = append(p.abandoned, abandoned{t, why})
	return verdict.Verdict{}
}

// discard lets go of live if it is the Bundle's: it deletes it, or under Retain releases it.
func (p *pass) discard(ctx context.Context, t target, r *v1.ResourceStatus, live *unstructured.Unstructured) (verdict.Verdict, error) {
	deleting, tied := p.bundle.DeletionTimestamp != nil, inventory.HasOwnerReference(p.bundle, live)
	switch retain := r.DeletionPolicy == v1.DeletionRetain; {
	case retain && tied:
		return p.release(ctx, t, live, inventory.OtherOwners(p.bundle, live))
	// With --cascade=orphan, the garbage collector may be done before Sheaf sees the deletion.
	case retain, !inventory.Owns(p.bundle, *r, live), deleting && !tied && !p.abroad(t):
		return verdict.Verdict{}, nil
	case live.GetDeletionTimestamp() != nil:
		p.saw(t, live)
		return verdict.Deleting("%s", inventory.DescribeDeletion(live)), nil
	}
	if v := inventory.Delay(r, live, p.clock.Now()); !deleting && !v.IsZero() {
		if p.saw(t, live); r.DeleteAfter != nil {
			p.wakeAt(r.DeleteAfter.Time)
		}
		return v, nil
	}

	v, err := p.request(ctx, t, "delete", func(ctx context.Context, objects dynamic.ResourceInterface) error {
		return p.delete(ctx, objects, live)
	})
	if errors.Is(err, errDeleted) && !deleting {
		prunes.Inc()
	}
	return v, err
}
