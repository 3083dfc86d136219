// Package store is the multistore: one cache for objects of any kind, fed by
// informers that come and go, and an index from those objects to whoever
// depends on them.
//
// Objects in the store are shared. Never change one. As with client-go's
// informers, KUBE_CACHE_MUTATION_DETECTOR=true makes the process panic when a
// recently stored object has been changed. That is meant for tests.
package store

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/cache"
)

// ErrUnknown is returned for a source that has no informer, or whose informer
// has not synced: the object may or may not exist.
var ErrUnknown = errors.New("not synced yet")

// Key identifies an object, whatever its API version.
type Key struct {
	Kind      schema.GroupKind
	Namespace string
	Name      string
}

// Source is what one informer sees. An empty field selects everything.
type Source struct {
	Kind      schema.GroupVersionKind
	Namespace string
	Name      string
	// Selector is a label selector.
	Selector string
	// Partial says that the informer stores only each object's name, UID and resource version. See Complete.
	Partial bool
}

// PartialKind is the kind of an object of which the store has only the name, the UID and the resource version.
const PartialKind = "PartialObjectMetadata"

// Change reports that an object was added (Old is nil), updated or deleted (New
// is nil). If both are nil, the source as a whole has synced, failed or recovered.
type Change struct {
	Source   Source
	Old, New *unstructured.Unstructured
}

// Key identifies the changed object. For a change of a whole source, it holds
// only as much as the source does.
func (c Change) Key() Key {
	if obj := cmp.Or(c.New, c.Old); obj != nil {
		return Key{c.Source.Kind.GroupKind(), obj.GetNamespace(), obj.GetName()}
	}
	return Key{c.Source.Kind.GroupKind(), c.Source.Namespace, c.Source.Name}
}

// Store holds the objects of every open source. It is safe for concurrent use.
type Store struct {
	notify func(Change)
	// mutations checks the entries that readers share. An encoded entry gives each reader a copy.
	mutations cache.MutationDetector

	mu    sync.RWMutex
	feeds map[Source]*Feed
}

// New returns an empty store. It calls notify after each change, on the
// informer's goroutine and under no lock; notify must not block.
func New(notify func(Change)) *Store {
	mutations := cache.NewCacheMutationDetector("sheaf store")
	go mutations.Run(nil) // It returns at once unless the detector is enabled.
	return &Store{notify: notify, mutations: mutations, feeds: map[Source]*Feed{}}
}

// Get returns an object, or nil if the source has none of that name. The error
// is ErrUnknown, or what the source's informer failed with.
func (s *Store) Get(src Source, namespace, name string) (*unstructured.Unstructured, error) {
	var e entry
	err := s.read(src, func(f *Feed) { e = f.objects[namespace][name] })
	return e.object(), err
}

// List returns a source's objects in one namespace, in no order. Its errors are Get's.
func (s *Store) List(src Source, namespace string) ([]*unstructured.Unstructured, error) {
	var objs []*unstructured.Unstructured
	err := s.read(src, func(f *Feed) {
		for _, e := range f.objects[namespace] {
			objs = append(objs, e.object())
		}
	})
	return objs, err
}

// All returns a source's objects in every namespace, in no order. Its errors are Get's.
func (s *Store) All(src Source) ([]*unstructured.Unstructured, error) {
	var entries []entry
	err := s.read(src, func(f *Feed) {
		for _, inNamespace := range f.objects {
			entries = slices.AppendSeq(entries, maps.Values(inNamespace))
		}
	})
	// They are decoded under no lock, so that the informer can go on.
	objs := make([]*unstructured.Unstructured, len(entries))
	for i, e := range entries {
		objs[i] = e.object()
	}
	return objs, err
}

// Assume stores the server's response to a write, so that the writer reads it
// back before the informer delivers it. The object must belong to the source.
// It is ignored if the informer is already past it.
func (s *Store) Assume(src Source, obj *unstructured.Unstructured) {
	f := s.feed(src)
	if f == nil {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	version := obj.GetResourceVersion()
	if IsNewer(version, f.seen) && !f.objects[obj.GetNamespace()][obj.GetName()].ahead(version) {
		e := f.entryOf(obj)
		e.assumed = true
		f.put(obj.GetNamespace(), obj.GetName(), e)
	}
}

// Complete stores the full content of an object in a partial source. The content is kept until the object changes.
func (s *Store) Complete(src Source, obj *unstructured.Unstructured) {
	s.Assume(src, obj)
	if f := s.feed(src); f != nil {
		f.mu.Lock()
		defer f.mu.Unlock()
		if e := f.objects[obj.GetNamespace()][obj.GetName()]; e.version == obj.GetResourceVersion() && !e.assumed {
			f.put(obj.GetNamespace(), obj.GetName(), f.entryOf(obj))
		}
	}
}

// Sources returns each open source with the error that reading it gives, if any.
func (s *Store) Sources() map[Source]error {
	s.mu.RLock()
	defer s.mu.RUnlock()
	states := make(map[Source]error, len(s.feeds))
	for src, f := range s.feeds {
		states[src] = f.read(func(*Feed) {})
	}
	return states
}

func (s *Store) feed(src Source) *Feed {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.feeds[src]
}

func (s *Store) read(src Source, fn func(*Feed)) error {
	if f := s.feed(src); f != nil {
		return f.read(fn)
	}
	return ErrUnknown
}
