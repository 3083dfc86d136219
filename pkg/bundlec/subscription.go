package bundlec

import (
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

// Past these numbers of watches by name, a Bundle watches all objects of the kind in the namespace instead.
const (
	// mostNamedOfKind is for one Bundle, kind and namespace.
	mostNamedOfKind = 32
	// mostNamedInNamespace is for all Bundles and kinds.
	mostNamedInNamespace = 128
)

var (
	claimKind      = schema.GroupKind{Kind: "PersistentVolumeClaim"}
	storageClasses = store.Source{Kind: storagev1.SchemeGroupVersion.WithKind("StorageClass")}
)

// subscription keeps the informers and the index in step with one Bundle's inventory.
type subscription struct {
	*controller
	bundle *v1.Bundle
	memory *memory
	// release is what the pass carries out.
	release release
	// identities are the accounts to try, and are never empty.
	identities []account
	kinds      *execute.Kinds

	// mu guards what follows against resources that are handled concurrently.
	mu         sync.Mutex
	unlabelled sets.Set[kube.Key]
	// readable are the objects that the Bundle's account is known to be allowed to read. Only those are watched.
	readable sets.Set[kube.Key]
	actsAs   map[kube.Key]account
}

// release identifies the spec that runs.
type release struct{ generation, rolledBackTo int64 }

// newSubscription looks up the kinds of the records.
func (c *controller) newSubscription(b *v1.Bundle, m *memory, accounts []account, running release, used sets.Set[schema.GroupVersionKind]) *subscription {
	// The Bundle is in the index before the lookup, so that no later change of a kind is missed.
	if m.subscribed != running {
		var keys []store.Key
		for kind := range used {
			keys = append(keys, store.Key{Kind: kind.GroupKind()})
		}
		c.index.Set(client.ObjectKeyFromObject(b), keys)
	}
	kinds := execute.ResolveKinds(b, accounts[0].Account == nil, used, c.watches.Resolve)
	return &subscription{controller: c, bundle: b, memory: m, release: running, identities: accounts, kinds: kinds, unlabelled: m.unlabelled.Clone(), readable: m.readable.Clone(), actsAs: map[kube.Key]account{}}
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

// inNamespace is the source of all objects of the target's kind in its namespace. It is partial, since most of them are of no concern, and may be large.
func inNamespace(t execute.Target) store.Source {
	return store.Source{Kind: t.Kind.GroupVersionKind, Namespace: t.Key.Namespace, Partial: true}
}

// sourceOf returns the source to read the target from.
func (s *subscription) sourceOf(t execute.Target) store.Source {
	switch {
	case !t.External && !s.memory.unlabelled.Has(t.Key):
		return s.labelled(t)
	case s.memory.namespaceWatches.Has(inNamespace(t)):
		return inNamespace(t)
	}
	return named(t)
}

// subscribe asks for the informers that a status needs, and for a pass on their events.
func (s *subscription) subscribe(status v1.BundleStatus) {
	var keys []store.Key
	sources, unlabelled, readable := sets.New[store.Source](), sets.New[kube.Key](), sets.New[kube.Key]()
	byName := map[store.Source][]store.Source{}
	mayWatch := func(t execute.Target) bool {
		if s.readable.Has(t.Key) {
			readable.Insert(t.Key)
		}
		return t.Unreachable.IsZero() && (s.identities[0].Account == nil || readable.Has(t.Key))
	}
	for _, r := range append(inventory.Entries(status), inventory.RetainedRecords(status.Retained)...) {
		if r.ObjectName == "" {
			continue
		}
		t := s.kinds.LocateAnyVersion(r)
		keys = append(keys, store.Key(t.Key))
		if t.Key.Kind == claimKind {
			keys = append(keys, store.Key{Kind: storageClasses.Kind.GroupKind()})
		}
		if !mayWatch(t) {
			continue
		}
		if !t.External {
			sources.Insert(s.labelled(t))
		}
		if !t.External && (s.unlabelled.Has(t.Key) || r.Reason == v1.ReasonNotOwned || r.Missing != nil) {
			unlabelled.Insert(t.Key)
		}
		if t.External || unlabelled.Has(t.Key) {
			byName[inNamespace(t)] = append(byName[inNamespace(t)], named(t))
		}
		if t.Key.Kind == claimKind {
			sources.Insert(storageClasses)
		}
		if r.Name != "" && s.mayOwnClaims(t, r) {
			sources.Insert(s.claimsBeside(t))
			keys = append(keys, ownersOfClaims(t.Key.Namespace))
		}
	}
	if marker, needed := s.kinds.Marker(status); needed {
		keys = append(keys, store.Key(marker.Key))
		if len(readable) > 0 {
			sources.Insert(s.labelled(marker))
		}
		if len(readable) > 0 && s.unlabelled.Has(marker.Key) {
			sources.Insert(named(marker))
			unlabelled.Insert(marker.Key)
		}
	}
	for _, b := range status.DisruptionBudgets {
		t := s.kinds.Locate(inventory.OfPDB(b))
		all := t
		all.Key.Name = ""
		keys = append(keys, store.Key(t.Key))
		for _, kind := range pdb.Workloads {
			keys = append(keys, store.Key{Kind: kind.GroupKind()})
		}
		// Both calls must be made, because each notes its key.
		if one, every := mayWatch(t), mayWatch(all); one || every {
			sources.Insert(s.whole(t)).Insert(s.workloadSources(t)...)
		}
	}
	for _, a := range s.identities {
		if a.Account != nil {
			sources.Insert(a.source())
			keys = append(keys, store.Change{Source: a.source()}.Key())
		}
	}
	if len(byName) > 0 {
		s.naming.Lock()
		defer s.naming.Unlock()
	}
	var namespaceWatches sets.Set[store.Source]
	added := map[string]int{}
	for all, each := range byName {
		wanted, fresh := s.watches.Named(all.Namespace, each)
		if len(each) > mostNamedOfKind || fresh > 0 && wanted+added[all.Namespace]+fresh > mostNamedInNamespace {
			each, fresh, namespaceWatches = []store.Source{all}, 0, sets.New(all).Union(namespaceWatches)
		}
		added[all.Namespace] += fresh
		sources.Insert(each...)
	}
	s.index.Set(client.ObjectKeyFromObject(s.bundle), keys)
	s.watches.Want(client.ObjectKeyFromObject(s.bundle), sources)
	s.memory.subscribed, s.memory.namespaceWatches = s.release, namespaceWatches
	s.memory.unlabelled, s.unlabelled = unlabelled, unlabelled.Clone()
	s.memory.readable, s.readable = readable, readable.Clone()
}

// allow notes the account that may read an object.
func (s *subscription) allow(key kube.Key, a account) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.identities[0].Account != nil {
		s.actsAs[key] = a
		s.readable.Insert(key)
	}
}

func (s *subscription) deny(key kube.Key) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.readable.Delete(key)
}

