package server

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"sheaf.dev/sheaf/internal/bundle/compact"
	"sheaf.dev/sheaf/internal/kube/codec"
	"sheaf.dev/sheaf/internal/kube/paged"
	"sheaf.dev/sheaf/internal/server/crdinstall"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// pageSize bounds how many whole Bundles a list holds in memory at once.
const pageSize = 25

func trimBundle(obj any) (any, error) {
	if b, ok := obj.(*v1.Bundle); ok {
		return compact.Shrink(b), nil
	}
	return obj, nil
}

type informerFactory = func(cache.ListerWatcher, runtime.Object, time.Duration, cache.Indexers) cache.SharedIndexInformer

// newInformers returns informers that list with consistent reads, so that a new leader starts from all that the last one has seen.
// Most events are about Bundles, so those come through a client that decodes them faster.
func newInformers(cfg *rest.Config, o Options) (informerFactory, error) {
	connections, err := rest.HTTPClientFor(dynamic.ConfigFor(cfg))
	if err != nil {
		return nil, err
	}
	bundles, err := codec.NewREST(cfg, connections, func() runtime.Object { return &v1.Bundle{} })
	watchBundles := func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
		options.Watch, options.LabelSelector = true, o.BundleSelector.String()
		return bundles.Get().AbsPath("/apis", v1.GroupVersion.String()).Namespace(o.Namespace).Resource("bundles").
			SpecificallyVersionedParams(&options, metav1.ParameterCodec, metav1.SchemeGroupVersion).Watch(ctx)
	}
	return func(source cache.ListerWatcher, obj runtime.Object, resync time.Duration, indexers cache.Indexers) cache.SharedIndexInformer {
		pages := paged.Lister(source, pageSize, func(item runtime.Object) {
			if b, isBundle := item.(*v1.Bundle); isBundle {
				*b = *compact.Shrink(b)
			}
		})
		if _, isBundle := obj.(*v1.Bundle); isBundle {
			pages.WatchFuncWithContext = watchBundles
		}
		return cache.NewSharedIndexInformer(pages, obj, resync, indexers)
	}, err
}

// reinstall returns a handler for the errors of informers that installs Sheaf's CRDs again when one has been deleted.
func reinstall(cfg *rest.Config, crds crdinstall.Options) cache.WatchErrorHandlerWithContext {
	return func(ctx context.Context, r *cache.Reflector, err error) {
		cache.DefaultWatchErrorHandler(ctx, r, err)
		if !apierrors.IsNotFound(err) {
			return
		}
		if err := crdinstall.Ensure(ctx, cfg, crds); err != nil && ctx.Err() == nil {
			klog.FromContext(ctx).Error(err, "A CRD of Sheaf is missing")
		}
	}
}
