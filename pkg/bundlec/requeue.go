package bundlec

import (
	"maps"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"sheaf.dev/sheaf/internal/disruption/pdb"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	"sheaf.dev/sheaf/pkg/store"
)

// bundleChanged is a predicate that admits every event. It ends the turn of a Bundle that has changed or gone.
func (c *controller) bundleChanged() predicate.Predicate {
	return predicate.Funcs{
		CreateFunc: func(e event.CreateEvent) bool {
			c.echoes.hear(client.ObjectKeyFromObject(e.Object), objectVersion{})
			return true
		},
		UpdateFunc: func(e event.UpdateEvent) bool {
			name := client.ObjectKeyFromObject(e.ObjectNew)
			c.echoes.hear(name, versionOf(e.ObjectNew))
			if t, running := c.running.Load(name); running {
				t.(*turn).see(e.ObjectNew)
			}
			return true
		},
		DeleteFunc: func(e event.DeleteEvent) bool {
			name := client.ObjectKeyFromObject(e.Object)
			c.echoes.hear(name, objectVersion{})
			if t, running := c.running.Load(name); running {
				t.(*turn).cancel()
			}
			return true
		},
	}
}

// objectChanged requeues the Bundles that depend on what changed.
func (c *controller) objectChanged(change store.Change) {
	key := change.Key()
	switch {
	case key.Kind == v1.PodMoveKind.GroupKind():
		key = asDeploymentKey(change)
	case pdb.AppliesTo(key.Kind) && change.Source.Selector != "":
		c.updatePDBIndex(key, func(pdbIndex) *unstructured.Unstructured { return change.New })
	case key.Kind == pdb.Kind:
		c.pdbChanged(key)
	case key.Kind == claimKind && change.Source.Selector == "" && change.Source.Name == "" && !change.Source.Partial:
		c.claimChanged(change)
	}
	if key.Name == "" {
		// After a restart this is every Bundle, so those with work to do go first.
		for _, name := range c.index.ForKind(key.Kind) {
			priority := handler.LowPriority
			if c.isBusy(name) {
				priority = 0
			}
			c.requeue(priority, []types.NamespacedName{name})
		}
		return
	}
	dependents := c.index.ForObject(key)
	delay := c.delayFor(change, dependents)
	var cause objectVersion
	if change.New != nil {
		cause = versionOf(change.New)
	}
	for _, name := range dependents {
		// What has begun is finished first. Otherwise, of many new Bundles, none would be Ready until all had their objects.
		priority := 0
		if c.isBusy(name) {
			priority = 1
		}
		c.requeueAfter(priority, delay, cause, []types.NamespacedName{name})
	}

	// A key without a name stands for the specs of a kind's objects in one namespace.
	before, after := change.Old, change.New
	if before == nil || after == nil || before.GetGeneration() != after.GetGeneration() || !maps.Equal(before.GetAnnotations(), after.GetAnnotations()) {
		key.Name = ""
		c.requeueAfter(0, delay, objectVersion{}, c.index.ForObject(key))
	}
}

// isBusy reports whether the last pass has found a Bundle not Ready.
func (c *controller) isBusy(name types.NamespacedName) bool {
	m, ok := c.memories.Load(name)
	return ok && m.(*memory).busy.Load()
}

// delayFor spaces the passes that an object causes if it keeps changing. No change is lost: one pass sees them all.
func (c *controller) delayFor(change store.Change, dependents []types.NamespacedName) time.Duration {
	// A pass takes about a fiftieth of perResource for each resource.
	const burst, shortest, longest, perResource = 20, 2 * time.Second, 30 * time.Second, 15 * time.Millisecond
	if change.Old == nil || change.New == nil {
		return 0
	}
	var spacing time.Duration
	for _, name := range dependents {
		if m, ok := c.memories.Load(name); ok {
			spacing += time.Duration(m.(*memory).resources.Load()) * perResource
		}
	}
	spacing = min(max(spacing, shortest), longest)
	limiter, known := c.busyObjects.Get(change.Key())
	if !known {
		limiter = rate.NewLimiter(rate.Every(spacing), burst)
		c.busyObjects.Add(change.Key(), limiter)
	}
	limiter.(*rate.Limiter).SetLimit(rate.Every(spacing))
	if limiter.(*rate.Limiter).Allow() {
		return 0
	}
	return spacing
}

func (c *controller) requeue(priority int, bundles []types.NamespacedName) {
	c.requeueAfter(priority, 0, objectVersion{}, bundles)
}

func (c *controller) requeueAfter(priority int, delay time.Duration, cause objectVersion, bundles []types.NamespacedName) {
	for _, name := range bundles {
		c.echoes.hear(name, cause)
		c.queue.AddWithOpts(priorityqueue.AddOpts{Priority: &priority, After: delay}, reconcile.Request{NamespacedName: name})
	}
}