// accountFor returns the account that acts on an object.
func (s *subscription) accountFor(key kube.Key) account {
	s.mu.Lock()
	defer s.mu.Unlock()
	if a, allowed := s.actsAs[key]; allowed {
		return a
	}
	return s.identities[0]
}

// saw notes whether an object, which may be nil, needs a watch of its own.
func (s *subscription) saw(t execute.Target, live *unstructured.Unstructured) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if live != nil && !t.External && inventory.BundleUID(live) == "" {
		s.unlabelled.Insert(t.Key)
	} else if s.unlabelled.Has(t.Key) && !s.showsEarlierObject(t, live) {
		s.unlabelled.Delete(t.Key)
	}
}

// showsEarlierObject reports whether the labelled source still has an object that is gone. The watch by name
// stays until then, or each pass would believe the other source, and write another status.
func (s *subscription) showsEarlierObject(t execute.Target, live *unstructured.Unstructured) bool {
	cached, _ := s.store.Get(s.labelled(t), t.Key.Namespace, t.Key.Name) // A source that fails shows nothing.
	return cached != nil && (live == nil || cached.GetUID() != live.GetUID())
}

// refresh subscribes again if the pass has changed what must or may be watched.
func (s *subscription) refresh(status func() v1.BundleStatus) {
	if !s.unlabelled.Equal(s.memory.unlabelled) || !s.readable.Equal(s.memory.readable) {
		s.subscribe(status())
	}
}
