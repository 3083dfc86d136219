// Package paged reads lists in pages, so that no whole list is in memory as the server sent it.
package paged

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/pager"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Informers returns a constructor for the NewInformer option of a controller-runtime cache. Its informers list as Lister does.
func Informers(pageSize int64, trim func(runtime.Object)) func(cache.ListerWatcher, runtime.Object, time.Duration, cache.Indexers) cache.SharedIndexInformer {
	return func(source cache.ListerWatcher, obj runtime.Object, resync time.Duration, indexers cache.Indexers) cache.SharedIndexInformer {
		return cache.NewSharedIndexInformer(Lister(source, pageSize, trim), obj, resync, indexers)
	}
}

// Lister returns a source that lists in pages, and lets trim change each object before it asks for the next page.
// An informer's own transform runs only when the whole list has arrived. Each list is a consistent read, and fails if a page has expired.
func Lister(source cache.ListerWatcher, pageSize int64, trim func(runtime.Object)) *cache.ListWatch {
	whole := cache.ToListerWatcherWithContext(source)
	pages := &pager.ListPager{PageSize: pageSize, PageFn: func(ctx context.Context, o metav1.ListOptions) (runtime.Object, error) {
		page, err := whole.ListWithContext(ctx, o)
		if err != nil {
			return nil, err
		}
		return page, meta.EachListItem(page, func(obj runtime.Object) error {
			trim(obj)
			return nil
		})
	}}
	return &cache.ListWatch{
		WatchFuncWithContext: whole.WatchWithContext,
		// The reflector's options would ask the server's cache, which ignores the size of a page.
		ListWithContextFunc: func(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
			list, _, err := pages.List(ctx, metav1.ListOptions{})
			return list, err
		},
	}
}

// Each visits the items of a list, which have the type T. Each page is read into a new copy of empty.
func Each[T client.Object](ctx context.Context, r client.Reader, empty client.ObjectList, pageSize int64, visit func(T), options ...client.ListOption) error {
	pages := &pager.ListPager{PageSize: pageSize, PageFn: func(ctx context.Context, o metav1.ListOptions) (runtime.Object, error) {
		page := empty.DeepCopyObject().(client.ObjectList)
		return page, r.List(ctx, page, append(options, client.Limit(o.Limit), client.Continue(o.Continue))...)
	}}
	return pages.EachListItem(ctx, metav1.ListOptions{}, func(item runtime.Object) error {
		visit(item.(T))
		return nil
	})
}
