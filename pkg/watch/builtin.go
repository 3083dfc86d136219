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

// builtins is what discovery says of the kinds that can be watched in built-in groups.
type builtins struct {
	server  discovery.DiscoveryInterface
	limiter *rate.Limiter
	kinds   atomic.Pointer[map[schema.GroupKind][]Kind] // the preferred version first
	// missed says that someone has asked for a kind or version that is not there.
	missed atomic.Bool
}

func newBuiltins(server discovery.DiscoveryInterface) *builtins {
	b := &builtins{server: server, limiter: rate.NewLimiter(rate.Every(time.Minute), 1)}
	b.kinds.Store(&map[schema.GroupKind][]Kind{})
	return b
}

// await loads the kinds, and tries until it has or ctx ends.
func (b *builtins) await(ctx context.Context) bool { return insist(ctx, b.load) }

func insist(ctx context.Context, load func() error) bool {
	backoff := wait.Backoff{Duration: 250 * time.Millisecond, Factor: 2, Cap: 10 * time.Second, Steps: math.MaxInt}
	return backoff.DelayFunc().Until(ctx, true, true, func(ctx context.Context) (bool, error) {
		err := load()
		if err != nil {
			klog.FromContext(ctx).Error(err, "Cannot discover the built-in kinds")
		}
		return err == nil, nil
	}) == nil
}

// refresh loads the kinds again, at most once a minute, and returns those that have changed.
func (b *builtins) refresh() []schema.GroupKind {
	before := *b.kinds.Load()
	if !b.limiter.Allow() || b.load() != nil {
		return nil // The last answer stands.
	}
	return b.changedSince(before)
}

// reconnected is refresh for a server that may just have been upgraded. It makes
// no request unless some kind has been missed.
func (b *builtins) reconnected(ctx context.Context) []schema.GroupKind {
	before := *b.kinds.Load()
	if b.missed.Load() {
		insist(ctx, func() error {
			// A server that is starting lists only some of its kinds.
			if err := b.server.RESTClient().Get().AbsPath("/readyz").Do(ctx).Error(); apierrors.IsInternalError(err) {
				return err
			}
			return b.load()
		})
	}
	return b.changedSince(before)
}

// changedSince returns the kinds that an upgrade of the server has added, removed or moved to other versions.
func (b *builtins) changedSince(before map[schema.GroupKind][]Kind) (changed []schema.GroupKind) {
	after := *b.kinds.Load()
	for gk := range sets.KeySet(before).Union(sets.KeySet(after)) {
		if !slices.EqualFunc(before[gk], after[gk], func(a, b Kind) bool { return a.Version == b.Version }) {
			changed = append(changed, gk)
		}
	}
	return changed
}

func (b *builtins) load() error {
	_, lists, err := b.server.ServerGroupsAndResources()
	// A dead extension server, such as one for metrics, does not matter here.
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
	b.kinds.Store(&kinds)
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
