package server

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	toolscache "k8s.io/client-go/tools/cache"

	"sheaf.dev/sheaf/internal/bundle/compact"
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
		whole := toolscache.ToListerWatcherWithContext(lw)
		lw = &toolscache.ListWatch{
			WatchFuncWithContext: whole.WatchWithContext,
			ListWithContextFunc: func(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
				return listBundles(ctx, whole)
			},
		}
	}
	return toolscache.NewSharedIndexInformer(lw, obj, resync, indexers)
}

func listBundles(ctx context.Context, lister toolscache.ListerWithContext) (*v1.BundleList, error) {
	all := &v1.BundleList{}
	for {
		answer, err := lister.ListWithContext(ctx, metav1.ListOptions{Limit: bundlePageSize, Continue: all.Continue})
		if err != nil {
			return nil, err
		}
		page := answer.(*v1.BundleList)
		for i := range page.Items {
			all.Items = append(all.Items, *compact.Shrink(&page.Items[i]))
		}
		all.ListMeta = page.ListMeta
		if all.Continue == "" {
			return all, nil
		}
	}
}
