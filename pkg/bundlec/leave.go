package bundlec

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"sheaf.dev/sheaf/internal/bundle/inventory"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// leave forgets a Bundle that is gone, or has moved to another shard.
func (c *controller) leave(ctx context.Context, name types.NamespacedName) error {
	c.index.Set(name, nil)
	c.watches.Want(name, nil)
	if m, known := c.memories.Load(name); known {
		m.(*memory).count("", false)
		m.(*memory).subscribed = release{}
		if err := c.handOver(ctx, name, m.(*memory)); err != nil {
			return fmt.Errorf("handing the Bundle's new objects to its next shard: %w", err)
		}
	}
	c.memories.Delete(name)
	return nil
}

// handOver puts the objects that the last passes have created into the stored inventory.
// The next shard may have found one absent while its creation was on its way, and have forgotten it.
func (c *controller) handOver(ctx context.Context, name types.NamespacedName, m *memory) error {
	if m.draft == nil {
		return nil
	}
	created := inventory.CreatedBetween(m.draft.replaces, m.draft.BundleStatus)
	if len(slices.Collect(inventory.Objects(created))) == 0 {
		return nil
	}
	return client.IgnoreNotFound(retry.RetryOnConflict(retry.DefaultRetry, func() error {
		var b v1.Bundle
		if err := c.server.Get(ctx, name, &b); err != nil || b.UID != m.uid {
			return err
		}
		inventory.NewIdentity(b.Namespace).AddCreated(&b.Status, created)
		_, err := c.putStatus(ctx, &b)
		return err
	}))
}
