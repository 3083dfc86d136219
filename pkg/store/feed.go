package store

import (
	"fmt"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/client-go/tools/cache"
)

// Feed is the writing end of one source. A cache.Reflector of unstructured
// objects writes to it.
type Feed struct {
	store  *Store
	source Source

	mu      sync.RWMutex
	objects map[string]map[string]entry // by namespace, then name
	// seen is the last resource version delivered. Without it, a slow response to a
	// write could bring back an object whose deletion the informer has reported.
	seen   string
	synced bool
	err    error
}

var _ cache.ReflectorStore = (*Feed)(nil)

// Open starts a source empty. Reads return ErrUnknown until the feed's first Replace.
func (s *Store) Open(src Source) *Feed {
	f := &Feed{store: s, source: src, objects: map[string]map[string]entry{}}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.feeds[src] = f
	return f
}

// Close drops the source and its objects, and reports no change. An informer
// that is still stopping may go on writing to the feed, to no effect.
func (f *Feed) Close() {
	f.store.mu.Lock()
	defer f.store.mu.Unlock()
	if f.store.feeds[f.source] == f {
		delete(f.store.feeds, f.source)
	}
}

// SetError makes reads of the source fail with err. Nil clears the error.
func (f *Feed) SetError(err error) {
	f.mu.Lock()
	changed := fmt.Sprint(f.err) != fmt.Sprint(err)
	f.err = err
	f.mu.Unlock()
	if changed {
		f.notify(nil, nil)
	}
}

// Add stores an object.
func (f *Feed) Add(obj any) error { return f.deliver(obj, false) }

// Update stores an object.
func (f *Feed) Update(obj any) error { return f.deliver(obj, false) }

// Delete removes an object, given its last state.
func (f *Feed) Delete(obj any) error { return f.deliver(obj, true) }

// Resync does nothing: events drive everything.
func (f *Feed) Resync() error { return nil }

// Replace makes a list the source's content. An object that the list lacks was
// deleted while no watch was open, and is reported like any other deletion.
func (f *Feed) Replace(items []any, version string) error {
	listed := make([]*unstructured.Unstructured, len(items))
	for i, item := range items {
		obj, err := asObject(item)
		if err != nil {
			return err
		}
		listed[i] = obj
	}

	f.mu.Lock()
	changes := f.replace(listed, version)
	if !f.synced {
		changes = []Change{{}}
	}
	f.seen, f.synced = version, true
	f.mu.Unlock()

	for _, c := range changes {
		f.notify(c.Old, c.New)
	}
	return nil
}

func (f *Feed) replace(listed []*unstructured.Unstructured, version string) (changes []Change) {
	before := f.objects
	f.objects = map[string]map[string]entry{}
	for _, obj := range listed {
		old := before[obj.GetNamespace()][obj.GetName()]
		if old.ahead(version) {
			continue
		}
		delete(before[obj.GetNamespace()], obj.GetName())
		f.put(obj.GetNamespace(), obj.GetName(), f.entryOf(obj))
		if old.assumed || old.version != obj.GetResourceVersion() {
			changes = append(changes, Change{Old: old.object(), New: obj})
		}
	}
	for namespace, unlisted := range before {
		for name, old := range unlisted {
			if old.ahead(version) {
				f.put(namespace, name, old)
			} else {
				changes = append(changes, Change{Old: old.object()})
			}
		}
	}
	return changes
}

func (f *Feed) deliver(item any, deleted bool) error {
	obj, err := asObject(item)
	if err != nil {
		return err
	}

	f.mu.Lock()
	f.seen = obj.GetResourceVersion()
	namespace, name := obj.GetNamespace(), obj.GetName()
	old := f.objects[namespace][name]
	switch {
	case old.ahead(f.seen):
	case old.assumed && old.version == f.seen && old.encoded != nil && !deleted:
		f.put(namespace, name, entry{version: old.version, encoded: old.encoded})
	case deleted:
		delete(f.objects[namespace], name)
		if len(f.objects[namespace]) == 0 {
			delete(f.objects, namespace)
		}
	default:
		f.put(namespace, name, f.entryOf(obj))
	}
	f.mu.Unlock()

	switch {
	case deleted:
		f.notify(obj, nil)
	case old.assumed:
		// The assumed state was never reported, so it cannot be the Old of a change.
		f.notify(nil, obj)
	default:
		f.notify(old.object(), obj)
	}
	return nil
}

func (f *Feed) put(namespace, name string, e entry) {
	if f.objects[namespace] == nil {
		f.objects[namespace] = map[string]entry{}
	}
	f.objects[namespace][name] = e
}

func (f *Feed) read(fn func(*Feed)) error {
	f.mu.RLock()
	defer f.mu.RUnlock()
	switch {
	case f.err != nil:
		return f.err
	case !f.synced:
		return ErrUnknown
	}
	fn(f)
	return nil
}

func (f *Feed) notify(before, after *unstructured.Unstructured) {
	if f.store.feed(f.source) == f {
		f.store.notify(Change{Source: f.source, Old: before, New: after})
	}
}

func asObject(item any) (*unstructured.Unstructured, error) {
	obj, ok := item.(*unstructured.Unstructured)
	if !ok {
		return nil, fmt.Errorf("a feed takes unstructured objects, not %T", item)
	}
	return obj, nil
}

// entry is one stored object. Its zero value means that there is no object.
type entry struct {
	version string
	// One of these holds the object. JSON takes far less memory than maps do.
	decoded *unstructured.Unstructured
	encoded []byte
	// assumed marks a write that the informer has yet to deliver.
	assumed bool
}

// entryOf encodes an object, unless its source selects a whole kind: those are
// the ones that get listed, and every List would decode them all.
func (f *Feed) entryOf(obj *unstructured.Unstructured) entry {
	e := entry{version: obj.GetResourceVersion()}
	if f.source.Selector != "" || f.source.Name != "" || f.source.Partial {
		e.encoded, _ = json.Marshal(obj.Object) // If it fails, the object stays as it is.
	}
	if e.encoded == nil {
		e.decoded = obj
		f.store.mutations.AddObject(obj)
	}
	return e
}

func (e entry) object() *unstructured.Unstructured {
	if e.encoded == nil {
		return e.decoded
	}
	obj := &unstructured.Unstructured{}
	_ = json.Unmarshal(e.encoded, &obj.Object) // entryOf wrote it.
	return obj
}

// ahead reports whether the entry is a write made after the given version.
func (e entry) ahead(version string) bool { return e.assumed && IsNewer(e.version, version) }

// IsNewer reports whether resource version a is after b. If either is not valid, it is not.
func IsNewer(a, b string) bool {
	order, err := resourceversion.CompareResourceVersion(a, b)
	return err == nil && order > 0
}
