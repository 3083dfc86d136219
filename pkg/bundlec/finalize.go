package bundlec

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"sheaf.dev/sheaf/internal/bundle/inventory"
	"sheaf.dev/sheaf/internal/bundle/plan"
	"sheaf.dev/sheaf/internal/status/verdict"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// abandoned is an object of a deleted Bundle that Sheaf may not touch.
type abandoned struct {
	target
	why verdict.Verdict
}

// finalize deletes a deleted Bundle's objects, then lets it go. Of the spec it
// reads only a late Retain, so no fault there can hold it up.
func (p *pass) finalize(ctx context.Context) error {
	if !controllerutil.ContainsFinalizer(p.bundle, v1.Finalizer) {
		return nil
	}
	if controllerutil.ContainsFinalizer(p.bundle, metav1.FinalizerOrphanDependents) {
		return p.setFinalizer(ctx, controllerutil.RemoveFinalizer)
	}

	p.resolveKinds(p.status)
	p.subscribe()
	switch orphaned, v := p.orphanedAbroad(ctx); {
	case orphaned:
		return p.setFinalizer(ctx, controllerutil.RemoveFinalizer)
	case !v.IsZero():
		p.causes = append(p.causes, v)
		return p.report(ctx)
	}

	declared, records := len(p.status.Resources), slices.Concat(p.status.Resources, p.status.Pruning)
	plan.Compile(p.bundle).Retain(records, p.identity)
	p.tearDown(ctx, records, func(v1.ResourceStatus) bool { return true })
	p.status.Resources, p.status.Pruning = remaining(records[:declared]), remaining(records[declared:])
	p.removeIdleBudgets(ctx)
	p.announceAbandoned(ctx)
	if len(inventory.Records(p.status)) > 0 {
		return p.report(ctx)
	}
	return p.setFinalizer(ctx, controllerutil.RemoveFinalizer)
}

// announceAbandoned names what cleanup leaves, first what nothing will delete.
// It logs as well, since a namespace that is being deleted takes no events.
func (p *pass) announceAbandoned(ctx context.Context) {
	if len(p.abandoned) == 0 {
		return
	}
	var stay, collected []string
	for _, a := range p.abandoned {
		if name := fmt.Sprint(a.kind.Kind, " ", klog.KRef(a.key.Namespace, a.key.Name)); p.abroad(a.target) {
			stay = append(stay, name)
		} else {
			collected = append(collected, name)
		}
	}
	why := p.abandoned[0].why
	why.Message = "cleanup cannot reach every object: " + why.Message
	for _, group := range []struct {
		fate  string
		names []string
	}{{"These have no owner reference, and stay until you delete them", stay}, {"These are left to the garbage collector", collected}} {
		if slices.Sort(group.names); len(group.names) > 0 {
			why.Message += ". " + group.fate + ": " + strings.Join(group.names, ", ")
		}
	}
	log.FromContext(ctx).Info("Left objects behind", "message", why.Message)
	p.recorder.Event(p.bundle, corev1.EventTypeWarning, string(why.Reason), why.Message)
}

// setFinalizer writes the Bundle's finalizers if change alters them.
func (p *pass) setFinalizer(ctx context.Context, change func(client.Object, string) bool) error {
	// Asking for the metadata alone spares both sides the rest.
	before := &metav1.PartialObjectMetadata{ObjectMeta: p.bundle.ObjectMeta}
	before.SetGroupVersionKind(v1.BundleKind)
	after := before.DeepCopy()
	if !change(after, v1.Finalizer) {
		return nil
	}
	if err := p.bundles.Patch(ctx, after, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})); err != nil {
		return fmt.Errorf("writing the finalizers: %w", err)
	}
	log.FromContext(ctx).V(1).Info("Wrote the finalizers", "finalizers", after.Finalizers)
	p.wrote(&v1.Bundle{ObjectMeta: after.ObjectMeta, Spec: p.bundle.Spec, Status: p.bundle.Status})
	return nil
}
