package bundlec

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"sheaf.dev/sheaf/internal/bundle/drift"
	"sheaf.dev/sheaf/internal/bundle/execute"
	"sheaf.dev/sheaf/internal/bundle/history"
	"sheaf.dev/sheaf/internal/bundle/inventory"
	"sheaf.dev/sheaf/internal/bundle/plan"
	"sheaf.dev/sheaf/internal/disruption/pdb"
	"sheaf.dev/sheaf/internal/kube"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	"sheaf.dev/sheaf/pkg/store"
)

// liveCluster is the execute.Cluster of one pass. It reads from the store, and writes to the server.
type liveCluster struct {
	execute.Server
	*subscription
	requests    *execute.Requests
	recordAhead func(context.Context) error
	pods        *podLooks
	// created and pruned are those of the pass.
	created, pruned *sync.Map
}

func newLiveCluster(p *pass) liveCluster {
	// A Bundle that has a service account never falls back to the controller's rights.
	clientFor := func(t execute.Target) dynamic.Interface {
		if t.Marker {
			return p.objects
		}
		return p.objectsAs(p.watched.accountFor(t.Key))
	}
	return liveCluster{execute.Server{Client: clientFor}, p.watched, p.executor.Requests, p.recordAhead, &p.pods, &p.created, &p.pruned}
}

func (l liveCluster) RecordAhead(ctx context.Context) error { return l.recordAhead(ctx) }

func (l liveCluster) Review(ctx context.Context, t execute.Target, o plan.Outcome) plan.Outcome {
	return l.namePod(ctx, t, l.findCycle(ctx, t, o))
}

func (l liveCluster) Direct() execute.Server { return l.Server }

// FromExtensionServer keeps each answer for a while, since every pass over a Bundle that waits for a CRD asks.
func (l liveCluster) FromExtensionServer(gvk schema.GroupVersionKind) bool {
	answer, known := l.extensionKinds.Get(gvk)
	if !known {
		answer = execute.FromExtensionServer(l.discovery, gvk)
		l.extensionKinds.Add(gvk, answer, time.Minute)
	}
	return answer == true
}

func (l liveCluster) Get(ctx context.Context, t execute.Target) (*unstructured.Unstructured, error) {
	live, err := l.Server.Get(ctx, t)
	if err == nil {
		l.saw(t, live)
	}
	return live, err
}

func (l liveCluster) Apply(ctx context.Context, t execute.Target, live *unstructured.Unstructured, w *plan.Write) (*unstructured.Unstructured, error) {
	if live != nil && !inventory.HasOwnerReference(l.bundle, live) && inventory.HasOwnerReference(l.bundle, w.Object) {
		if err := l.confirmBundle(ctx); err != nil {
			return nil, err
		}
	}
	answer, err := l.Server.Apply(ctx, t, live, w)
	countApply(w.Action, err)
	if err != nil {
		return nil, err
	}
	log.FromContext(ctx).Info("Applied", "action", w.Action, "kind", t.Kind.Kind, "object", t.Key.Name)
	if live == nil {
		l.created.Store(answer.GetUID(), nil)
		l.echoes.expect(client.ObjectKeyFromObject(l.bundle), versionOf(answer))
	}
	l.assume(t, answer)
	return answer, nil
}

func (l liveCluster) PatchMetadata(ctx context.Context, t execute.Target, live *unstructured.Unstructured, patch kube.MetadataPatch) (*unstructured.Unstructured, error) {
	answer, err := l.Server.PatchMetadata(ctx, t, live, patch)
	if err == nil {
		l.assume(t, answer)
	}
	return answer, err
}

// assume serves a write's response from the store until the watch catches up.
func (l liveCluster) assume(t execute.Target, answer *unstructured.Unstructured) {
	answer = &unstructured.Unstructured{Object: answer.Object} // The executor still needs all field managers.
	drift.Trim(answer)
	l.saw(t, answer)
	l.store.Assume(named(t), answer)
	l.store.Assume(l.whole(t), answer)
	l.store.Assume(inNamespace(t), answer)
	if inventory.BundleUID(answer) != "" {
		l.store.Assume(l.labelled(t), answer)
	}
	if t.Key.Kind == pdb.Kind {
		l.pdbChanged(store.Key(t.Key))
	}
}

func (l liveCluster) Delete(ctx context.Context, t execute.Target, live *unstructured.Unstructured, why execute.Purpose) error {
	if l.bundle.DeletionTimestamp == nil {
		if err := l.confirmBundle(ctx); err != nil {
			return err
		}
	}
	err := l.Server.Delete(ctx, t, live, why)
	// The last account that worked may have lost this permission, and the spec may name a better one.
	if own := l.identities[len(l.identities)-1]; apierrors.IsForbidden(err) && own != l.accountFor(t.Key) && l.authorizeAs(ctx, own, t) == nil {
		l.allow(t.Key, own)
		err = l.Server.Delete(ctx, t, live, why)
	}
	if err != nil {
		return err
	}
	log.FromContext(ctx).Info("Deleted", "kind", t.Kind.Kind, "object", t.Key.Name)
	if why == execute.ForRemoval && l.bundle.DeletionTimestamp == nil {
		prunes.Inc()
		l.pruned.Store(t.Key, nil)
	}
	return nil
}

// confirmBundle asks the server whether the Bundle still is as the pass sees it.
// The cache may show an orphaned object before it shows the Bundle's deletion, or
// miss that a pruned resource has been put back.
func (l liveCluster) confirmBundle(ctx context.Context) error {
	var stored v1.Bundle
	var b client.Object = &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: v1.GroupVersion.String(), Kind: v1.BundleKind.Kind}}
	// Only the status shows an automatic rollback.
	if l.bundle.Spec.History != nil || l.release.rolledBackTo != 0 {
		b = &stored
	}
	if err := l.server.Get(ctx, client.ObjectKeyFromObject(l.bundle), b); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("reading the Bundle: %w", err)
	}
	if !asksTheSame(l.bundle, b) || b.GetDeletionTimestamp() != nil || history.Refresh(l.bundle, stored.Status).RolledBackTo != l.release.rolledBackTo {
		return errors.New("the Bundle has just changed")
	}
	return nil
}
