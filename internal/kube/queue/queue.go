// Package queue connects a controller to informers that controller-runtime does not run.
package queue

import (
	"context"
	"time"

	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/source"
)

// syncTimeout allows for the first lists of a large cluster.
const syncTimeout = 10 * time.Minute

// New returns a queue whose backoff grows from first to last. It is created before its
// controller, because informers may add items before the workers start.
func New[T comparable](name string, first, last time.Duration) priorityqueue.PriorityQueue[T] {
	return priorityqueue.New(name, func(o *priorityqueue.Opts[T]) {
		o.RateLimiter = workqueue.NewTypedItemExponentialFailureRateLimiter[T](first, last)
	})
}

// Options returns the options of a controller that works on q.
func Options[T comparable](q priorityqueue.PriorityQueue[T], workers int) controller.TypedOptions[T] {
	return controller.TypedOptions[T]{
		MaxConcurrentReconciles: workers,
		CacheSyncTimeout:        syncTimeout,
		NewQueue:                func(string, workqueue.TypedRateLimiter[T]) workqueue.TypedRateLimitingInterface[T] { return q },
	}
}

// After returns a source that keeps a controller's workers from starting until synced is closed.
func After[T comparable](synced <-chan struct{}) source.TypedSource[T] {
	return source.TypedFunc[T](func(ctx context.Context, _ workqueue.TypedRateLimitingInterface[T]) error {
		select {
		case <-synced:
		case <-ctx.Done():
		}
		return nil
	})
}
