// Package eject hands a Bundle's objects over to another tool.
package eject

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	k8slabels "k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"sheaf.dev/sheaf/internal/bundle/history"
	"sheaf.dev/sheaf/internal/bundle/inventory"
	"sheaf.dev/sheaf/internal/bundle/label"
	"sheaf.dev/sheaf/internal/disruption/pdb"
	"sheaf.dev/sheaf/internal/kube/finalizer"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

const (
	// annotationEjected is the only field that still has a field manager after Sheaf's are removed. If an object had no manager at
	// all, the API server would assign every field to "before-first-apply", and the next apply would conflict.
	annotationEjected = "sheaf.dev/ejected-from"
	// suspendTimeout is how long the controller may take to stop writing. It may not be running at all.
	suspendTimeout = 15 * time.Second
)

var errDeleted = errors.New("the Bundle is being deleted")

type ejection struct {
	client.Client
	bundle *v1.Bundle
	dryRun bool
	report func(object, action string)
}

// Eject releases a Bundle's objects, and deletes the Bundle with what Sheaf made for it. Each step can be repeated.
func Eject(ctx context.Context, cluster client.Client, b *v1.Bundle, dryRun bool, report func(object, action string)) error {
	e := ejection{cluster, b, dryRun, report}
	if dryRun {
		e.Client = client.NewDryRunClient(cluster)
	}
	begin := e.releaseAndDelete
	if b.DeletionTimestamp != nil {
		begin = e.checkReleased
	}
	if err := begin(ctx); err != nil {
		return err
	}
	if err := e.finishDeletion(ctx); err != nil {
		return err
	}
	report("Bundle "+b.Name, "deleted")
	// The marker ConfigMap is deleted last: while the Bundle exists, it tells the controller not to delete the objects in other namespaces.
	return e.remove(ctx, &corev1.ConfigMap{}, inventory.MarkerName(b))
}

func (e ejection) releaseAndDelete(ctx context.Context) error {
	if err := e.check(); err != nil {
		return err
	}
	if !e.dryRun {
		if err := e.suspend(ctx); err != nil {
			return err
		}
	}
	// The history and the account are deleted last, so that a Bundle that stays can be resumed.
	for _, step := range []func(context.Context) error{e.releaseObjects, e.releaseCRDs, e.deleteHistory, e.deleteAccount} {
		if err := step(ctx); err != nil {
			return fmt.Errorf("%w\nthe Bundle stays, suspended; fix that, and run the command again", err)
		}
	}
	return e.Delete(ctx, e.bundle, client.Preconditions{UID: &e.bundle.UID}, client.PropagationPolicy(metav1.DeletePropagationOrphan))
}

// checkReleased lets the command go on with a deleted Bundle only if an earlier run has released all its objects.
func (e ejection) checkReleased(ctx context.Context) error {
	released := func(_ context.Context, obj client.Object) error {
		if obj.GetAnnotations()[annotationEjected] != e.bundle.Name || obj.GetLabels()[v1.LabelBundleUID] != "" {
			return errDeleted
		}
		return nil
	}
	if !e.bundle.Spec.Suspend {
		return errDeleted
	}
	for r := range inventory.Objects(e.bundle.Status) {
		if err := e.withObject(ctx, r, released); err != nil {
			return err
		}
	}
	return nil
}

func (e ejection) check() error {
	b := e.bundle
	switch owner := metav1.GetControllerOfNoCopy(b); {
	case owner != nil && owner.Kind == v1.BundleKind.Kind:
		return fmt.Errorf("the Bundle belongs to Bundle %s, which would create it again; eject that one first", owner.Name)
	case owner != nil:
		return fmt.Errorf("the Bundle belongs to %s %s, which would create it again; first delete that with --cascade=orphan, and then run \"sheaf eject %s\"", owner.Kind, owner.Name, b.Name)
	case b.DeletionTimestamp != nil:
		return errDeleted
	case slices.ContainsFunc(b.Status.Resources, func(r v1.ResourceStatus) bool { return r.Expansion.UID != "" }):
		return errors.New("a StatefulSet is being replaced while its claims grow; wait until that has finished")
	}
	return nil
}

// suspend suspends the Bundle, and waits until its status lists all that the controller has written, or for suspendTimeout.
func (e ejection) suspend(ctx context.Context) error {
	if err := e.Patch(ctx, e.bundle, client.RawPatch(types.MergePatchType, []byte(`{"spec":{"suspend":true}}`))); err != nil {
		return err
	}
	err := wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, suspendTimeout, true, func(context.Context) (bool, error) {
		var b v1.Bundle
		err := e.Get(ctx, client.ObjectKeyFromObject(e.bundle), &b)
		if err == nil {
			*e.bundle = b
		}
		return b.Status.ObservedGeneration == b.Generation, err
	})
	if wait.Interrupted(err) {
		err = ctx.Err()
	}
	return cmp.Or(err, e.check())
}

func (e ejection) releaseObjects(ctx context.Context) error {
	var errs []error
	s := e.bundle.Status
	for _, r := range inventory.Entries(s) {
		errs = append(errs, e.withObject(ctx, r, e.release))
	}
	for _, b := range s.DisruptionBudgets {
		act := e.delete
		if e.mayBeAdopted(b) {
			act = e.release
		}
		if b.UID != "" {
			errs = append(errs, e.withObject(ctx, inventory.OfPDB(b), act))
		}
	}
	return errors.Join(errs...)
}

