package bundlec

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"sheaf.dev/sheaf/internal/bundle/execute"
	"sheaf.dev/sheaf/internal/bundle/inventory"
	"sheaf.dev/sheaf/internal/bundle/plan"
	"sheaf.dev/sheaf/internal/status/verdict"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// findCycle reports a resource that waits for a Bundle which waits for this one, directly
// or through other Bundles. It follows those of this shard that this Bundle may read.
func (l liveCluster) findCycle(ctx context.Context, t execute.Target, o plan.Outcome) plan.Outcome {
	if t.Key.Kind != v1.BundleKind.GroupKind() || !o.Current || o.Record.State == v1.StateReady {
		return o
	}
	var first v1.Bundle
	if runtime.DefaultUnstructuredConverter.FromUnstructured(o.Live.Object, &first) != nil {
		return o
	}
	self, seen := client.ObjectKeyFromObject(l.bundle), sets.New[types.NamespacedName]()
	var follow func(b *v1.Bundle, trail []string) []string
	follow = func(b *v1.Bundle, trail []string) []string {
		trail = append(slices.Clip(trail), b.Name)
		for _, r := range b.Status.Resources {
			name := types.NamespacedName{Namespace: cmp.Or(r.Namespace, b.Namespace), Name: r.ObjectName}
			if inventory.KindOf(r).GroupKind() != t.Key.Kind || verdict.Of(r).Severity() == 0 || seen.Has(name) {
				continue
			} else if name == self {
				return append(trail, self.Name)
			}
			seen.Insert(name)
			if next := l.readBundle(ctx, t, name); next != nil {
				if cycle := follow(next, trail); cycle != nil {
					return cycle
				}
			}
		}
		return nil
	}
	if cycle := follow(&first, []string{self.Name}); cycle != nil {
		return o.With(verdict.Error(v1.ReasonInvalid, "Bundles wait for each other in a cycle: %s; remove one of these references", strings.Join(cycle, " -> ")))
	}
	return o
}

// readBundle returns another Bundle, or nil unless this one is known to be allowed to read it.
func (l liveCluster) readBundle(ctx context.Context, t execute.Target, name types.NamespacedName) *v1.Bundle {
	ctx, cancel := context.WithTimeout(ctx, execute.RequestTimeout)
	defer cancel()
	t.Key.Namespace, t.Key.Name = name.Namespace, name.Name
	a := l.identities[0]
	allowed := a.Account == nil && name.Namespace == l.bundle.Namespace || a.Account != nil && a.checkRead(ctx, t) == nil
	var b v1.Bundle
	if !allowed || l.bundles.Get(ctx, name, &b) != nil {
		return nil
	}
	return &b
}
