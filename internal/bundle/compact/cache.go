package compact

import (
	"context"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	"sheaf.dev/sheaf/pkg/store"
)

// CreationLag is how long Get returns a created Bundle that the informer lacks. The informer may never show one that was deleted at once.
const CreationLag = 5 * time.Second

// Cache reads Bundles as store.Store reads other objects: it returns the response to a write until the informer has caught up with it.
type Cache struct {
	Informer client.Reader
	assumed  sync.Map // types.NamespacedName to write
}

type write struct {
	bundle *v1.Bundle
	// sameSpec says that bundle lacks its spec, which is that of the cached Bundle.
	sameSpec bool
	// created is zero for an update.
	created time.Time
}

// Get returns a decompressed copy of a Bundle, and whether it comes from a write that the informer has not delivered yet.
func (c *Cache) Get(ctx context.Context, name types.NamespacedName) (b *v1.Bundle, assumed bool, err error) {
	if b, assumed, err = c.peek(ctx, name); err != nil {
		return nil, false, err
	}
	b = b.DeepCopy()
	return b, assumed, Expand(b)
}

// peek is Get without the copy. It forgets a write once the informer has caught up with it.
func (c *Cache) peek(ctx context.Context, name types.NamespacedName) (b *v1.Bundle, assumed bool, err error) {
	b = &v1.Bundle{}
	err = c.Informer.Get(ctx, name, b, client.UnsafeDisableDeepCopy)
	stored, _ := c.assumed.Load(name)
	w, wrote := stored.(write)
	switch {
	case !wrote:
	case err == nil && store.IsNewer(w.bundle.ResourceVersion, b.ResourceVersion), apierrors.IsNotFound(err) && time.Since(w.created) < CreationLag:
		cached := b.Spec
		if *b = *w.bundle; w.sameSpec {
			b.Spec = cached
		}
		return b, true, nil
	default:
		c.assumed.CompareAndDelete(name, w)
	}
	return b, false, err
}

// Assume keeps the response to a write of a Bundle. before is what that write has replaced, and is nil for a creation.
func (c *Cache) Assume(before, after *v1.Bundle) {
	name := client.ObjectKeyFromObject(after)
	stored, _ := c.assumed.Load(name)
	last, wrote := stored.(write)
	w := write{bundle: after, created: last.created, sameSpec: before != nil && before.Generation == after.Generation && (!wrote || last.sameSpec)}
	if before == nil {
		w.created = time.Now()
	}
	if w.sameSpec {
		w.bundle = &v1.Bundle{TypeMeta: after.TypeMeta, ObjectMeta: after.ObjectMeta, Status: after.Status}
	}
	w.bundle = Shrink(w.bundle)
	c.assumed.Store(name, w)
}

// Sweep forgets the write of a Bundle if the informer has caught up with it. Call it for a Bundle that may not be read again.
func (c *Cache) Sweep(ctx context.Context, name types.NamespacedName) {
	if _, wrote := c.assumed.Load(name); wrote {
		_, _, _ = c.peek(ctx, name)
	}
}
