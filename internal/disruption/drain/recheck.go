package drain

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"golang.org/x/time/rate"
	appsv1 "k8s.io/api/apps/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"sheaf.dev/sheaf/internal/disruption/surge"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// The requests that a decision about a pod takes at most, without and with a Deployment.
const plainCost, deploymentCost = 2, 6

// newRecheckLimiter allows one request a second, however many pods are blocked.
func newRecheckLimiter() *rate.Limiter { return rate.NewLimiter(1, deploymentCost+plainCost) }

// blocked is the last decision about a pod that stays. It is reused, with no request, until its inputs change.
// Some causes show in no watch, such as another webhook's refusal, so the decisions are also made again, oldest first.
type blocked struct {
	inputs  string
	pdbs    []policyv1.PodDisruptionBudget
	blocker *v1.Blocker
	cost    int
	// at is when the decision was made. until, if set, is when it expires even if its inputs are unchanged.
	at, until time.Time
	// due says that this pass must decide again. seen says that the last pass found the pod.
	due, seen bool
}

// pickRechecks marks the oldest decisions as due, as far as the rate limit allows, and forgets those whose pods are gone.
func (m *memory) pickRechecks(now time.Time) {
	maps.DeleteFunc(m.blocked, func(_ types.UID, b *blocked) bool { return !b.seen })
	allowed := true
	for _, b := range slices.SortedFunc(maps.Values(m.blocked), func(a, b *blocked) int { return a.at.Compare(b.at) }) {
		allowed = allowed && now.Sub(b.at) >= time.Second && m.rechecks.AllowN(now, b.cost)
		b.due, b.seen = allowed || !b.until.IsZero() && !now.Before(b.until), false
	}
}

// inputs returns a text that changes when the cached inputs of a decision about a pod do.
func (p *pass) inputs(ctx context.Context, f podFacts) string {
	var d appsv1.Deployment
	if name := surge.DeploymentOf(f.Pod); name.Name != "" {
		_ = p.shared.Cache.Get(ctx, name, &d) // An absent one has no version.
	}
	var all metav1.PartialObjectMetadataList
	all.SetGroupVersionKind(p.shared.PDBKind)
	_ = p.shared.Cache.List(ctx, &all, client.InNamespace(f.Namespace), client.UnsafeDisableDeepCopy) // This fails only during shutdown.
	var versions []string
	var specs int64
	for _, b := range all.Items {
		specs += b.Generation
		if slices.ContainsFunc(f.pdbs, func(own policyv1.PodDisruptionBudget) bool { return own.UID == b.UID }) {
			versions = append(versions, b.ResourceVersion)
		}
	}
	slices.Sort(versions)
	return fmt.Sprint(p.drain.Generation, f.ResourceVersion, " ", d.ResourceVersion, versions, specs, ptr.Deref(f.move, v1.PodMove{}).ResourceVersion, f.scalings, f.otherScalings,
		f.siblingMoving, f.overdue, f.removed, f.returned, f.ordinaryRemain, ptr.Deref(p.rules.choose(f.candidate, f.elapsed), strategy{}).name)
}

// decideOrReuse calls decideAndAct, unless the last decision about the pod is still valid. Either way, it sets the pod's PDBs in f.
func (p *pass) decideOrReuse(ctx context.Context, n *v1.NodeStatus, watch *nodeWatch, f *podFacts) *v1.Blocker {
	last, unchanged := p.memory.blocked[f.UID], false
	if last != nil {
		f.setPDBs(last.pdbs, nil)
		unchanged = last.inputs == p.inputs(ctx, *f)
		last.seen = true
		if unchanged && !last.due {
			return last.blocker
		}
	}
	f.setPDBs(p.inspector.pdbsOf(ctx, f.Pod))
	next := &blocked{inputs: p.inputs(ctx, *f), pdbs: f.pdbs, cost: plainCost, at: p.now, seen: true}
	if surge.DeploymentOf(f.Pod).Name != "" {
		next.cost = deploymentCost
	}
	next.blocker, next.until = p.decideAndAct(ctx, n, watch, *f)
	if unchanged && last.blocker != nil && last.blocker.Reason == v1.ReasonRequestFailed && next.blocker == nil {
		clear(p.memory.blocked) // A cause that no watch shows is gone, and may have blocked the other pods too.
	}
	p.memory.blocked[f.UID] = next
	// The PDBs were read before the cache, which may be newer. A decision on unknown or outdated PDBs is not reused.
	if f.pdbErr != nil || slices.ContainsFunc(f.pdbs, func(b policyv1.PodDisruptionBudget) bool { return p.isOutdated(ctx, b) }) {
		next.until = p.now
	}
	return next.blocker
}

func (p *pass) isOutdated(ctx context.Context, b policyv1.PodDisruptionBudget) bool {
	cached := p.shared.PDBMetadata()
	return p.shared.Cache.Get(ctx, client.ObjectKeyFromObject(&b), cached) != nil || cached.ResourceVersion != b.ResourceVersion
}
