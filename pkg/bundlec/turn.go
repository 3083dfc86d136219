package bundlec

import (
	"context"
	"runtime"
	"slices"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"sheaf.dev/sheaf/internal/bundle/compact"
	"sheaf.dev/sheaf/internal/bundle/execute"
	"sheaf.dev/sheaf/internal/bundle/plan"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	"sheaf.dev/sheaf/pkg/store"
)

const (
	// passesPerSlot bounds how many passes may wait at once, for slow requests or for their turn.
	passesPerSlot = 16
	// So many bytes of different expressions also make a Bundle large.
	largeExpressions = 8 << 10
)

// largePasses is how many large Bundles are reconciled at once. Each takes a core, and some tens of times its size in memory.
func largePasses() int { return min(max(runtime.GOMAXPROCS(0)/2, 1), 2) }

// turn is one pass's share of the controller.
type turn struct {
	// current ends when the Bundle asks for something else, or leaves the shard. The pass then writes no object.
	current context.Context
	cancel  context.CancelFunc
	// reading is the Bundle of the pass. The cache can show a change before its event arrives.
	reading atomic.Pointer[v1.Bundle]
	// yieldSlot lets another pass work while this one waits. yieldAll also lets another large one do so.
	yieldSlot, yieldAll func()
	end                 func()
}

// awaitTurn returns when a Bundle may be reconciled. Large Bundles wait for each other, not for the rest.
func (c *controller) awaitTurn(ctx context.Context, name types.NamespacedName) *turn {
	// A wait fails only when the controller stops, and then so does the pass.
	yieldLarge := func() {}
	var b v1.Bundle
	if c.bundles.Get(ctx, name, &b, client.UnsafeDisableDeepCopy) == nil && isLarge(&b) {
		yieldLarge, _ = c.largeSlots.Enter(ctx, name.Namespace)
	}
	yieldSlot, _ := c.options.Shares.Work(ctx, name.Namespace)
	current, cancel := context.WithCancel(ctx)
	t := &turn{current: current, cancel: cancel, yieldSlot: yieldSlot}
	t.yieldAll = func() { t.yieldSlot(); yieldLarge() }
	c.running.Store(name, t)
	t.end = func() {
		c.running.Delete(name)
		cancel()
		t.yieldAll()
	}
	return t
}

func isLarge(b *v1.Bundle) bool {
	_, expressions := plan.Expressions(b)
	return expressions > largeExpressions || compact.Large(b)
}

// turnKey is the key of a pass's *turn in its context.
type turnKey struct{}

// permitWrite fails for a request of a pass that is no longer current.
func permitWrite(ctx context.Context) error {
	if t, inPass := ctx.Value(turnKey{}).(*turn); inPass && t.current.Err() != nil {
		return execute.ErrOutdated
	}
	return nil
}

// asksTheSame reports whether two states of a Bundle have the same spec, and the same annotations that direct Sheaf.
func asksTheSame(a, b client.Object) bool {
	changed := func(key string) bool { return a.GetAnnotations()[key] != b.GetAnnotations()[key] }
	return a.GetUID() == b.GetUID() && a.GetGeneration() == b.GetGeneration() &&
		!slices.ContainsFunc([]string{v1.AnnotationRollback, v1.AnnotationRetry, v1.AnnotationIsRollback, v1.AnnotationDeletionPolicy}, changed)
}

// see ends the turn if a state of its Bundle is later than the one that the pass reads, and asks for something else.
func (t *turn) see(b client.Object) {
	if read := t.reading.Load(); read != nil && !asksTheSame(read, b) && store.IsNewer(b.GetResourceVersion(), read.ResourceVersion) {
		t.cancel()
	}
}

// read notes the Bundle of the pass. It looks at the cache again, since until now an event could not end the turn.
func (t *turn) read(cache client.Reader, b *v1.Bundle) {
	t.reading.Store(b)
	var cached v1.Bundle
	if cache.Get(t.current, client.ObjectKeyFromObject(b), &cached, client.UnsafeDisableDeepCopy) != nil {
		t.cancel()
	}
	t.see(&cached)
}
