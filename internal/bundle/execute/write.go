package execute

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"sheaf.dev/sheaf/internal/bundle/drift"
	"sheaf.dev/sheaf/internal/bundle/inventory"
	"sheaf.dev/sheaf/internal/bundle/plan"
	"sheaf.dev/sheaf/internal/kube"
	"sheaf.dev/sheaf/internal/kube/apierror"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// attempts is how often one pass tries an object that keeps changing.
const attempts = 5

// retryOnConflict calls step with the object as it was last seen, which may be nil. It reads
// the object and calls step again after a conflict, and after a success that asks for it.
func (x *Executor) retryOnConflict(ctx context.Context, t Target, live *unstructured.Unstructured, step func(*unstructured.Unstructured) (again bool, err error)) error {
	for range attempts {
		again, err := step(live)
		if !errors.Is(err, errStale) && (err != nil || !again) {
			return err
		}
		current, failed := x.get(ctx, t)
		if failed != nil {
			return failed
		}
		if err := x.Requests.unlessChanged(t, err, live, current); err != nil {
			return err
		}
		live = current
	}
	x.Requests.WakeAt(x.Requests.Now().Add(time.Second))
	return errStale
}

func (x *Executor) get(ctx context.Context, t Target) (live *unstructured.Unstructured, err error) {
	err = x.Requests.Do(ctx, t, "get", func(ctx context.Context) (err error) {
		live, err = x.Cluster.Get(ctx, t)
		return err
	})
	return live, err
}

// apply returns the server's answer to a write, or nil if it has deleted the object in order to replace it.
func (x *Executor) apply(ctx context.Context, t Target, live *unstructured.Unstructured, w *plan.Write) (answer *unstructured.Unstructured, err error) {
	if err := x.Requests.pauseRepair(t.Key, live, w); err != nil {
		return nil, err
	}
	err = x.Requests.Do(ctx, t, fmt.Sprint("apply ", w.Annotations.Digest, contentVersion(live), w.Running, len(w.Removes)), func(ctx context.Context) (err error) {
		answer, err = x.send(ctx, t, live, w)
		return err
	})
	if err != nil || answer == nil {
		return nil, err
	}
	x.Requests.noteWrite(t.Key, w)
	return answer, nil
}

// contentVersion changes when someone edits the object, so that a write which has failed is tried again at once.
func contentVersion(live *unstructured.Unstructured) string {
	switch {
	case live == nil:
		return ""
	case live.GetGeneration() == 0:
		return live.GetResourceVersion()
	}
	return fmt.Sprint(live.GetUID(), live.GetGeneration(), live.GetLabels(), live.GetAnnotations())
}

func (x *Executor) send(ctx context.Context, t Target, live *unstructured.Unstructured, w *plan.Write) (*unstructured.Unstructured, error) {
	if w.Adopts {
		if err := x.checkOtherBundle(ctx, t, live); err != nil {
			return nil, err
		}
	}
	write := x.update
	if live == nil || w.Patch != nil {
		write = x.Cluster.Apply
	}
	answer, err := write(ctx, t, live, w)
	if err == nil && answer != nil && inventory.IsLeft(answer) {
		answer, err = x.Cluster.PatchMetadata(ctx, t, answer, *inventory.Reclaim(x.Plan.Bundle))
	}
	if answer == nil || err != nil || live == nil {
		return answer, err
	}
	return x.unshare(ctx, t, live, answer, w)
}

// unshare makes Sheaf the only manager of the fields that a write has begun to declare. It retries at once after
// a conflict with the object's controller, because the next plan could not tell which fields are new.
func (x *Executor) unshare(ctx context.Context, t Target, before, after *unstructured.Unstructured, w *plan.Write) (*unstructured.Unstructured, error) {
	for range attempts {
		patch := w.Unshare(before, after)
		if patch == nil {
			return after, nil
		}
		patched, err := x.Cluster.PatchMetadata(ctx, t, after, *patch)
		if !apierror.Stale(err) {
			return patched, err
		}
		current, failed := x.Cluster.Get(ctx, t)
		if failed != nil || current == nil || drift.Fields(current) != drift.Fields(after) {
			return nil, cmp.Or(failed, err)
		}
		after = current
	}
	return nil, errStale
}

// checkOtherBundle refuses an object that another Bundle still owns without an owner
// reference. It asks the server, because that Bundle may be in another shard.
func (x *Executor) checkOtherBundle(ctx context.Context, t Target, live *unstructured.Unstructured) error {
	name := kube.NamedBundle(live)
	if name.Name == "" || inventory.BundleUID(live) == string(x.Plan.Bundle.UID) {
		return nil
	}
	var other v1.Bundle
	if err := x.Reader.Get(ctx, name, &other); err != nil {
		return client.IgnoreNotFound(err)
	}
	id := inventory.Identity{Namespace: other.Namespace, ClusterScoped: x.Kinds.ClusterScoped}
	if inventory.HasObject(other.Status, func(r v1.ResourceStatus) bool {
		return !r.External && id.Key(r) == t.Key && inventory.Owns(&other, r, live)
	}) {
		return Refusal{plan.NotOwned(live, "belongs to Bundle "+name.String(), "drop it from that Bundle")}
	}
	return nil
}

func (x *Executor) delete(ctx context.Context, t Target, live *unstructured.Unstructured, why Purpose) error {
	return x.Requests.Do(ctx, t, string(why), func(ctx context.Context) error { return x.Cluster.Delete(ctx, t, live, why) })
}

// patch changes an object's metadata. It needs no rendered object.
func (x *Executor) patch(ctx context.Context, t Target, live *unstructured.Unstructured, patch *kube.MetadataPatch) error {
	return x.Requests.Do(ctx, t, "patch", func(ctx context.Context) error {
		_, err := x.Cluster.PatchMetadata(ctx, t, live, *patch)
		return err
	})
}
