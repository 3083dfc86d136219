package bundlec

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"sheaf.dev/sheaf/internal/bundle/data"
	"sheaf.dev/sheaf/internal/bundle/execute"
	"sheaf.dev/sheaf/internal/bundle/plan"
	"sheaf.dev/sheaf/internal/kube/owners"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	"sheaf.dev/sheaf/pkg/store"
)

// ownersOfClaims stands in the index for the owners of all claims in a namespace. No claim can have that name.
func ownersOfClaims(namespace string) store.Key {
	return store.Key{Kind: claimKind, Namespace: namespace, Name: "/owners"}
}

func ownersOfClaim(claim *unstructured.Unstructured) []metav1.OwnerReference {
	return owners.OfClaim(claim)
}

// mayOwnClaims reports whether a record's object would be data if it owned a claim.
func (s *subscription) mayOwnClaims(t execute.Target, r v1.ResourceStatus) bool {
	return !r.External && t.Key.Namespace != "" && t.Unreachable.IsZero() && s.kinds.Class(r) == data.Unknown
}

// claimsBeside is the source of all claims that the target could own.
func (c *controller) claimsBeside(t execute.Target) store.Source {
	src := c.whole(t)
	src.Kind = corev1.SchemeGroupVersion.WithKind(claimKind.Kind)
	return src
}

// claimChanged requeues the Bundles whose objects may have come to own a claim.
func (c *controller) claimChanged(change store.Change) {
	if c.claimOwners.update(change) && change.New != nil && len(ownersOfClaim(change.New)) > 0 {
		c.requeue(0, c.index.ForObject(ownersOfClaims(change.Key().Namespace)))
	}
}

// noteClaims marks as data each object that owns a claim, so that it loses its owner reference before anyone deletes
// the Bundle. What the caches do not show yet is left for a later pass; before Sheaf deletes such an object, it asks the server.
func (p *pass) noteClaims(ctx context.Context, s v1.BundleStatus) v1.BundleStatus {
	byNamespace := map[string]*owners.Ancestors{}
	for _, records := range [][]v1.ResourceStatus{s.Resources, s.Pruning} {
		for i, r := range records {
			t := p.executor.Kinds.LocateAnyVersion(r)
			if r.UID == "" || !p.watched.mayOwnClaims(t, r) {
				continue
			}
			if byNamespace[t.Key.Namespace] == nil {
				refs, _ := p.claimOwners.in(p.store, p.claimsBeside(t), t.Key.Namespace) // The source's event brings the next pass.
				found, err := p.owners.Ancestors(ctx, p.executor.Reader, t.Key.Namespace, slices.Concat(refs...))
				if err != nil {
					p.executor.Requests.WakeAt(p.clock.Now().Add(plan.UnwatchedRecheck))
				}
				byNamespace[t.Key.Namespace] = &found
			}
			records[i].HoldsData = byNamespace[t.Key.Namespace].Include(r.UID, t.Key.Kind.Group)
		}
	}
	return s
}
