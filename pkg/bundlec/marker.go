package bundlec

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"sheaf.dev/sheaf/internal/bundle/inventory"
	"sheaf.dev/sheaf/internal/kube"
	"sheaf.dev/sheaf/internal/status/verdict"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// An object outside the Bundle's namespace can carry no owner reference, so it
// cannot show that the Bundle was deleted with --cascade=orphan. The marker, an
// empty ConfigMap that the Bundle owns, shows it for all such objects.

func (p *pass) marker() target {
	kind := kube.Kind{GroupVersionKind: corev1.SchemeGroupVersion.WithKind("ConfigMap"), Resource: "configmaps", Namespaced: true}
	key := kube.Key{Kind: kind.GroupKind(), Namespace: p.bundle.Namespace, Name: "sheaf-" + string(p.bundle.UID)}
	return target{key: key, kind: kind, bookkeeping: true}
}

// abroad reports that the target lies outside the Bundle's namespace.
func (p *pass) abroad(t target) bool { return t.key.Namespace != p.bundle.Namespace }

func (p *pass) needsMarker() bool {
	return p.account != nil && slices.ContainsFunc(inventory.Records(p.status), func(r v1.ResourceStatus) bool {
		return !r.External && p.identity.Key(r).Namespace != p.bundle.Namespace
	})
}

// keepMarker says why objects abroad cannot be written yet, if they cannot. The
// error is store.ErrUnknown or nil.
func (p *pass) keepMarker(ctx context.Context) (verdict.Verdict, error) {
	t := p.marker()
	live, err := p.cached(t)
	if err != nil {
		return unreadable(t, err)
	}
	v := p.persist(ctx, t, live, func(live *unstructured.Unstructured) (v verdict.Verdict, err error) {
		if w := p.plan.Marker(t.key, live, p.clock.Now()); w != nil {
			_, v, err = p.apply(ctx, t, live, w)
		}
		return v, err
	})
	if !v.IsZero() {
		v.Message = "the Bundle's marker cannot be written: " + v.Message
	}
	return v, nil
}

// orphanedAbroad asks the server whether the garbage collector has let go of
// the marker. One that is absent went with a foreground or namespace deletion.
func (p *pass) orphanedAbroad(ctx context.Context) (bool, verdict.Verdict) {
	if !p.needsMarker() {
		return false, verdict.Verdict{}
	}
	live, v := p.fetch(ctx, p.marker())
	return live != nil && !inventory.HasOwnerReference(p.bundle, live), v
}
