package store

import (
	"iter"
	"maps"
	"slices"
	"sync"
	"unique"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
)

// Index finds the dependents (for Sheaf, the Bundles) of an object or a kind
// without a scan. Its zero value is empty, and it is safe for concurrent use.
type Index struct {
	mu         sync.RWMutex
	dependents map[types.NamespacedName]*dependent
	// byKey holds slices, since most objects have one dependent and a set costs far more.
	byKey  map[smallKey][]*dependent
	byKind map[schema.GroupKind]sets.Set[*dependent]
}

type dependent struct {
	name types.NamespacedName
	keys []smallKey
}

// smallKey is a Key that shares its kind and namespace with others.
type smallKey struct {
	scope unique.Handle[Key]
	name  string
}

func shrink(key Key) smallKey {
	return smallKey{unique.Make(Key{Kind: key.Kind, Namespace: key.Namespace}), key.Name}
}

// Set replaces what a dependent depends on. With no keys, it is forgotten.
func (x *Index) Set(name types.NamespacedName, keys []Key) {
	next := &dependent{name, make([]smallKey, len(keys))}
	for i, key := range keys {
		next.keys[i] = shrink(key)
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	if last := x.dependents[name]; last != nil {
		if slices.Equal(last.keys, next.keys) {
			return
		}
		x.remove(last)
	}
	if len(keys) > 0 {
		x.add(next)
	}
}

func (x *Index) add(d *dependent) {
	if x.dependents == nil {
		x.dependents, x.byKey = map[types.NamespacedName]*dependent{}, map[smallKey][]*dependent{}
		x.byKind = map[schema.GroupKind]sets.Set[*dependent]{}
	}
	x.dependents[d.name] = d
	for key := range sets.New(d.keys...) {
		kind := key.scope.Value().Kind
		if x.byKind[kind] == nil {
			x.byKind[kind] = sets.New[*dependent]()
		}
		x.byKind[kind].Insert(d)
		x.byKey[key] = append(x.byKey[key], d)
	}
}

func (x *Index) remove(d *dependent) {
	delete(x.dependents, d.name)
	for _, key := range d.keys {
		x.byKey[key] = slices.DeleteFunc(x.byKey[key], func(other *dependent) bool { return other == d })
		if len(x.byKey[key]) == 0 {
			delete(x.byKey, key)
		}
		kind := key.scope.Value().Kind
		x.byKind[kind].Delete(d)
		if len(x.byKind[kind]) == 0 {
			delete(x.byKind, kind)
		}
	}
}

// ForObject returns the dependents of exactly this key, in no order.
func (x *Index) ForObject(key Key) []types.NamespacedName {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return namesOf(slices.Values(x.byKey[shrink(key)]))
}

// ForKind returns the dependents of any key of this kind, in no order.
func (x *Index) ForKind(kind schema.GroupKind) []types.NamespacedName {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return namesOf(maps.Keys(x.byKind[kind]))
}

func namesOf(dependents iter.Seq[*dependent]) (names []types.NamespacedName) {
	for d := range dependents {
		names = append(names, d.name)
	}
	return names
}
