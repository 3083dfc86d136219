// Package bundlec is the Bundle controller. For each Bundle it plans, applies,
// prunes and reports, whenever the Bundle or an object or kind that it uses changes.
package bundlec

import (
	"cmp"
	"context"
	"errors"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	utilcache "k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/record"
	"k8s.io/utils/clock"
	"k8s.io/utils/lru"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"sheaf.dev/sheaf/internal/bundle/access"
	"sheaf.dev/sheaf/internal/bundle/compact"
	"sheaf.dev/sheaf/internal/bundle/diff"
	"sheaf.dev/sheaf/internal/bundle/drift"
	"sheaf.dev/sheaf/internal/bundle/execute"
	"sheaf.dev/sheaf/internal/disruption/pdb"
	"sheaf.dev/sheaf/internal/fair"
	"sheaf.dev/sheaf/internal/kube/codec"
	"sheaf.dev/sheaf/internal/kube/events"
	"sheaf.dev/sheaf/internal/kube/owners"
	"sheaf.dev/sheaf/internal/kube/queue"
	"sheaf.dev/sheaf/internal/kube/roundtrip"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	"sheaf.dev/sheaf/pkg/store"
	"sheaf.dev/sheaf/pkg/watch"
)

// DefaultWorkers is how many Bundles are reconciled at once unless Options says otherwise.
const DefaultWorkers = 16

// Options configure the controller.
type Options struct {
	// Namespace confines the informers of managed objects. Confine the manager's
	// cache, which holds the Bundles, in the same way. Default: all namespaces.
	Namespace string
	// Workers is how many Bundles are reconciled at once. Default: DefaultWorkers.
	Workers int
	// DefaultServiceAccount is the account, in the Bundle's namespace, that a
	// Bundle acts as if it names none. Any other account then needs
	// v1.AnnotationAllowBundles. Default: none, which confines such a
	// Bundle to its namespace and there to an allow-list of kinds.
	DefaultServiceAccount string
	// Catalog is shared with the process's other controllers. Default: one of its own.
	Catalog *watch.Catalog
	// Shares are shared likewise, and then stand in for Workers.
	Shares *fair.Shares
}

type controller struct {
	options  Options
	bundles  client.Client // reads from the cache
	latest   *compact.Cache
	server   client.Reader // reads from the server
	direct   client.Client // has no cache
	statuses rest.Interface
	objects  dynamic.Interface
	accounts *access.Accounts
	recorder record.EventRecorder
	clock    clock.PassiveClock

	watches *watch.Manager
	store   *store.Store
	index   store.Index
	// naming is held while a Bundle takes its share of the watches by name.
	naming sync.Mutex
	pdbs   pdbIndexes
	// claimOwners are the owners of all claims.
	claimOwners *projection[[]metav1.OwnerReference]
	owners      owners.Cache
	queue       priorityqueue.PriorityQueue[reconcile.Request]
	echoes      echoes

	serverVersion *version.Version
	largeSlots    *fair.Gate
	running       sync.Map // types.NamespacedName to *turn
	// busyObjects holds a rate limiter for each object that has changed lately.
	busyObjects *lru.Cache
	// extensionKinds holds, for kinds that no CRD defines, whether an extension server serves them.
	extensionKinds *utilcache.LRUExpireCache
	discovery      discovery.DiscoveryInterface
	memories       sync.Map // types.NamespacedName to *memory
}

// Add adds the controller to a manager whose scheme has the types of package
// v1 and of the core group. The Bundle CRD must be installed.
func Add(mgr manager.Manager, o Options) error {
	recorder, err := events.NewRecorder(mgr)
	if err != nil {
		return err
	}
	o.Workers = cmp.Or(o.Workers, DefaultWorkers)
	o.Shares = cmp.Or(o.Shares, fair.NewShares(o.Workers))
	c := &controller{
		options:        o,
		bundles:        client.WithFieldValidation(mgr.GetClient(), execute.NoWarnings),
		latest:         &compact.Cache{Informer: mgr.GetClient()},
		server:         mgr.GetAPIReader(),
		largeSlots:     fair.NewGate(largePasses()),
		echoes:         echoes{byBundle: map[types.NamespacedName]*ownWrites{}},
		busyObjects:    lru.New(1024),
		claimOwners:    newProjection(ownersOfClaim),
		owners:         owners.NewCache(),
		extensionKinds: utilcache.NewLRUExpireCache(1024),
		clock:          clock.RealClock{},
		recorder:       recorder,
	}
	c.store = store.New(c.objectChanged)
	c.direct, err = diff.NewReader(mgr)
	if err := errors.Join(err, c.connect(mgr.GetConfig()), c.registerMetrics()); err != nil {
		return err
	}
	if err := mgr.Add(manager.RunnableFunc(func(ctx context.Context) error {
		return c.watches.Run(log.IntoContext(ctx, mgr.GetLogger().WithName("watch")))
	})); err != nil {
		return err
	}

	c.queue = queue.New[reconcile.Request]("bundle", execute.FirstRetry, execute.LastRetry)
	passes := passesPerSlot * o.Workers
	return builder.ControllerManagedBy(mgr).
		For(&v1.Bundle{}, builder.WithPredicates(c.bundleChanged())).
		// Until the CRDs are listed, a kind that seems to be missing may only be one not yet seen.
		WatchesRawSource(queue.After[reconcile.Request](c.watches.Synced())).
		WithOptions(queue.Options(queue.Shared(c.queue, passes, func(r reconcile.Request) string { return r.Namespace }), passes)).
		Complete(c)
}

func (c *controller) connect(cfg *rest.Config) error {
	cfg = rest.CopyConfig(cfg)
	// A warning may quote a secret value.
	cfg.WarningHandlerWithContext = rest.NoWarnings{}

	statuses := metadata.ConfigFor(cfg)
	statuses.APIPath, statuses.GroupVersion = "/apis", &v1.GroupVersion

	var statusesErr, objectsErr, accountsErr, watchesErr error
	c.statuses, statusesErr = rest.RESTClientFor(statuses)
	c.objects, objectsErr = codec.NewDynamic(roundtrip.GuardWrites(cfg, permitWrite))
	c.accounts, accountsErr = access.NewAccounts(roundtrip.GuardWrites(cfg, permitWrite))
	c.watches, watchesErr = watch.NewManager(cfg, c.store, watch.Options{
		Enabled:      watchesKind,
		Catalog:      c.options.Catalog,
		Namespace:    c.options.Namespace,
		Selector:     v1.LabelBundleUID,
		Trim:         drift.Trim,
		OnError:      func(src store.Source, _ error) { watchErrors.WithLabelValues(src.Kind.GroupKind().String()).Inc() },
		OnKindChange: func(kind schema.GroupKind) { c.requeue(0, c.index.ForKind(kind)) },
	})
	server, err := discovery.NewDiscoveryClientForConfig(cfg)
	if err := cmp.Or(statusesErr, objectsErr, accountsErr, watchesErr, err); err != nil {
		return err
	}
	c.discovery = server
	c.serverVersion, err = pdb.ServerVersion(server)
	return err
}
