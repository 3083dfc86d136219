package bundlec

import (
	"context"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"sheaf.dev/sheaf/internal/inventory"
	"sheaf.dev/sheaf/internal/verdict"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// prune deletes what the spec no longer declares.
func (p *pass) prune(ctx context.Context) {
	// Two API groups can be views of one object, as extensions and networking.k8s.io were.
	declared := sets.New[types.UID]()
	for _, r := range p.status.Resources {
		declared.Insert(r.UID)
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
		records[i] = p.remove(ctx, records[i], due).Into(records[i])
	})
}

func remaining(records []v1.ResourceStatus) []v1.ResourceStatus {
	return slices.DeleteFunc(slices.Clone(records), func(r v1.ResourceStatus) bool { return r.State == "" })
}

// remove deletes a record's object if it is the Bundle's and due says so. The
// zero verdict means that the record may leave the inventory.
func (p *pass) remove(ctx context.Context, r v1.ResourceStatus, due func(*unstructured.Unstructured) bool) verdict.Verdict {
	if r.ObjectName == "" {
		return verdict.Verdict{}
	}
	t := p.locateAnyVersion(r)
	unusable, gone, _ := p.checkAccount()
	switch {
	case t.extinct:
		return verdict.Verdict{}
	case !t.barred.IsZero():
		return p.outOfReach(t, r, t.barred)
	case gone:
		return p.outOfReach(t, r, unusable)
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
		return p.discard(ctx, t, r, live)
	})
}

// outOfReach deals with an object that Sheaf may not touch. It must not hold up
// the Bundle's deletion, and must not be forgotten otherwise.
func (p *pass) outOfReach(t target, r v1.ResourceStatus, why verdict.Verdict) verdict.Verdict {
	switch {
	case r.UID == "":
		return verdict.Verdict{}
	case p.bundle.DeletionTimestamp == nil:
		return why
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.abandoned = append(p.abandoned, abandoned{t, why})
	return verdict.Verdict{}
}

// discard deletes live if it is the Bundle's. After a delete it returns
// errStale, since the object is then gone or going.
func (p *pass) discard(ctx context.Context, t target, r v1.ResourceStatus, live *unstructured.Unstructured) (verdict.Verdict, error) {
	deleting := p.bundle.DeletionTimestamp != nil
	// With --cascade=orphan, the garbage collector may be done before Sheaf sees the deletion.
	if !inventory.Owns(p.bundle, r, live) || deleting && !p.abroad(t) && !inventory.Tied(p.bundle, live) {
		return verdict.Verdict{}, nil
	}
	if live.GetDeletionTimestamp() != nil {
		p.saw(t, live)
		return verdict.Deleting("%s", inventory.Lingering(live)), nil
	}

	// The version makes sure that the object still is as it was judged.
	options := metav1.DeleteOptions{
		Preconditions:     &metav1.Preconditions{UID: new(live.GetUID()), ResourceVersion: new(live.GetResourceVersion())},
		PropagationPolicy: new(metav1.DeletePropagationBackground),
	}
	// A workload is gone only when its pods are: they may still use what goes next.
	if t.key.Kind.Group == appsv1.GroupName || t.key.Kind.Group == batchv1.GroupName {
		options.PropagationPolicy = new(metav1.DeletePropagationForeground)
	}
	v, err := p.request(ctx, t, "delete", func(ctx context.Context, objects dynamic.ResourceInterface) error {
		if !deleting {
			if err := p.confirmCurrent(ctx); err != nil {
				return err
			}
		}
		return client.IgnoreNotFound(objects.Delete(ctx, t.key.Name, options))
	})
	if err != nil || !v.IsZero() {
		return v, err
	}
	if !deleting {
		prunes.Inc()
	}
	log.FromContext(ctx).Info("Deleted", "kind", t.kind.Kind, "object", t.key.Name)
	return v, errStale
}
