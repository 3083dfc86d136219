package bundlec

import (
	"slices"
	"sync"

	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"sheaf.dev/sheaf/internal/bundle/execute"
	"sheaf.dev/sheaf/internal/bundle/inventory"
	"sheaf.dev/sheaf/internal/disruption/pdb"
	"sheaf.dev/sheaf/internal/kube"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	"sheaf.dev/sheaf/pkg/store"
	"sheaf.dev/sheaf/pkg/watch"
)

var (
	claimKind      = schema.GroupKind{Kind: "PersistentVolumeClaim"}
	storageClasses = store.Source{Kind: storagev1.SchemeGroupVersion.WithKind("StorageClass")}
)

// subscription keeps the informers and the index in step with one Bundle's inventory.
type subscription struct {
	*controller
	bundle  *v1.Bundle
	memory  *memory
	account *account
	kinds   *execute.Kinds

	// mu guards unlabelled against resources that are handled concurrently.
	mu         sync.Mutex
	unlabelled sets.Set[kube.Key]
}

// newSubscription looks up the kinds of the records.
func (c *controller) newSubscription(b *v1.Bundle, m *memory, a *account, records []v1.ResourceStatus) *subscription {
	// The Bundle is in the index before the lookup, so that no later change of a kind is missed.
	if m.subscribed != b.Generation {
		var keys []store.Key
		for _, r := range records {
			keys = append(keys, store.Key{Kind: inventory.KindOf(r).GroupKind()})
		}
		c.index.Set(client.ObjectKeyFromObject(b), keys)
	}
	kinds := execute.ResolveKinds(b, a == nil, records, c.watches.Resolve)
	return &subscription{controller: c, bundle: b, memory: m, account: a, kinds: kinds, unlabelled: m.unlabelled.Clone()}
}

// labelled is the source of the objects of the target's kind that carry Sheaf's label.
func (c *controller) labelled(t execute.Target) store.Source {
	src := c.watches.Standing(watch.Kind(t.Kind))
	if src.Namespace != "" {
		src.Namespace = t.Key.Namespace
	}
	return src
}

// whole is the source of all objects of the target's kind.
func (c *controller) whole(t execute.Target) store.Source {
	src := c.labelled(t)
	src.Selector = ""
	return src
}

// named is the source of the target alone.
func named(t execute.Target) store.Source {
	return store.Source{Kind: t.Kind.GroupVersionKind, Namespace: t.Key.Namespace, Name: t.Key.Name}
}

// sourceOf returns the source to read the target from.
func (s *subscription) sourceOf(t execute.Target) store.Source {
	if t.External || s.memory.unlabelled.Has(t.Key) {
		return named(t)
	}
	return s.labelled(t)
}

// subscribe asks for the informers that a status needs, and for a pass on their events.
func (s *subscription) subscribe(status v1.BundleStatus) {
	var keys []store.Key
	sources, unlabelled := sets.New[store.Source](), sets.New[kube.Key]()
	follow := func(t execute.Target, notOwned bool) {
		keys = append(keys, store.Key(t.Key))
		switch {
		case !t.Unreachable.IsZero():
			return
		case t.External:
			sources.Insert(named(t))
		case s.unlabelled.Has(t.Key) || notOwned:
			sources.Insert(named(t), s.labelled(t))
			unlabelled.Insert(t.Key)
		default:
			sources.Insert(s.labelled(t))
		}
		if t.Key.Kind == claimKind {
			sources.Insert(storageClasses)
			keys = append(keys, store.Key{Kind: storageClasses.Kind.GroupKind()})
		}
	}
	for _, r := range slices.Concat(status.Resources, status.Pruning) {
		if r.ObjectName != "" {
			follow(s.kinds.LocateAnyVersion(r), r.Reason == v1.ReasonNotOwned)
		}
	}
	if marker, needed := s.kinds.Marker(status); needed {
		follow(marker, false)
	}
	for _, b := range status.DisruptionBudgets {
		t := s.kinds.Locate(inventory.OfPDB(b))
		keys = append(keys, store.Key(t.Key), store.Key{Kind: t.Key.Kind, Namespace: t.Key.Namespace})
		if t.Unreachable.IsZero() {
			sources.Insert(s.whole(t)).Insert(s.workloadSources(t)...)
			for _, kind := range pdb.Workloads {
				keys = append(keys, store.Key{Kind: kind.GroupKind()})
			}
		}
	}
	if s.account != nil {
		sources.Insert(s.account.source())
		keys = append(keys, store.Change{Source: s.account.source()}.Key())
	}

	s.index.Set(client.ObjectKeyFromObject(s.bundle), keys)
	s.watches.Want(client.ObjectKeyFromObject(s.bundle), sources)
	s.memory.subscribed, s.memory.unlabelled, s.unlabelled = s.bundle.Generation, unlabelled, unlabelled.Clone()
}

// saw notes whether an object, which may be nil, needs a watch of its own.
func (s *subscription) saw(t execute.Target, live *unstructured.Unstructured) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if live != nil && !t.External && inventory.BundleUID(live) == "" {
		s.unlabelled.Insert(t.Key)
	} else {
		s.unlabelled.Delete(t.Key)
	}
}

// refresh subscribes again if the pass has found that other objects need a watch of their own.
func (s *subscription) refresh(status v1.BundleStatus) {
	if !s.unlabelled.Equal(s.memory.unlabelled) {
		s.subscribe(status)
	}
}