// mayBeAdopted reports whether a PodDisruptionBudget may have been the user's own. Format revision 2 did not record that.
func (e ejection) mayBeAdopted(b v1.BudgetStatus) bool {
	spec := e.bundle.Spec
	settings := spec.DisruptionBudget
	if at := slices.IndexFunc(spec.Resources, func(r v1.Resource) bool { return r.Name == b.Resource }); at >= 0 {
		settings = cmp.Or(spec.Resources[at].DisruptionBudget, settings)
	}
	_, workload, _ := strings.Cut(b.Workload, "/")
	return b.Adopted || b.Name != pdb.Name(workload) || settings != nil && settings.Adopt
}

// withObject calls act with a record's object, if that exists and is the Bundle's.
func (e ejection) withObject(ctx context.Context, r v1.ResourceStatus, act func(context.Context, client.Object) error) error {
	if r.External || r.ObjectName == "" {
		return nil
	}
	mapping, err := e.RESTMapper().RESTMapping(inventory.KindOf(r).GroupKind())
	if meta.IsNoMatchError(err) {
		return nil
	} else if err != nil {
		return err
	}
	return client.IgnoreNotFound(retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		live := &unstructured.Unstructured{}
		live.SetGroupVersionKind(mapping.GroupVersionKind)
		err := e.Get(ctx, client.ObjectKey{Namespace: cmp.Or(r.Namespace, e.bundle.Namespace), Name: r.ObjectName}, live)
		if err != nil || !inventory.Owns(e.bundle, r, live) {
			return err
		}
		return act(ctx, live)
	}))
}

// release removes Sheaf's labels, annotations and owner reference from an object, and leaves its fields with no manager. The pod template stays as it is.
func (e ejection) release(ctx context.Context, obj client.Object) error {
	live := obj.(*unstructured.Unstructured)
	released, labels, annotations := live.DeepCopy(), live.GetLabels(), live.GetAnnotations()
	maps.DeleteFunc(labels, func(key, value string) bool {
		return key == v1.LabelBundle || key == v1.LabelBundleUID || key == label.ManagedBy && value == v1.FieldManager
	})
	for _, key := range []string{v1.AnnotationDigest, v1.AnnotationRevision, v1.AnnotationDeclaredAgain, v1.AnnotationOwner, v1.AnnotationReplicas, v1.AnnotationBudgetFor, v1.AnnotationDeletionPolicy, v1.AnnotationAncestors,
		v1.AnnotationAdoptedTemplate, v1.AnnotationConfigDigest} {
		delete(annotations, key)
	}
	released.SetLabels(labels)
	released.SetAnnotations(k8slabels.Merge(annotations, k8slabels.Set{annotationEjected: e.bundle.Name}))
	released.SetOwnerReferences(inventory.OtherOwners(e.bundle, live))
	managers := slices.DeleteFunc(live.GetManagedFields(), func(m metav1.ManagedFieldsEntry) bool { return strings.HasPrefix(m.Manager, v1.FieldManager) })
	released.SetManagedFields(append(managers, metav1.ManagedFieldsEntry{
		Manager: "sheaf-eject", Operation: metav1.ManagedFieldsOperationUpdate, APIVersion: live.GetAPIVersion(), FieldsType: "FieldsV1",
		FieldsV1: metav1.NewFieldsV1(`{"f:metadata":{"f:annotations":{"f:` + annotationEjected + `":{}}}}`),
	}))
	err := e.Patch(ctx, released, client.MergeFromWithOptions(live, client.MergeFromWithOptimisticLock{}))
	if err == nil {
		e.report(live.GetKind()+" "+live.GetName(), "released")
	}
	return err
}

func (e ejection) delete(ctx context.Context, obj client.Object) error {
	kind, _ := e.GroupVersionKindFor(obj) // The scheme has each kind that is deleted.
	err := e.Delete(ctx, obj)
	if err == nil {
		e.report(kind.Kind+" "+obj.GetName(), "deleted")
	}
	return client.IgnoreNotFound(err)
}

// remove deletes an object that Sheaf keeps for itself, if there is one.
func (e ejection) remove(ctx context.Context, obj client.Object, name string) error {
	obj.SetNamespace(e.bundle.Namespace)
	obj.SetName(name)
	return e.delete(ctx, obj)
}

func (e ejection) deleteHistory(ctx context.Context) (err error) {
	for _, r := range e.bundle.Status.History {
		err = errors.Join(err, e.remove(ctx, &corev1.Secret{}, history.SecretName(e.bundle, r.Revision)))
	}
	return err
}

// finishDeletion removes Sheaf's finalizer, since its cleanup has nothing to do and may not be running, and waits until the Bundle is gone.
func (e ejection) finishDeletion(ctx context.Context) error {
	return wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, 2*time.Minute, true, func(ctx context.Context) (bool, error) {
		var b v1.Bundle
		if err := e.Get(ctx, client.ObjectKeyFromObject(e.bundle), &b); err != nil || e.dryRun || b.UID != e.bundle.UID {
			return true, client.IgnoreNotFound(err)
		}
		if err := finalizer.Set(ctx, e, &b, controllerutil.RemoveFinalizer); !apierrors.IsConflict(err) {
			return false, client.IgnoreNotFound(err)
		}
		return false, nil
	})
}
