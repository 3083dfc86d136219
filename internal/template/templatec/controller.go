// Package templatec holds the controllers of templates and of their instances.
//
// The template's controller decides which instances may move, and stores that in the template's
// status. The instance's controller moves one only then, and stores the revision in the instance's
// status before it changes the Bundle. So a crash at any point lets no further instance move.
package templatec

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	apiextensions "k8s.io/apiextensions-apiserver/pkg/client/clientset/clientset/typed/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/record"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"
	"k8s.io/utils/lru"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"sheaf.dev/sheaf/internal/bundle/compact"
	"sheaf.dev/sheaf/internal/bundle/diff"
	"sheaf.dev/sheaf/internal/bundle/execute"
	"sheaf.dev/sheaf/internal/fair"
	"sheaf.dev/sheaf/internal/kube"
	"sheaf.dev/sheaf/internal/kube/codec"
	"sheaf.dev/sheaf/internal/kube/events"
	"sheaf.dev/sheaf/internal/kube/queue"
	"sheaf.dev/sheaf/internal/template/crd"
	"sheaf.dev/sheaf/internal/template/rollout"
	"sheaf.dev/sheaf/internal/template/trial"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	"sheaf.dev/sheaf/pkg/store"
	"sheaf.dev/sheaf/pkg/watch"
)

// templateWorkers is how many templates are reconciled at once, so that a long rehearsal holds up only its own.
const templateWorkers = 32

// Options configure the controllers.
type Options struct {
	// Groups are the API groups that templates may use. Default: any that is not Kubernetes' or Sheaf's own.
	Groups []string
	// Workers is how many instances of one namespace are reconciled at once. Default: 1.
	Workers int
	// DefaultServiceAccount, Catalog and Shares are those of the Bundle controller.
	DefaultServiceAccount string
	Catalog               *watch.Catalog
	Shares                *fair.Shares
}

// instanceKey identifies an instance.
type instanceKey struct {
	kind schema.GroupKind
	types.NamespacedName
}

func (k instanceKey) String() string { return k.kind.String() + " " + k.NamespacedName.String() }

// shared is what both controllers use.
type shared struct {
	options  Options
	cached   client.Client
	server   client.Reader
	objects  dynamic.Interface
	crds     apiextensions.CustomResourceDefinitionInterface
	recorder record.EventRecorder
	clock    clock.PassiveClock

	trials     trial.Server
	namespaces namespaceWatch

	watches *watch.Manager
	store   *store.Store
	// compiled holds the stored revisions by UID and resource version.
	compiled *lru.Cache
	// overLimit holds the errors of the expansions that have exceeded a limit, by revision and inputs.
	overLimit  *lru.Cache
	expansions expansions

	instanceQueue priorityqueue.PriorityQueue[instanceKey]
	templateQueue priorityqueue.PriorityQueue[reconcile.Request]
	// spacing holds, by template, how long its next pass waits after an event of an instance.
	spacing sync.Map
}

// Add adds both controllers to a manager whose cache holds the Bundles of all namespaces.
func Add(mgr manager.Manager, o Options) error {
	cfg := rest.CopyConfig(mgr.GetConfig())
	cfg.WarningHandlerWithContext = rest.NoWarnings{}
	s := &shared{
		options: o, cached: client.WithFieldValidation(client.WithFieldOwner(mgr.GetClient(), v1.FieldManager), execute.NoWarnings), server: mgr.GetAPIReader(),
		clock: clock.RealClock{}, compiled: lru.New(4096),
		overLimit: lru.New(4096), expansions: expansions{running: map[instanceKey]sets.Set[*context.CancelFunc]{}},
		instanceQueue: queue.New[instanceKey]("instance", execute.FirstRetry, execute.LastRetry),
		templateQueue: queue.New[reconcile.Request]("template", execute.FirstRetry, execute.LastRetry),
	}
	s.store = store.New(s.instanceChanged)
	extensions, extensionsErr := apiextensions.NewForConfig(cfg)
	objects, objectsErr := codec.NewDynamic(cfg)
	direct, err := diff.NewReader(mgr)
	if err := cmp.Or(extensionsErr, objectsErr, err); err != nil {
		return err
	}
	s.crds, s.objects = extensions.CustomResourceDefinitions(), objects
	s.trials, s.namespaces.cache = newTrials(cfg, direct, o.DefaultServiceAccount), mgr.GetCache()
	var recorderErr error
	s.recorder, recorderErr = events.NewRecorder(mgr)
	s.watches, err = watch.NewManager(cfg, s.store, watch.Options{
		Enabled: func(name string, annotations map[string]string) bool {
			return annotations[v1.AnnotationTemplate] != "" && kube.OptedIn(name, annotations)
		},
		Trim:         func(obj *unstructured.Unstructured) { obj.SetManagedFields(nil) },
		OnKindChange: s.kindChanged,
		Catalog:      o.Catalog,
	})
	if err := errors.Join(err, recorderErr); err != nil {
		return err
	}
	return errors.Join(s.addControllers(mgr), mgr.Add(manager.RunnableFunc(func(ctx context.Context) error {
		return s.watches.Run(log.IntoContext(ctx, mgr.GetLogger().WithName("instances")))
	})))
}

