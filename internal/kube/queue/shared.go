package queue

import (
	"maps"
	"slices"
	"sync"

	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
)

// Shared returns a view of q in which a namespace gets a worker only while it uses fewer workers than are free.
// One namespace then takes at most half of the workers, and a second one half of the rest.
func Shared[T comparable](q priorityqueue.PriorityQueue[T], workers int, namespaceOf func(T) string) priorityqueue.PriorityQueue[T] {
	return &shared[T]{PriorityQueue: q, namespaceOf: namespaceOf, free: workers, shares: map[string]*share[T]{}}
}

type shared[T comparable] struct {
	priorityqueue.PriorityQueue[T]
	namespaceOf func(T) string

	mu     sync.Mutex
	free   int
	shares map[string]*share[T]
}

// share is one namespace's use of the workers. While one of its items is parked, another is being processed or is queued.
type share[T comparable] struct {
	workers int
	// parked has the priority of each item that waits for a worker. lines has those items in order of arrival, by priority, and may repeat an item.
	parked map[T]int
	lines  map[int][]T
}

func (q *shared[T]) Get() (T, bool) {
	item, _, shutdown := q.GetWithPriority()
	return item, shutdown
}

func (q *shared[T]) GetWithPriority() (item T, priority int, shutdown bool) {
	for {
		item, priority, shutdown = q.PriorityQueue.GetWithPriority()
		if shutdown || q.admit(item, priority) {
			return item, priority, shutdown
		}
		q.PriorityQueue.Done(item)
	}
}

// admit gives an item a worker, or parks it.
func (q *shared[T]) admit(item T, priority int) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	namespace := q.namespaceOf(item)
	if q.shares[namespace] == nil {
		q.shares[namespace] = &share[T]{parked: map[T]int{}, lines: map[int][]T{}}
	}
	s := q.shares[namespace]
	if s.workers < q.free {
		s.workers++
		q.free--
		delete(s.parked, item)
		return true
	}
	if earlier, parked := s.parked[item]; !parked || priority > earlier {
		s.parked[item], s.lines[priority] = priority, append(s.lines[priority], item)
	}
	return false
}

// Done puts as many parked items back as the namespace now has room for.
func (q *shared[T]) Done(item T) {
	q.PriorityQueue.Done(item)
	q.mu.Lock()
	defer q.mu.Unlock()
	namespace := q.namespaceOf(item)
	s := q.shares[namespace]
	s.workers--
	q.free++
	// Up to two items are requeued for each that is done, so that the namespace's share grows again when other namespaces become idle.
	for room := min(2, (q.free-s.workers+1)/2); room > 0 && len(s.parked) > 0; room-- {
		next, priority := s.unpark()
		q.AddWithOpts(priorityqueue.AddOpts{Priority: &priority}, next)
	}
	if s.workers == 0 && len(s.parked) == 0 {
		delete(q.shares, namespace)
	}
}

// unpark removes the first item of the highest priority. There must be one.
func (s *share[T]) unpark() (item T, priority int) {
	for {
		priority = slices.Max(slices.Collect(maps.Keys(s.lines)))
		item, s.lines[priority] = s.lines[priority][0], s.lines[priority][1:]
		if len(s.lines[priority]) == 0 {
			delete(s.lines, priority)
		}
		if at, parked := s.parked[item]; parked && at == priority {
			delete(s.parked, item)
			return item, priority
		}
	}
}
