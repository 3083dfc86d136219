package bundlec

import (
	"maps"
	"reflect"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"sheaf.dev/sheaf/pkg/store"
)

// projection keeps one part of each object of a source, in each namespace that has been asked
// about. A pass needs that part of all objects in its namespace, and decoding them each time would cost too much.
type projection[T any] struct {
	of func(*unstructured.Unstructured) T
	// mu is held while a namespace is listed, so that no change is missed in between.
	mu    sync.Mutex
	parts map[store.Key]map[string]part[T] // by kind and namespace, then by name
}

type part[T any] struct {
	value T
	// listed says that it is from a list, which can show Sheaf's own write before the event of that write.
	listed bool
}

func newProjection[T any](of func(*unstructured.Unstructured) T) *projection[T] {
	return &projection[T]{of: of, parts: map[store.Key]map[string]part[T]{}}
}

// in returns the parts of a source's objects in a namespace. Its errors are the store's.
func (x *projection[T]) in(s *store.Store, src store.Source, namespace string) ([]T, error) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if _, err := s.Get(src, "", ""); err != nil {
		return nil, err
	}
	key := store.Key{Kind: src.Kind.GroupKind(), Namespace: namespace}
	if x.parts[key] == nil {
		objects, err := s.List(src, namespace)
		if err != nil || len(objects) == 0 {
			return nil, err
		}
		x.parts[key] = map[string]part[T]{}
		for _, obj := range objects {
			x.parts[key][obj.GetName()] = part[T]{x.of(obj), true}
		}
	}
	values := make([]T, 0, len(x.parts[key]))
	for _, p := range x.parts[key] {
		values = append(values, p.value)
	}
	return values, nil
}

// update applies a change of an object, and reports whether the parts may differ now.
func (x *projection[T]) update(change store.Change) bool {
	x.mu.Lock()
	defer x.mu.Unlock()
	changed := change.Key()
	key := store.Key{Kind: changed.Kind, Namespace: changed.Namespace}
	known := x.parts[key]
	switch before, had := known[changed.Name]; {
	case changed.Name == "":
		maps.DeleteFunc(x.parts, func(k store.Key, _ map[string]part[T]) bool { return k.Kind == key.Kind })
		return false // Every user of the kind is requeued anyway.
	case known == nil:
	case change.New == nil && had && len(known) == 1:
		delete(x.parts, key)
	case change.New == nil:
		delete(known, changed.Name)
	case had && (change.Old != nil || !before.listed) && reflect.DeepEqual(before.value, x.of(change.New)):
		return false
	default:
		known[changed.Name] = part[T]{value: x.of(change.New)}
	}
	return true
}
