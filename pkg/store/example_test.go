package store_test

import (
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"sheaf.dev/sheaf/pkg/store"
)

// A change of an object requeues its dependents, which then read it from the store.
func Example() {
	configMaps := store.Source{Kind: schema.GroupVersionKind{Version: "v1", Kind: "ConfigMap"}}

	var index store.Index
	index.Set(types.NamespacedName{Namespace: "shop", Name: "web"},
		[]store.Key{{Kind: configMaps.Kind.GroupKind(), Namespace: "shop", Name: "settings"}})
	s := store.New(func(c store.Change) {
		for _, dependent := range index.ForObject(c.Key()) {
			fmt.Println("requeue", dependent)
		}
	})

	feed := s.Open(configMaps)
	defer feed.Close()
	_, err := s.Get(configMaps, "shop", "settings")
	fmt.Println("before the first list:", err)

	// In a controller, an informer of package watch makes these two calls.
	settings := &unstructured.Unstructured{Object: map[string]any{
		"metadata": map[string]any{"namespace": "shop", "name": "settings", "resourceVersion": "2"},
	}}
	_ = feed.Replace(nil, "1")
	_ = feed.Add(settings)

	obj, err := s.Get(configMaps, "shop", "settings")
	fmt.Println(obj.GetName(), err)

	// Output:
	// before the first list: not synced yet
	// requeue shop/web
	// settings <nil>
}
