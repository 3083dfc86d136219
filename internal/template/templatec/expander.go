package templatec

import (
	"context"
	"errors"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"sheaf.dev/sheaf/internal/bundle/limit"
	"sheaf.dev/sheaf/internal/template/rollout"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

var errDeleted = errors.New("the instance is deleted")

// expansions are those that are running, by instance.
type expansions struct {
	mu      sync.Mutex
	running map[instanceKey]sets.Set[*context.CancelFunc]
}

// expander returns the function with which both controllers expand the instances of a kind. Slow expansions wait in the lane under the name
// turn. An expansion that exceeds a limit is not repeated for the same inputs, and that of a deleted instance is cancelled.
func (s *shared) expander(ctx context.Context, kind schema.GroupKind, turn string) rollout.Expander {
	return func(r *rollout.Revision, in rollout.Instance) (v1.BundleSpec, error) {
		inputs := r.Digest + in.Version
		if err, known := s.overLimit.Get(inputs); known {
			return v1.BundleSpec{}, err.(error)
		}
		key := instanceKey{kind, in.Key()}
		ctx, end := s.expansions.begin(ctx, key)
		defer end()
		// Only a slow expansion checks whether its instance is deleted, so most need no lookup.
		spec, err := r.Expand(in.Instance, limit.NewMeter(ctx, limit.Lane{Shares: s.options.Shares, Namespace: turn}, nil, func() {
			if s.isGone(key) {
				end()
			}
		}))
		switch {
		case ctx.Err() != nil:
			return spec, errDeleted // Or the controller is stopping, which callers check.
		case errors.Is(err, limit.ErrExceeded):
			s.overLimit.Add(inputs, err)
		}
		return spec, err
	}
}

func (s *shared) isGone(key instanceKey) bool {
	kind, _ := s.watches.Resolve(key.kind.WithVersion("")) // A kind that is not served has no source.
	obj, err := s.store.Get(s.watches.Standing(kind), key.Namespace, key.Name)
	return err == nil && (obj == nil || obj.GetDeletionTimestamp() != nil)
}

func (e *expansions) begin(ctx context.Context, key instanceKey) (_ context.Context, end func()) {
	ctx, cancel := context.WithCancel(ctx)
	e.mu.Lock()
	defer e.mu.Unlock()
	e.running[key] = e.running[key].Clone().Insert(&cancel)
	return ctx, func() {
		cancel()
		e.mu.Lock()
		defer e.mu.Unlock()
		if e.running[key].Delete(&cancel).Len() == 0 {
			delete(e.running, key)
		}
	}
}

func (e *expansions) cancel(key instanceKey) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for cancel := range e.running[key] {
		(*cancel)()
	}
}
