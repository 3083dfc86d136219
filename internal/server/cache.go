package server

import (
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	toolscache "k8s.io/client-go/tools/cache"

	"sheaf.dev/sheaf/internal/bundle/compact"
	"sheaf.dev/sheaf/internal/kube/paged"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// bundlePageSize bounds how many whole Bundles a list holds in memory at once.
const bundlePageSize = 25

func trimBundle(obj any) (any, error) {
	if b, ok := obj.(*v1.Bundle); ok {
		return compact.Shrink(b), nil
	}
	return obj, nil
}

// newInformer makes the informer of Bundles shrink each page of a list before it asks for the next.
func newInformer(lw toolscache.ListerWatcher, obj runtime.Object, resync time.Duration, indexers toolscache.Indexers) toolscache.SharedIndexInformer {
	if _, isBundle := obj.(*v1.Bundle); isBundle {
		lw = paged.Lister(lw, bundlePageSize, func(item runtime.Object) {
			b := item.(*v1.Bundle)
			*b = *compact.Shrink(b)
		})
	}
	return toolscache.NewSharedIndexInformer(lw, obj, resync, indexers)
}
