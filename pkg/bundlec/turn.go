package bundlec

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	"sheaf.dev/sheaf/internal/bundle/compact"
	"sheaf.dev/sheaf/internal/bundle/plan"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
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
	// current ends when the Bundle's spec changes, or the Bundle is deleted.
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
	yieldLarge := func() {}
	var b v1.Bundle
	if c.bundles.Get(ctx, name, &b, client.UnsafeDisableDeepCopy) == nil && isLarge(&b) {
		c.largeSlots <- struct{}{}
		yieldLarge = sync.OnceFunc(func() { <-c.largeSlots })
	}
	c.slots <- struct{}{}
	current, cancel := context.WithCancel(ctx)
	t := &turn{current: current, cancel: cancel, yieldSlot: sync.OnceFunc(func() { <-c.slots })}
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

// cancelOutdated is a predicate that admits every event. It ends the evaluations of a pass whose Bundle has changed or gone.
func (c *controller) cancelOutdated() predicate.Predicate {
	cancel := func(b client.Object, gone bool) {
		if running, ok := c.running.Load(client.ObjectKeyFromObject(b)); ok {
			t := running.(*turn)
			if read := t.reading.Load(); read != nil && read.UID == b.GetUID() && (gone || read.Generation < b.GetGeneration()) {
				t.cancel()
			}
		}
	}
	return predicate.Funcs{
		UpdateFunc: func(e event.UpdateEvent) bool {
			cancel(e.ObjectNew, false)
			return true
		},
		DeleteFunc: func(e event.DeleteEvent) bool {
			cancel(e.Object, true)
			return true
		},
	}
}
