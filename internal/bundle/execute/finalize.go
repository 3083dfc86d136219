package execute

import (
	"cmp"
	"context"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"sheaf.dev/sheaf/internal/bundle/inventory"
	"sheaf.dev/sheaf/internal/bundle/plan"
	"sheaf.dev/sheaf/internal/kube"
	"sheaf.dev/sheaf/internal/status/verdict"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// Finalize removes the objects of a deleted Bundle. It reports whether nothing is left to do.
func (x *Executor) Finalize(ctx context.Context) bool {
	// An absent marker was most likely deleted by a foreground deletion, or together with the namespace.
	if t, needed := x.Kinds.Marker(x.Inventory.Render(v1.BundleStatus{})); needed {
		marker, err := x.get(ctx, t)
		if err != nil {
			x.Causes = append(x.Causes, verdictOf(err))
			return false
		} else if marker != nil && !inventory.HasOwnerReference(x.Plan.Bundle, marker) {
			return true // The Bundle was deleted with --cascade=orphan.
		}
		x.markerMissing = marker == nil
	}
	x.access, x.survey = x.Plan.Access(x.Accounts, x.Kinds.Identity), x.newSurvey()
	var first, last []*inventory.Entry
	for _, e := range slices.Concat(x.Inventory.Resources, x.Inventory.Pruning) {
		if x.access.Has(x.Kinds.Key(e.ResourceStatus)) {
			e.ResourceStatus = deletedLast.Into(e.ResourceStatus)
			last = append(last, e)
		} else {
			first = append(first, e)
		}
	}
	x.removeAll(ctx, first, func(*inventory.Entry) bool { return true })
	x.removeUnusedPDBs(ctx)
	if x.remaining() <= len(last) {
		x.removeAccess(ctx, last)
	}
	return x.remaining() == 0
}

var deletedLast = verdict.Verdict{State: v1.StateDeleting, Reason: v1.ReasonDependenciesNotReady, Message: "it is deleted last, because the Bundle's service account may need it"}

func (x *Executor) remaining() int {
	return len(slices.Collect(inventory.Objects(x.Inventory.Render(v1.BundleStatus{}))))
}

// doomed is an object that is to be deleted.
type doomed struct {
	entry *inventory.Entry
	Target
	live *unstructured.Unstructured
}

// removeAccess removes the objects that give the Bundle its permissions. Deleting one may take away the
// permission to delete the next, so the garbage collector deletes most of them. Those in the Bundle's namespace
// are deleted with the Bundle. The others get an owner reference to one of them, which Sheaf deletes last.
func (x *Executor) removeAccess(ctx context.Context, entries []*inventory.Entry) {
	var outside []doomed
	for _, e := range entries {
		facts := plan.RemovalFacts{Bundle: x.Plan.Bundle, Record: e.ResourceStatus, Due: true}
		switch removal := x.remove(ctx, &facts); {
		case removal.Action == plan.Delete && facts.Key.Namespace != x.Inventory.Namespace:
			outside = append(outside, doomed{e, x.Kinds.LocateAnyVersion(e.ResourceStatus), facts.Object.Live})
		case removal.Action == plan.Wait:
			record(e, removal)
			return
		default:
			record(e, removal)
		}
	}
	// A cluster-scoped object comes first, because it can own objects in any namespace.
	slices.SortStableFunc(outside, func(a, b doomed) int { return cmp.Compare(a.Key.Namespace, b.Key.Namespace) })
	for _, d := range slices.Backward(outside) {
		owner := outside[slices.IndexFunc(outside, func(o doomed) bool { return o.Key.Namespace == "" || o.Key.Namespace == d.Key.Namespace })]
		if err := x.deleteWith(ctx, d, owner); err != nil {
			d.entry.ResourceStatus = verdictOf(err).Into(d.entry.ResourceStatus)
			x.Requests.WakeAt(x.Requests.Now().Add(time.Second))
			return
		}
		d.entry.Forgotten = true
	}
}

// deleteWith gives d an owner reference to owner, so that the garbage collector deletes it. If d is the owner, it deletes d.
func (x *Executor) deleteWith(ctx context.Context, d, owner doomed) error {
	if d.entry == owner.entry {
		return x.delete(ctx, d.Target, d.live, ForRemoval)
	}
	return x.patch(ctx, d.Target, d.live, &kube.MetadataPatch{OwnerReferences: &[]metav1.OwnerReference{{
		APIVersion: owner.live.GetAPIVersion(), Kind: owner.live.GetKind(), Name: owner.live.GetName(), UID: owner.live.GetUID(),
	}}})
}
