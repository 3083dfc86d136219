package watch_test

import (
	"context"
	"fmt"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"
	apiwatch "k8s.io/apimachinery/pkg/watch"

	"sheaf.dev/sheaf/pkg/store"
	"sheaf.dev/sheaf/pkg/watch"
)

// An opted-in CRD is enough to have its objects in the store.
func Example() {
	// This stands in for a cluster with one CRD and one custom object.
	server := newFakeServer()
	defer server.Close()
	server.send(apiwatch.Added, crds, widgetCRD(true))
	server.send(apiwatch.Added, "widgets", object("example.com/v1", "Widget", "blue"))

	changed := make(chan struct{})
	notify := sync.OnceFunc(func() { close(changed) })
	objects := store.New(func(store.Change) { notify() })
	manager, err := watch.NewManager(server.config(), objects, watch.Options{
		Enabled: func(_ string, annotations map[string]string) bool { return annotations["enabled"] == "true" },
	})
	if err != nil {
		panic(err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	go func() {
		if err := manager.Run(ctx); err != nil {
			panic(err)
		}
	}()
	<-manager.Synced()

	kind, err := manager.Resolve(schema.GroupVersionKind{Group: "example.com", Kind: "Widget"})
	fmt.Println(kind.GroupVersionResource(), err)

	<-changed // A source's first change says that it has synced or failed.
	widget, err := objects.Get(manager.Standing(kind), "shop", "blue")
	fmt.Println(widget.GetName(), err)

	// Output:
	// example.com/v1, Resource=widgets <nil>
	// blue <nil>
}
