package bundlec

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/dynamic"

	"sheaf.dev/sheaf/internal/inventory"
	"sheaf.dev/sheaf/internal/redact"
	"sheaf.dev/sheaf/internal/verdict"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// prune deletes what the spec no longer declares, once all that it declares is known to be Ready.
func (p *pass) prune(ctx context.Context) {
	if p.unknown || slices.ContainsFunc(p.status.Resources, func(r v1.ResourceStatus) bool { return verdict.Of(r).Blame() > 0 }) {
		return
	}
	for i := range p.status.Pruning {
		p.status.Pruning[i].DueSince = cmp.Or(p.status.Pruning[i].DueSince, inventory.Stamp(p.now))
	}
	// Two API groups can be views of one object, as extensions and networking.k8s.io were.
	declared := sets.New[types.UID]()
	for _, r := range p.status.Resources {
		if !r.External {
			declared.Insert(r.UID)
		}
	}
	p.tearDown(ctx, p.status.Pruning, func(live *unstructured.Unstructured) bool { return !declared.Has(live.GetUID()) })
	p.status.Pruning = remaining(p.status.Pruning)
}

// tearDown removes the records' objects, dependents first. It leaves in each
// record what holds it up, and no state in those that are done with.
func (p *pass) tearDown(ctx context.Context, records []v1.ResourceStatus, due func(*unstructured.Unstructured) bool) {
	order := inventory.TeardownOrder(records)
	order.Walk(width, func(i int) {
		if at := slices.IndexFunc(order[i], func(dependent int) bool { return records[dependent].State != "" }); at >= 0 {
			v := verdict.Deleting("waiting until %s, which depends on it, is gone", records[order[i][at]].Name)
			v.Reason = v1.ReasonDependenciesNotReady
			records[i] = v.Into(records[i])
			return
		}
		v := p.remove(ctx, &records[i], due)
		records[i] = v.Into(records[i])
	})
}

func remaining(records []v1.ResourceStatus) []v1.ResourceStatus {
	return slices.DeleteFunc(slices.Clone(records), func(r v1.ResourceStatus) bool { return r.State == "" })
}

// remove deletes a record's object if it is the Bundle's and due says so. The
// zero verdict means that the record may leave the inventory.
func (p *pass) remove(ctx context.Context, r *v1.ResourceStatus, due func(*unstructured.Unstructured) bool) verdict.Verdict {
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
		return p.outOfReach(t, *r, t.barred)
	case gone:
		return p.outOfReach(t, *r, unusable)
	}

	var live *unstructured.Unstructured
	v, err := p.authorize(ctx, t, false)
	if err != nil {
		return verdict.Deleting("waiting for watches to start")
	}
	if v.IsZero() {
		// Only the server can say that an object is absent: it may just have lost its label.
		if live, _ = p.cached(t); live == nil {
			live, v = p.fetch(ctx, t)
		}
	}
	if v.Reason == v1.ReasonForbidden && r.UID == "" {
		return verdict.Verdict{} // What could never be read was never created.
	} else if !v.IsZero() {
		return v
	}
	return p.persist(ctx, t, live, func(live *unstructured.Unstructured) (verdict.Verdict, error) {
		if live == nil || !due(live) {
			return verdict.Verdict{}, nil
		}
		v, err := p.discard(ctx, t, r, live)
		v.Message = redact.In(live).Scrub(v.Message)
		return v, err
	})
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
func (p *pass) outOfReach(t target, r v1.ResourceStatus, why verdict.Verdict) verdict.Verdict {
	switch {
	case r.UID == "":
		return verdict.Verdict{}
	case p.bundle.DeletionTimestamp == nil:
		return why
	case r.DeletionPolicy == v1.DeletionRetain && !p.abroad(t):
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
	deleting, tied := p.bundle.DeletionTimestamp != nil, inventory.Tied(p.bundle, live)
	switch retain := r.DeletionPolicy == v1.DeletionRetain; {
	case retain && tied:
		return p.release(ctx, t, live)
	// With --cascade=orphan, the garbage collector may be done before Sheaf sees the deletion.
	case retain, !inventory.Owns(p.bundle, *r, live), deleting && !tied && !p.abroad(t):
		return verdict.Verdict{}, nil
	case live.GetDeletionTimestamp() != nil:
		p.saw(t, live)
		return verdict.Deleting("%s", inventory.Lingering(live)), nil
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
