package bundlec

import (
	"context"
	"fmt"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"sheaf.dev/sheaf/internal/bundle/drift"
	"sheaf.dev/sheaf/internal/bundle/inventory"
	"sheaf.dev/sheaf/internal/bundle/plan"
	"sheaf.dev/sheaf/internal/kube/apierror"
	"sheaf.dev/sheaf/internal/status/verdict"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// apply sends a write. It returns the server's answer, or a verdict, or errStale.
func (p *pass) apply(ctx context.Context, t target, live *unstructured.Unstructured, w *plan.Write) (answer *unstructured.Unstructured, v verdict.Verdict, err error) {
	if v = p.pause(t, live, w); !v.IsZero() {
		return nil, v, nil
	}
	what := fmt.Sprint("apply ", w.Annotations.Digest, live == nil, w.Running)
	v, err = p.request(ctx, t, what, func(ctx context.Context, objects dynamic.ResourceInterface) (err error) {
		if w.Adopts {
			if err := p.checkHolder(ctx, t, live); err != nil {
				return err
			}
		}
		if live != nil && !inventory.HasOwnerReference(p.bundle, live) && inventory.HasOwnerReference(p.bundle, w.Object) {
			if err := p.confirmCurrent(ctx); err != nil {
				return err
			}
		}
		answer, err = send(ctx, objects, w)
		applies.WithLabelValues(string(w.Action), result(err)).Inc()
		switch {
		case err == nil && w.Adopts:
			answer, err = evictInstallers(ctx, objects, answer)
		case w.Replacement != nil && apierror.Immutable(err):
			err = p.replace(ctx, objects, live, w)
		}
		return err
	})
	if err != nil || !v.IsZero() {
		return nil, v, err
	}
	log.FromContext(ctx).Info("Applied", "action", w.Action, "kind", t.kind.Kind, "object", t.key.Name)
	p.repaired(t, w)
	p.assumeWritten(t, answer)
	return answer, v, nil
}

func send(ctx context.Context, objects dynamic.ResourceInterface, w *plan.Write) (*unstructured.Unstructured, error) {
	obj := w.Object
	if w.Patch != nil {
		return objects.Patch(ctx, obj.GetName(), types.MergePatchType, w.Patch, metav1.PatchOptions{FieldManager: v1.FieldManager})
	}
	answer, err := sendApply(ctx, objects, obj, true)
	if err == nil || obj.GetUID() != "" || !strings.Contains(err.Error(), "resourceVersion should not be set on objects to be created") {
		return answer, err
	}
	// So says Kubernetes 1.20 of a Service, once it has found it absent. Without
	// force, one that has appeared since keeps its fields.
	obj = obj.DeepCopy()
	obj.SetResourceVersion("")
	return sendApply(ctx, objects, obj, false)
}

// sendApply is objects.Apply, which cannot ask for noWarnings.
func sendApply(ctx context.Context, objects dynamic.ResourceInterface, obj *unstructured.Unstructured, force bool) (*unstructured.Unstructured, error) {
	body, err := obj.MarshalJSON()
	if err != nil {
		return nil, err
	}
	return objects.Patch(ctx, obj.GetName(), types.ApplyPatchType, body, metav1.PatchOptions{FieldManager: v1.FieldManager, Force: &force, FieldValidation: noWarnings})
}

func (p *pass) assumeWritten(t target, answer *unstructured.Unstructured) {
	drift.Trim(answer)
	p.store.Assume(t.named(), answer)
	p.store.Assume(p.whole(t), answer)
	if inventory.BundleUID(answer) != "" {
		p.store.Assume(p.labelled(t), answer)
	}
}

// replace deletes an object that cannot be updated, but only if nothing except
// its existence stands in the way of its replacement.
func (p *pass) replace(ctx context.Context, objects dynamic.ResourceInterface, live *unstructured.Unstructured, w *plan.Write) error {
	if !w.Unsafe.IsZero() {
		return refused{w.Unsafe}
	}
	switch _, err := objects.Create(ctx, w.Replacement, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}); {
	case err == nil:
		return errStale
	case !apierrors.IsAlreadyExists(err):
		return fmt.Errorf("it is kept, since its replacement would fail: %w", err)
	case w.Running:
		return refused{verdict.Progressing("waiting for the run of the earlier spec to finish; delete the Job to cut it short")}
	}
	return p.delete(ctx, objects, live)
}

// delete removes the object if it still is as it was judged. It then returns
// errDeleted, since the object is gone or going.
func (p *pass) delete(ctx context.Context, objects dynamic.ResourceInterface, live *unstructured.Unstructured) error {
	if p.bundle.DeletionTimestamp == nil {
		if err := p.confirmCurrent(ctx); err != nil {
			return err
		}
	}
	options := metav1.DeleteOptions{
		Preconditions:     &metav1.Preconditions{UID: new(live.GetUID()), ResourceVersion: new(live.GetResourceVersion())},
		PropagationPolicy: new(metav1.DeletePropagationBackground),
	}
	// A workload is gone only when its pods are: they may still use what goes next.
	if group := live.GroupVersionKind().Group; group == appsv1.GroupName || group == batchv1.GroupName {
		options.PropagationPolicy = new(metav1.DeletePropagationForeground)
	}
	if err := objects.Delete(ctx, live.GetName(), options); client.IgnoreNotFound(err) != nil {
		return err
	}
	log.FromContext(ctx).Info("Deleted", "kind", live.GetKind(), "object", live.GetName())
	return errDeleted
}

func result(err error) string {
	switch {
	case err == nil:
		return "success"
	case apierror.Stale(err):
		return "conflict"
	}
	return "error"
}