func (s *shared) addControllers(mgr manager.Manager) error {
	type instanceQueue = workqueue.TypedRateLimitingInterface[instanceKey]
	templates := builder.ControllerManagedBy(mgr).For(&v1.BundleTemplate{}).
		Watches(&v1.BundleTemplateRevision{}, handler.EnqueueRequestsFromMapFunc(func(_ context.Context, r client.Object) []reconcile.Request {
			return []reconcile.Request{requestFor(r.(*v1.BundleTemplateRevision).Template)}
		})).
		WatchesRawSource(queue.After[reconcile.Request](s.watches.Synced())).
		WithOptions(queue.Options(s.templateQueue, templateWorkers))
	workers := 2 * max(s.options.Workers, 1)
	instances := builder.TypedControllerManagedBy[instanceKey](mgr).Named("instance").
		Watches(&v1.Bundle{}, handler.TypedEnqueueRequestsFromMapFunc(s.instancesOfBundle)).
		Watches(&v1.BundleTemplate{}, handler.TypedFuncs[client.Object, instanceKey]{
			CreateFunc: func(_ context.Context, e event.CreateEvent, _ instanceQueue) {
				s.templateChanged(&v1.BundleTemplate{}, e.Object.(*v1.BundleTemplate))
			},
			UpdateFunc: func(_ context.Context, e event.UpdateEvent, _ instanceQueue) {
				s.templateChanged(e.ObjectOld.(*v1.BundleTemplate), e.ObjectNew.(*v1.BundleTemplate))
			},
		}).
		Watches(&v1.BundleTemplateRevision{}, handler.TypedEnqueueRequestsFromMapFunc(func(_ context.Context, r client.Object) []instanceKey {
			return s.keysOf(crd.Kind(r.(*v1.BundleTemplateRevision).API).GroupKind())
		})).
		WatchesRawSource(queue.After[instanceKey](s.watches.Synced())).
		WithOptions(queue.Options(queue.Shared(s.instanceQueue, workers, func(k instanceKey) string { return k.Namespace }), workers))
	return errors.Join(templates.Complete(&templateController{shared: s, claiming: fair.NewGate(1)}),
		instances.Complete(&instanceController{s, &compact.Cache{Informer: s.cached}, lru.New(1024)}))
}

// revisionsOf returns a template's stored revisions, and the highest revision number in use under the template's name, for any kind.
func (s *shared) revisionsOf(ctx context.Context, t *v1.BundleTemplate) (rs rollout.Revisions, highest int64, err error) {
	var all v1.BundleTemplateRevisionList
	if err := s.cached.List(ctx, &all, client.UnsafeDisableDeepCopy); err != nil {
		return nil, 0, err
	}
	rs = rollout.Revisions{}
	for i := range all.Items {
		stored := &all.Items[i]
		if stored.Template == t.Name {
			highest = max(highest, stored.Revision)
		}
		if !rollout.Belongs(stored, t) {
			continue
		}
		id := fmt.Sprint(stored.UID, stored.ResourceVersion)
		r, known := s.compiled.Get(id)
		if !known {
			r = rollout.Load(stored)
			s.compiled.Add(id, r)
		}
		rs[stored.Revision] = r.(*rollout.Revision)
	}
	return rs, highest, nil
}

// ignoreStale drops the error of a write to an object that has changed or gone. Its event brings the next pass.
func ignoreStale(err error) error {
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
