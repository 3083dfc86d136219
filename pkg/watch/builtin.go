package watch

import (
	"context"
	"maps"
	"math"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/discovery"
	"k8s.io/klog/v2"

	"sheaf.dev/sheaf/internal/kube"
)

// builtins caches the discovery of the watchable kinds in built-in groups.
type builtins struct {
	server  discovery.DiscoveryInterface
	limiter *rate.Limiter
	// changed is called for each kind that a reload finds added, removed or at other versions.
	changed func(schema.GroupKind)
	// kinds lists the preferred version first. The map is nil until the first load.
	kinds atomic.Pointer[map[schema.GroupKind][]Kind]
	// missed says that someone has asked for a kind or version that is not there.
	missed atomic.Bool
}

func newBuiltins(server discovery.DiscoveryInterface, changed func(schema.GroupKind)) *builtins {
	b := &builtins{server: server, limiter: rate.NewLimiter(rate.Every(time.Minute), 1), changed: changed}
	b.kinds.Store(new(map[schema.GroupKind][]Kind))
	return b
}

// retryDiscovery calls load until it succeeds, and returns false if ctx ends first.
func retryDiscovery(ctx context.Context, load func() error) bool {
	backoff := wait.Backoff{Duration: 250 * time.Millisecond, Factor: 2, Cap: 10 * time.Second, Steps: math.MaxInt}
	return backoff.DelayFunc().Until(ctx, true, true, func(ctx context.Context) (bool, error) {
		err := load()
		if err != nil {
			klog.FromContext(ctx).Error(err, "Cannot discover the built-in kinds")
		}
		return err == nil, nil
	}) == nil
}

// refresh loads the kinds again, at most once a minute.
func (b *builtins) refresh() {
	if b.limiter.Allow() {
		_ = b.load() // After an error, the last result stays in use.
	}
}

// followUpgrades reloads the kinds after each reconnect until ctx ends, but only once a lookup has failed to
// find a kind. No event announces a new built-in kind, but the server has to restart to serve one.
func (b *builtins) followUpgrades(ctx context.Context, connected <-chan struct{}) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-connected:
			if b.missed.Load() {
				retryDiscovery(ctx, func() error { return b.loadIfReady(ctx) })
			}
		}
	}
}

// loadIfReady fails for a server that is starting, since that lists only some of its kinds.
func (b *builtins) loadIfReady(ctx context.Context) error {
	if err := b.server.RESTClient().Get().AbsPath("/readyz").Do(ctx).Error(); apierrors.IsInternalError(err) {
		return err
	}
	return b.load()
}

func (b *builtins) load() error {
	_, lists, err := b.server.ServerGroupsAndResources()
	// An unavailable aggregated API, such as one for metrics, does not matter here.
	failed, partial := discovery.GroupDiscoveryFailedErrorGroups(err)
	if err != nil && (!partial || slices.ContainsFunc(slices.Collect(maps.Keys(failed)),
		func(gv schema.GroupVersion) bool { return kube.BuiltinGroup(gv.Group) })) {
		return err
	}

	kinds := map[schema.GroupKind][]Kind{}
	for _, list := range lists {
		gv, err := schema.ParseGroupVersion(list.GroupVersion)
		if err != nil || !kube.BuiltinGroup(gv.Group) {
			continue
		}
		for _, r := range list.APIResources {
			if strings.Contains(r.Name, "/") || !slices.Contains(r.Verbs, "watch") {
				continue
			}
			kind := Kind{GroupVersionKind: gv.WithKind(r.Kind), Resource: r.Name, Namespaced: r.Namespaced}
			if slices.ContainsFunc(list.APIResources, func(sub metav1.APIResource) bool { return sub.Name == r.Name+"/scale" }) {
				kind.Replicas = []string{"spec", "replicas"}
			}
			kinds[kind.GroupKind()] = append(kinds[kind.GroupKind()], kind)
		}
	}
	for _, versions := range kinds {
		slices.SortFunc(versions, func(a, b Kind) int { return version.CompareKubeAwareVersionStrings(b.Version, a.Version) })
	}
	before := *b.kinds.Swap(&kinds)
	for gk := range sets.KeySet(before).Union(sets.KeySet(kinds)) {
		if before != nil && !slices.EqualFunc(before[gk], kinds[gk], func(a, b Kind) bool { return a.Version == b.Version }) {
			b.changed(gk)
		}
	}
	return nil
}

func (b *builtins) lookup(gvk schema.GroupVersionKind) (Kind, error) {
	versions := (*b.kinds.Load())[gvk.GroupKind()]
	if len(versions) == 0 {
		return Kind{}, kindErrorf(ErrKindNotFound, "the server has no kind %s in %s that can be watched", gvk.Kind, gvk.GroupVersion())
	}
	for _, kind := range versions {
		if gvk.Version == "" || gvk.Version == kind.Version {
			return kind, nil
		}
	}
	return versions[0], kindErrorf(ErrKindNotServed, "the server serves %s in %s, not in %s", gvk.Kind, versions[0].GroupVersion(), gvk.GroupVersion())
}
