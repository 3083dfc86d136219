package server

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"sheaf.dev/sheaf/internal/bundle/compact"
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

// newInformer lists with consistent reads, so that a new leader starts from all that the last one has seen.
var newInformer = paged.Informers(pageSize, func(item runtime.Object) {
	if b, isBundle := item.(*v1.Bundle); isBundle {
		*b = *compact.Shrink(b)
	}
})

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
