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

	"sheaf.dev/sheaf/internal/bundle/inventory"
	"sheaf.dev/sheaf/internal/bundle/plan"
	"sheaf.dev/sheaf/internal/status/verdict"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// checkCircle reports it if the resource waits for a Bundle that, through any
// number of others in this shard that it may read, waits for this one.
func (p *pass) checkCircle(ctx context.Context, t target, o plan.Outcome) plan.Outcome {
	var first v1.Bundle
	if t.key.Kind != v1.BundleKind.GroupKind() || !o.Current || o.Record.State == v1.StateReady ||
		runtime.DefaultUnstructuredConverter.FromUnstructured(o.Live.Object, &first) != nil {
		return o
	}
	self, seen := client.ObjectKeyFromObject(p.bundle), sets.New[types.NamespacedName]()
	var follow func(b *v1.Bundle, trail []string) []string
	follow = func(b *v1.Bundle, trail []string) []string {
		trail = append(slices.Clip(trail), b.Name)
		for _, r := range b.Status.Resources {
			name := types.NamespacedName{Namespace: cmp.Or(r.Namespace, b.Namespace), Name: r.ObjectName}
			if inventory.KindOf(r).GroupKind() != t.key.Kind || verdict.Of(r).Severity() == 0 || seen.Has(name) {
				continue
			}
			if seen.Insert(name); name == self {
				return append(trail, self.Name)
			}
			if next := new(v1.Bundle); p.maySee(ctx, t, name) && p.bundles.Get(ctx, name, next) == nil {
				if circle := follow(next, trail); circle != nil {
					return circle
				}
			}
		}
		return nil
	}
	if circle := follow(&first, []string{self.Name}); circle != nil {
		return o.With(verdict.Error(v1.ReasonInvalid, "Bundles wait for each other in a circle: %s; remove one of these references", strings.Join(circle, " -> ")))
	}
	return o
}
