package inventory

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"sheaf.dev/sheaf/internal/kube"
	"sheaf.dev/sheaf/internal/status/verdict"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// pruneLater is the verdict on an object that has just left the spec.
var pruneLater = verdict.Blocked(v1.ReasonDependenciesNotReady, "no longer declared; kept until all declared resources are Ready")

// entryKey is an object, and whether the Bundle only reads it.
type entryKey struct {
	kube.Key
	external bool
}

func (id Identity) entryKey(r v1.ResourceStatus) entryKey { return entryKey{id.Key(r), r.External} }

func (id Identity) index(records []v1.ResourceStatus) map[entryKey]*v1.ResourceStatus {
	byKey := make(map[entryKey]*v1.ResourceStatus, len(records))
	for i := range records {
		byKey[id.entryKey(records[i])] = &records[i]
	}
	return byKey
}

// Merge copies what the prior status knows into new records of the declared
// resources, and returns the other objects that it owns, which are to be pruned.
func (id Identity) Merge(prior v1.BundleStatus, declared []v1.ResourceStatus) (resources, pruning []v1.ResourceStatus) {
	all := prior.Resources
	if len(prior.Pruning) > 0 {
		all = slices.Concat(prior.Pruning, prior.Resources)
	}
	known, wasPruning := id.index(all), sets.KeySet(id.index(prior.Pruning))
	resources = slices.Grow(resources, len(declared))
	for _, r := range declared {
		if old, ok := known[id.entryKey(r)]; ok {
			r.UID, r.Tracking, r.Job, r.DueSince = old.UID, old.Tracking, old.Job, old.DueSince
			r.ManualEdits, r.Expansion, r.UsedKeys = old.ManualEdits, old.Expansion, old.UsedKeys
			r.ChangedIn, r.Adopted, r.Generated, r.Missing = old.ChangedIn, old.Adopted, old.Generated, old.Missing
			r.Released = old.Released && r.DeletionPolicy == v1.DeletionRetain
			if !wasPruning.Has(id.entryKey(r)) {
				r = verdict.Of(*old).Into(r)
				r.UnreadySince, r.Progress, r.Pod = old.UnreadySince, old.Progress, old.Pod
			}
		}
		resources = append(resources, r)
	}

	listed := sets.KeySet(id.index(resources))
	for _, r := range all {
		key := id.entryKey(r)
		if r.ObjectName == "" || r.External || listed.Has(key) {
			continue
		}
		listed.Insert(key)
		if !wasPruning.Has(key) {
			r.ManualEdits, r.DueSince = "", nil
			r = pruneLater.Into(r)
		}
		// An object that has become a spec.reference is still wanted.
		if listed.Has(entryKey{key.Key, true}) {
			r.DeletionPolicy = v1.DeletionRetain
		}
		pruning = append(pruning, r)
	}
	return resources, pruning
}

// MergePDBs is Merge for PodDisruptionBudgets. Those that are no longer declared come last.
func (id Identity) MergePDBs(prior, declared []v1.BudgetStatus) []v1.BudgetStatus {
	rest, merged := slices.Clone(prior), slices.Clone(declared)
	for i, b := range merged {
		same := func(old v1.BudgetStatus) bool { return old.Workload == b.Workload && old.Namespace == b.Namespace }
		if at := slices.IndexFunc(rest, same); at >= 0 {
			merged[i], merged[i].Resource = rest[at], b.Resource
			rest = slices.Delete(rest, at, at+1)
		}
	}
	return append(merged, rest...)
}

// Covers reports whether the stored status names every object that next may
// create, and has the same deletion policy for it and the same salt.
func (id Identity) Covers(stored, next v1.BundleStatus) bool {
	policies := make(map[entryKey]v1.DeletionPolicy, len(stored.Resources))
	for r := range Objects(stored) {
		policies[id.entryKey(r)] = r.DeletionPolicy
	}
	return stored.Salt == next.Salt && !HasObject(next, func(r v1.ResourceStatus) bool {
		policy, named := policies[id.entryKey(r)]
		return !r.External && (!named || policy != r.DeletionPolicy)
	})
}
