package watch

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"sync/atomic"

	apiextensions "k8s.io/apiextensions-apiserver/pkg/client/clientset/clientset/typed/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
)

// Catalog knows the kinds of a cluster. Managers that share one need a single watch on CRDs.
type Catalog struct {
	crds     cache.TypedSharedIndexInformer[*crd]
	builtins *builtins
	// connected has a value when the watch on CRDs has started or restarted.
	connected chan struct{}
	synced    chan struct{}
	running   atomic.Bool
	// listeners do not change once the Catalog runs.
	listeners []func(schema.GroupKind)
}

// NewCatalog makes no request. The first of its Managers to run also runs the Catalog, so make them all before that.
func NewCatalog(cfg *rest.Config) (*Catalog, error) {
	crds, crdsErr := apiextensions.NewForConfig(cfg)
	server, serverErr := discovery.NewDiscoveryClientForConfig(cfg)
	if err := cmp.Or(crdsErr, serverErr); err != nil {
		return nil, fmt.Errorf("creating the API clients: %w", err)
	}
	c := &Catalog{connected: make(chan struct{}, 1), synced: make(chan struct{})}
	c.crds, c.builtins = newCRDInformer(crds.CustomResourceDefinitions(), c.connected), newBuiltins(server, c.announce)
	return c, nil
}

func (c *Catalog) announce(gk schema.GroupKind) {
	for _, listener := range c.listeners {
		listener(gk)
	}
}

// run returns when ctx has ended. Only its first call watches.
func (c *Catalog) run(ctx context.Context) error {
	if c.running.Swap(true) {
		<-ctx.Done()
		return nil
	}
	handler, err := c.crds.AddTypedEventHandler(crdHandler(c.announce))
	if err != nil {
		return fmt.Errorf("watching CRDs: %w", err)
	}
	var informer sync.WaitGroup
	defer informer.Wait()
	informer.Go(func() { c.crds.RunWithContext(ctx) })
	if retryDiscovery(ctx, c.builtins.load) && cache.WaitFor(ctx, "", handler.HasSyncedChecker()) {
		close(c.synced)
	}
	c.builtins.followUpgrades(ctx, c.connected)
	return nil
}
