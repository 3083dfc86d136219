package watch

import (
	"context"
	"errors"
	"math"
	"time"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	apiwatch "k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"sheaf.dev/sheaf/pkg/store"
)

const (
	// listTimeout turns a list that hangs, as when a conversion webhook is down, into an error.
	listTimeout = 45 * time.Second
	// maxFailures is how many failed requests in a row put a synced source in error. A
	// server that restarts rejects one or two, and that should not affect every user.
	maxFailures = 3
)

// plainListWatch turns streaming lists off. The reflector retries those in a
// sleep that ignores its context, and hides their errors.
type plainListWatch struct{ *cache.ListWatch }

func (plainListWatch) IsWatchListSemanticsUnSupported() bool { return true }

// informer lists and watches one source, straight into its feed. It is the
// reflector's store, so that it can trim each object on its way in.
type informer struct {
	*store.Feed
	source  store.Source
	kind    Kind
	manager *Manager
	client  dynamic.ResourceInterface
	trim    func(*unstructured.Unstructured)
	log     logr.Logger
	cancel  context.CancelFunc

	// The reflector makes one request at a time, so these need no lock.
	listed   bool
	failures int
}

func (m *Manager) start(src store.Source, kind Kind) *informer {
	ctx, cancel := context.WithCancel(m.ctx)
	client, trim := m.client, m.options.Trim
	if src.Partial {
		client, trim = m.partialClient, keepIdentity
	}
	i := &informer{
		source:  src,
		kind:    kind,
		manager: m,
		trim:    trim,
		client:  client.Resource(kind.GroupVersionResource()).Namespace(src.Namespace),
		Feed:    m.store.Open(src),
		log:     klog.FromContext(ctx).WithValues("kind", src.Kind.GroupKind().String(), "version", src.Kind.Version),
		cancel:  cancel,
	}
	if src.Name != "" {
		i.log = i.log.V(1).WithValues("object", klog.KRef(src.Namespace, src.Name))
	}
	reflector := cache.NewReflectorWithOptions(
		plainListWatch{&cache.ListWatch{ListWithContextFunc: i.list, WatchFuncWithContext: i.watch}},
		&unstructured.Unstructured{}, i,
		cache.ReflectorOptions{
			Name:            src.Kind.String(),
			TypeDescription: src.Kind.Kind,
			Backoff:         &wait.Backoff{Duration: 500 * time.Millisecond, Factor: 2, Jitter: 0.5, Cap: 10 * time.Second, Steps: math.MaxInt},
		})
	i.log.Info("Watch started")
	m.informers.Go(func() { reflector.RunWithContext(ctx) })
	return i
}

func (i *informer) stop() {
	i.Close()
	i.cancel()
	i.log.Info("Watch stopped")
}

func (i *informer) withSelectors(o metav1.ListOptions) metav1.ListOptions {
	o.LabelSelector = i.source.Selector
	if i.source.Name != "" {
		o.FieldSelector = fields.OneTermEqualSelector(metav1.ObjectNameField, i.source.Name).String()
	}
	return o
}

func (i *informer) list(ctx context.Context, o metav1.ListOptions) (runtime.Object, error) {
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	// A consistent read: a lagging server's cache would report a new object as absent.
	o.ResourceVersion = ""
	if i.source.Partial {
		o.Limit = partialPageSize
	}
	list, err := i.client.List(ctx, i.withSelectors(o))
	if err != nil {
		i.failed(err)
		return nil, err
	}
	for n := range list.Items {
		i.trim(&list.Items[n])
	}
	i.listed = i.listed || list.GetContinue() == ""
	return list, nil
}

func (i *informer) watch(ctx context.Context, o metav1.ListOptions) (apiwatch.Interface, error) {
	w, err := i.client.Watch(ctx, i.withSelectors(o))
	if err != nil {
		i.failed(err)
		return nil, err
	}
	i.failures = 0
	i.SetError(nil)
	return w, nil
}

func (i *informer) failed(err error) {
	if errors.Is(err, context.Canceled) || apierrors.IsResourceExpired(err) {
		return
	}
	if i.manager.options.OnError != nil {
		i.manager.options.OnError(i.source, err)
	}
	if apierrors.IsNotFound(err) && i.kind.CRD == "" {
		i.manager.catalog.builtins.refresh()
	}
	// While the server is unreachable, the cached objects stay readable.
	var status apierrors.APIStatus
	if errors.As(err, &status) || errors.Is(err, context.DeadlineExceeded) {
		i.failures++
	}
	if !i.listed || i.failures >= maxFailures {
		i.SetError(err)
	}
}

func (i *informer) Add(obj any) error { return i.Update(obj) }

func (i *informer) Update(obj any) error {
	i.trim(obj.(*unstructured.Unstructured)) // The reflector has checked the type.
	return i.Feed.Update(obj)
}
