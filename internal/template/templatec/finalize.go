package templatec

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"sheaf.dev/sheaf/internal/kube/denial"
	"sheaf.dev/sheaf/internal/kube/finalizer"
	"sheaf.dev/sheaf/internal/status/summary"
	"sheaf.dev/sheaf/internal/status/verdict"
	"sheaf.dev/sheaf/internal/template/crd"
	"sheaf.dev/sheaf/internal/template/expand"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	"sheaf.dev/sheaf/pkg/watch"
)

// finalize deletes a deleted template's revisions and removes its finalizer, if the API server confirms that it has no instance. Its CRD stays.
func (p *templatePass) finalize(ctx context.Context, kind watch.Kind) (done bool, err error) {
	if kind.CRD != "" {
		var list *unstructured.UnstructuredList
		reader := denial.Reader{Server: p.server, Kind: v1.BundleTemplateKind, Key: client.ObjectKeyFromObject(p.template)}
		err := reader.Confirm(ctx, func() (err error) {
			list, err = p.objects.Resource(kind.GroupVersionResource()).List(ctx, metav1.ListOptions{Limit: 1})
			return err
		})
		switch {
		// If Sheaf may not list the instances, it has put no finalizer on them.
		case apierrors.IsNotFound(err), apierrors.IsForbidden(err) && p.stored.Instances.Total == 0:
		case err != nil:
			return false, err
		case len(list.Items) > 0:
			return false, nil
		}
	}
	rs, _, err := p.revisionsOf(ctx, p.template)
	if err == nil {
		err = p.deleteRevisions(ctx, append(slices.Collect(maps.Keys(rs)), p.stored.Revision))
	}
	if err != nil {
		return false, err
	}
	return true, finalizer.Set(ctx, p.cached, p.template, controllerutil.RemoveFinalizer)
}

func (p *templatePass) waitingForInstances() verdict.Verdict {
	const named = 5
	var names []string
	for _, in := range p.instances[:min(len(p.instances), named)] {
		names = append(names, in.Key().String())
	}
	return verdict.Deleting("the template serves its instances until they are deleted: %s%s", strings.Join(names, ", "), verdict.AndMore(len(p.instances)-len(names)))
}

// releaseInstances removes the finalizers from the instances of a deleted CRD, which no informer watches any more.
// Their Bundles are orphaned: deleting one CRD must not take down every application of its kind.
func (p *templatePass) releaseInstances(ctx context.Context, kind watch.Kind) error {
	objects := p.objects.Resource(crd.Resource(crd.AcceptedAPI(p.template)))
	list, err := objects.List(ctx, metav1.ListOptions{})
	if err != nil {
		return fmt.Errorf("listing %s: %w", kind.CRD, err)
	}
	for i := range list.Items {
		obj := &list.Items[i]
		b, err := p.controlledBundle(ctx, obj)
		if b != nil {
			err = p.orphan(ctx, b, obj)
		}
		if client.IgnoreNotFound(err) == nil {
			_, err = patchInstance(ctx, objects, obj, removeFinalizer)
		}
		if client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return nil
}

func (s *shared) orphan(ctx context.Context, b *v1.Bundle, instance metav1.Object) error {
	b.OwnerReferences = slices.DeleteFunc(b.OwnerReferences, func(owner metav1.OwnerReference) bool { return owner.UID == instance.GetUID() })
	return s.cached.Update(ctx, b)
}

// controlledBundle returns the Bundle that an instance controls, or nil. It asks the server, because the cache may not show one that has just been created.
func (s *shared) controlledBundle(ctx context.Context, instance *unstructured.Unstructured) (*v1.Bundle, error) {
	_, b, err := expand.FindBundle(instance.GroupVersionKind().GroupKind(), expand.InstanceOf(instance), BundleGetter(ctx, s.server, instance.GetNamespace()))
	if err != nil || b == nil || !metav1.IsControlledBy(b, instance) {
		return nil, err
	}
	return b, nil
}

func removeFinalizer(instance client.Object) { controllerutil.RemoveFinalizer(instance, v1.Finalizer) }

// patchInstance writes an instance's finalizers and annotations if change alters them, and returns the instance as it then is.
func patchInstance(ctx context.Context, objects dynamic.NamespaceableResourceInterface, obj *unstructured.Unstructured, change func(client.Object)) (*unstructured.Unstructured, error) {
	before := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{ResourceVersion: obj.GetResourceVersion(), Finalizers: obj.GetFinalizers(), Annotations: obj.GetAnnotations()}}
	after := before.DeepCopy()
	if change(after); slices.Equal(before.Finalizers, after.Finalizers) && maps.Equal(before.Annotations, after.Annotations) {
		return obj, nil
	}
	patch, err := client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}).Data(after)
	if err != nil {
		return nil, err
	}
	return objects.Namespace(obj.GetNamespace()).Patch(ctx, obj.GetName(), types.MergePatchType, patch, metav1.PatchOptions{FieldManager: v1.FieldManager})
}

// finalize deletes a deleted instance's Bundle, and removes the instance's finalizer when the Bundle is gone.
func (p *instancePass) finalize(ctx context.Context) error {
	if !controllerutil.ContainsFinalizer(p.object, v1.Finalizer) {
		return nil
	}
	b, err := p.controlledBundle(ctx, p.object)
	if err != nil {
		return err
	}
	if b == nil || controllerutil.ContainsFinalizer(p.object, metav1.FinalizerOrphanDependents) {
		return p.patchMetadata(ctx, removeFinalizer)
	}
	if err := p.refreshMetadata(ctx, b); err != nil {
		return err
	}
	if b.DeletionTimestamp == nil {
		return p.deleteBundle(ctx, b)
	}
	v := verdict.Deleting("waiting until its Bundle is gone")
	if ready := summary.Ready(b.Status); ready.Reason == string(v1.ReasonDeleting) {
		v.Message += ": " + ready.Message
	}
	return p.report(ctx, v)
}

// deleteBundle deletes the instance's Bundle, or orphans it if the instance's CRD is being deleted. It reads
// the CRD from the API server, because the watch of CRDs may lag behind that of instances.
func (p *instancePass) deleteBundle(ctx context.Context, b *v1.Bundle) error {
	definition, err := p.crds.Get(ctx, p.kind.CRD, metav1.GetOptions{})
	switch {
	case err != nil:
		return err
	case definition.DeletionTimestamp != nil:
		return p.orphan(ctx, b, p.object)
	}
	return p.cached.Delete(ctx, b, client.Preconditions{UID: &b.UID, ResourceVersion: &b.ResourceVersion}, client.PropagationPolicy(metav1.DeletePropagationBackground))
}
