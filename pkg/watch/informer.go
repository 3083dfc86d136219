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
	// listTimeout turns a list that hangs, as behind a dead webhook, into an error.
	listTimeout = 45 * time.Second
	// patience is how many refusals in a row a synced source outlasts. A server
	// that restarts refuses one or two, and that should not alarm every user.
	patience = 3
)

// plainListWatch turns streaming lists off. The reflector retries those in a
// sleep that ignores its context, and hides their errors.
type plainListWatch struct{ *cache.ListWatch }

func (plainListWatch) IsWatchListSemanticsUnSupported() bool { return true }

// informer lists and watches one source, straight into its feed.
type informer struct {
	source  store.Source
	kind    Kind
	manager *Manager
	client  dynamic.ResourceInterface
	feed    *store.Feed
	log     logr.Logger
	cancel  context.CancelFunc

	// The reflector makes one request at a time, so these need no lock.
	listed   bool
	refusals int
}

func (m *Manager) start(src store.Source, kind Kind) *informer {
	ctx, cancel := context.WithCancel(m.ctx)
	i := &informer{
		source:  src,
		kind:    kind,
		manager: m,
		client:  m.client.Resource(kind.GroupVersionResource()).Namespace(src.Namespace),
		feed:    m.store.Open(src),
		log:     klog.FromContext(ctx).WithValues("kind", src.Kind.GroupKind().String(), "version", src.Kind.Version),
		cancel:  cancel,
	}
	if src.Name != "" {
		i.log = i.log.V(1).WithValues("object", klog.KRef(src.Namespace, src.Name))
	}
	reflector := cache.NewReflectorWithOptions(
		plainListWatch{&cache.ListWatch{ListWithContextFunc: i.list, WatchFuncWithContext: i.watch}},
		&unstructured.Unstructured{}, trimmed{i.feed, m.options.Trim},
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
	i.feed.Close()
	i.cancel()
	i.log.Info("Watch stopped")
}

func (i *informer) narrow(o metav1.ListOptions) metav1.ListOptions {
	o.LabelSelector = i.source.Selector
	if i.source.Name != "" {
		o.FieldSelector = fields.OneTermEqualSelector(metav1.ObjectNameField, i.source.Name).String()
	}
	return o
}

func (i *informer) list(ctx context.Context, o metav1.ListOptions) (runtime.Object, error) {
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	// A consistent read: a lagging server's cache would call a new object absent.
	o.ResourceVersion = ""
	list, err := i.client.List(ctx, i.narrow(o))
	if err != nil {
		i.failed(err)
		return nil, err
	}
	i.listed = i.listed || list.GetContinue() == ""
	return list, nil
}

func (i *informer) watch(ctx context.Context, o metav1.ListOptions) (apiwatch.Interface, error) {
	w, err := i.client.Watch(ctx, i.narrow(o))
	if err != nil {
		i.failed(err)
		return nil, err
	}
	i.refusals = 0
	i.feed.SetError(nil)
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
		i.manager.rediscover()
	}
	// With the server out of reach, what was last seen is as good as anything.
	var answer apierrors.APIStatus
	if errors.As(err, &answer) || errors.Is(err, context.DeadlineExceeded) {
		i.refusals++
	}
	if !i.listed || i.refusals >= patience {
		i.feed.SetError(err)
	}
}

// trimmed gives the reflector a feed that trims each object on its way in.
type trimmed struct {
	*store.Feed
	trim func(*unstructured.Unstructured)
}

func (t trimmed) Add(obj any) error    { return t.Feed.Add(t.apply(obj)) }
func (t trimmed) Update(obj any) error { return t.Feed.Update(t.apply(obj)) }

func (t trimmed) Replace(items []any, version string) error {
	for _, item := range items {
		t.apply(item)
	}
	return t.Feed.Replace(items, version)
}

func (t trimmed) apply(item any) any {
	if obj, ok := item.(*unstructured.Unstructured); ok && t.trim != nil {
		t.trim(obj)
	}
	return item
}
