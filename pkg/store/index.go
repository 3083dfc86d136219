package store

import (
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
)

// Index finds the dependents (for Sheaf, the Bundles) of an object or a kind
// without a scan. Its zero value is empty, and it is safe for concurrent use.
type Index struct {
	mu     sync.RWMutex
	keys   map[types.NamespacedName][]Key
	byKey  multimap[Key]
	byKind multimap[schema.GroupKind]
}

// Set replaces what a dependent depends on. With no keys, it is forgotten.
func (x *Index) Set(dependent types.NamespacedName, keys []Key) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.keys == nil {
		x.keys, x.byKey, x.byKind = map[types.NamespacedName][]Key{}, multimap[Key]{}, multimap[schema.GroupKind]{}
	}
	for _, key := range x.keys[dependent] {
		x.byKey.remove(key, dependent)
		x.byKind.remove(key.Kind, dependent)
	}
	delete(x.keys, dependent)
	for _, key := range keys {
		x.keys[dependent] = append(x.keys[dependent], key)
		x.byKey.add(key, dependent)
		x.byKind.add(key.Kind, dependent)
	}
}

// ForObject returns the dependents of exactly this key, in no order.
func (x *Index) ForObject(key Key) []types.NamespacedName {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return x.byKey[key].UnsortedList()
}

// ForKind returns the dependents of any key of this kind, in no order.
func (x *Index) ForKind(kind schema.GroupKind) []types.NamespacedName {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return x.byKind[kind].UnsortedList()
}

type multimap[K comparable] map[K]sets.Set[types.NamespacedName]

func (m multimap[K]) add(key K, dependent types.NamespacedName) {
	if m[key] == nil {
		m[key] = sets.New[types.NamespacedName]()
	}
	m[key].Insert(dependent)
}

func (m multimap[K]) remove(key K, dependent types.NamespacedName) {
	if m[key].Delete(dependent).Len() == 0 {
		delete(m, key)
	}
}
