package store

import (
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
)

// Index finds the dependents (for Sheaf, the Bundles) of an object or a kind
// without a scan. Its zero value is empty, and it is safe for concurrent use.
type Index struct {
	mu   sync.RWMutex
	keys map[types.NamespacedName][]Key
	// byKey holds slices, since most objects have one dependent and a set costs far more.
	byKey  map[Key][]types.NamespacedName
	byKind map[schema.GroupKind]sets.Set[types.NamespacedName]
}

// Set replaces what a dependent depends on. With no keys, it is forgotten.
func (x *Index) Set(dependent types.NamespacedName, keys []Key) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if slices.Equal(x.keys[dependent], keys) {
		return
	}
	if x.keys == nil {
		x.keys, x.byKey = map[types.NamespacedName][]Key{}, map[Key][]types.NamespacedName{}
		x.byKind = map[schema.GroupKind]sets.Set[types.NamespacedName]{}
	}

	for _, key := range x.keys[dependent] {
		x.byKey[key] = slices.DeleteFunc(x.byKey[key], func(d types.NamespacedName) bool { return d == dependent })
		if len(x.byKey[key]) == 0 {
			delete(x.byKey, key)
		}
		x.byKind[key.Kind].Delete(dependent)
		if len(x.byKind[key.Kind]) == 0 {
			delete(x.byKind, key.Kind)
		}
	}
	x.keys[dependent] = slices.Clone(keys)
	if len(keys) == 0 {
		delete(x.keys, dependent)
	}
	for key := range sets.New(keys...) {
		x.byKey[key] = append(x.byKey[key], dependent)
		if x.byKind[key.Kind] == nil {
			x.byKind[key.Kind] = sets.New[types.NamespacedName]()
		}
		x.byKind[key.Kind].Insert(dependent)
	}
}

// ForObject returns the dependents of exactly this key, in no order.
func (x *Index) ForObject(key Key) []types.NamespacedName {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return slices.Clone(x.byKey[key])
}

// ForKind returns the dependents of any key of this kind, in no order.
func (x *Index) ForKind(kind schema.GroupKind) []types.NamespacedName {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return x.byKind[kind].UnsortedList()
}
