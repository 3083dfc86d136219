package execute

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/go-openapi/jsonpointer"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"sheaf.dev/sheaf/internal/bundle/drift"
	"sheaf.dev/sheaf/internal/bundle/plan"
	"sheaf.dev/sheaf/internal/kube"
	"sheaf.dev/sheaf/internal/kube/apierror"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// NoWarnings saves the server a second, strict parse of each write, whose
// warnings nobody would see. An apply with an unknown field still fails.
const NoWarnings = metav1.FieldValidationIgnore

// Purpose says why an object is deleted.
type Purpose string

// Purposes of a deletion.
const (
	ForRemoval     Purpose = "removal"
	ForReplacement Purpose = "replacement"
	ForRerun       Purpose = "rerun"
	// ForCancellation deletes a Job that has not started.
	ForCancellation Purpose = "cancellation"
	// ForExpansion deletes a StatefulSet, and orphans its pods and claims.
	ForExpansion Purpose = "expansion"
)

// Objects reads and writes a Bundle's objects. A write fails with a conflict if the object on the server differs from the argument live.
type Objects interface {
	// Get returns nil if the server says that the object is absent.
	Get(ctx context.Context, t Target) (*unstructured.Unstructured, error)
	Apply(ctx context.Context, t Target, live *unstructured.Unstructured, w *plan.Write) (*unstructured.Unstructured, error)
	PatchMetadata(ctx context.Context, t Target, live *unstructured.Unstructured, patch kube.MetadataPatch) (*unstructured.Unstructured, error)
	// CheckReplacement succeeds if only the existing object prevents the creation of this one.
	CheckReplacement(ctx context.Context, t Target, replacement *unstructured.Unstructured) error
	Delete(ctx context.Context, t Target, live *unstructured.Unstructured, why Purpose) error
}

// Server is the Objects of an API server.
type Server struct {
	Client func(Target) dynamic.Interface
	// DryRun is the option of that name on each write.
	DryRun []string
}

func (s Server) resource(t Target) dynamic.ResourceInterface {
	return s.Client(t).Resource(t.Kind.GroupVersionResource()).Namespace(t.Key.Namespace)
}

// Get implements Objects.
func (s Server) Get(ctx context.Context, t Target) (*unstructured.Unstructured, error) {
	live, err := s.resource(t).Get(ctx, t.Key.Name, metav1.GetOptions{})
	if apierror.Absent(err) {
		return nil, nil
	}
	return live, err
}

// Apply implements Objects.
func (s Server) Apply(ctx context.Context, t Target, live *unstructured.Unstructured, w *plan.Write) (*unstructured.Unstructured, error) {
	if w.Patch != nil {
		return s.merge(ctx, t, w.Patch)
	}
	// To a built-in kind, null is the same as empty.
	empties := t.Kind.CRD != "" && w.Emptied(live) != nil
	if s.DryRun != nil && (empties || len(w.Removes) > 0) {
		return s.TryUpdate(ctx, t, live, w.Merged())
	}
	live, err := s.prepare(ctx, t, live, w, empties)
	if err != nil {
		return nil, err
	}
	answer, err := s.apply(ctx, t, w.Object, true)
	if live != nil && apierror.Unconvertible(err) && drift.MoveManagers(live) != nil {
		answer, err = s.applyAtOneVersion(ctx, t, live, w)
	} else if live == nil && t.Kind.CRD != "" && apierror.Unconvertible(err) {
		return nil, mayExist{err}
	}
	if plan.DropNullsAt(w.Object.Object, nil, sets.New(apierror.InvalidFields(err)...)) {
		answer, err = s.apply(ctx, t, w.Object, true)
	}
	if err == nil || w.Object.GetUID() != "" || !strings.Contains(err.Error(), "resourceVersion should not be set on objects to be created") {
		return answer, err
	}
	// Kubernetes 1.20 returns this error for a Service that does not exist. The second apply is not forced, so it
	// overwrites no field of a Service that someone has created in the meantime.
	obj := w.Object.DeepCopy()
	obj.SetResourceVersion("")
	return s.apply(ctx, t, obj, false)
}

// mayExist is the error of a creation that may have failed because the object exists, so it wraps errStale. The server
// converts an existing object's managedFields before it checks the precondition, and that conversion can fail first.
type mayExist struct{ error }

func (e mayExist) Unwrap() []error { return []error{e.error, errStale} }

// prepare sends the patches that an apply needs first, and returns the object as it then is.
func (s Server) prepare(ctx context.Context, t Target, live *unstructured.Unstructured, w *plan.Write, empties bool) (_ *unstructured.Unstructured, err error) {
	if !empties && len(w.Removes) == 0 {
		return live, nil
	}
	if empties {
		_, err = s.TryUpdate(ctx, t, live, w.Merged()) // If the server refuses the whole write, send no part of it.
	}
	if err == nil && len(w.Removes) > 0 {
		live, err = s.patch(ctx, t, drift.TakeOver(live, w.Removes))
	}
	if err == nil && empties {
		patch, _ := client.MergeFromWithOptions(live, client.MergeFromWithOptimisticLock{}).Data(cmp.Or(w.Emptied(live), live)) // Both are JSON.
		live, err = s.merge(ctx, t, patch)
	}
	if err != nil {
		return nil, err
	}
	w.Object.SetResourceVersion(live.GetResourceVersion())
	return live, nil
}

// applyAtOneVersion is for an object that the server cannot convert to the API version of each of its field managers.
func (s Server) applyAtOneVersion(ctx context.Context, t Target, live *unstructured.Unstructured, w *plan.Write) (*unstructured.Unstructured, error) {
	if s.DryRun != nil {
		return s.TryUpdate(ctx, t, live, w.Merged())
	}
	moved, err := s.patch(ctx, t, drift.MoveManagers(live))
	if err != nil {
		return nil, err
	}
	w.Object.SetResourceVersion(moved.GetResourceVersion())
	return s.apply(ctx, t, w.Object, true)
}

// apply does not use the client's Apply, which cannot ask for NoWarnings.
func (s Server) apply(ctx context.Context, t Target, obj *unstructured.Unstructured, force bool) (*unstructured.Unstructured, error) {
	body, err := obj.MarshalJSON()
	if err != nil {
		return nil, err
	}
	return s.resource(t).Patch(ctx, t.Key.Name, types.ApplyPatchType, body,
		metav1.PatchOptions{FieldManager: v1.FieldManager, Force: &force, FieldValidation: NoWarnings, DryRun: s.DryRun})
}

func (s Server) merge(ctx context.Context, t Target, patch []byte) (*unstructured.Unstructured, error) {
	return s.resource(t).Patch(ctx, t.Key.Name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: v1.FieldManager, DryRun: s.DryRun})
}

func (s Server) patch(ctx context.Context, t Target, operations []drift.Operation) (*unstructured.Unstructured, error) {
	body, _ := json.Marshal(operations) // What was decoded from JSON encodes.
	return s.resource(t).Patch(ctx, t.Key.Name, types.JSONPatchType, body, metav1.PatchOptions{FieldManager: v1.FieldManager, DryRun: s.DryRun})
}

func (s Server) create(ctx context.Context, t Target, obj *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	return s.resource(t).Create(ctx, obj, metav1.CreateOptions{FieldManager: v1.FieldManager, DryRun: s.DryRun})
}

// Dry returns a Server whose writes are dry runs.
func (s Server) Dry() Server { return Server{s.Client, []string{metav1.DryRunAll}} }

// TryCreate is a dry run of an object's creation.
func (s Server) TryCreate(ctx context.Context, t Target, obj *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	return s.Dry().create(ctx, t, obj)
}

// TryUpdate is a dry run that gives live exactly the content, labels and annotations of obj. It sends a patch,
// so that Sheaf does not need the RBAC verb update.
func (s Server) TryUpdate(ctx context.Context, t Target, live, obj *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	operations := []drift.Operation{{Op: "add", Path: "/metadata/labels", Value: obj.GetLabels()}, {Op: "add", Path: "/metadata/annotations", Value: obj.GetAnnotations()}}
	for _, key := range sets.List(sets.New(drift.ContentKeys(live)...).Insert(drift.ContentKeys(obj)...)) {
		operations = append(operations, drift.Operation{Op: "add", Path: "/" + jsonpointer.Escape(key), Value: obj.Object[key]})
	}
	return s.Dry().patch(ctx, t, operations)
}

// PatchMetadata implements Objects.
func (s Server) PatchMetadata(ctx context.Context, t Target, live *unstructured.Unstructured, patch kube.MetadataPatch) (*unstructured.Unstructured, error) {
	patch.ResourceVersion = live.GetResourceVersion()
	body, _ := json.Marshal(map[string]kube.MetadataPatch{"metadata": patch}) // API types always marshal.
	return s.merge(ctx, t, body)
}

// CheckReplacement implements Objects.
func (s Server) CheckReplacement(ctx context.Context, t Target, replacement *unstructured.Unstructured) error {
	switch _, err := s.TryCreate(ctx, t, replacement); {
	case err == nil:
		return errStale
	case !apierrors.IsAlreadyExists(err) && !apierror.LacksOnePlace(err, t.Kind.GroupVersionResource().GroupResource()):
		return fmt.Errorf("it is kept, since its replacement would fail: %w", err)
	}
	return nil
}

// Delete implements Objects.
func (s Server) Delete(ctx context.Context, t Target, live *unstructured.Unstructured, why Purpose) error {
	options := metav1.DeleteOptions{
		Preconditions:     &metav1.Preconditions{UID: new(live.GetUID()), ResourceVersion: new(live.GetResourceVersion())},
		PropagationPolicy: new(metav1.DeletePropagationBackground),
		DryRun:            s.DryRun,
	}
	// A workload is gone only when its pods are gone, because they may still use what is deleted next.
	if t.Kind.Group == appsv1.GroupName || t.Kind.Group == batchv1.GroupName {
		options.PropagationPolicy = new(metav1.DeletePropagationForeground)
	}
	if why == ForExpansion {
		options.PropagationPolicy = new(metav1.DeletePropagationOrphan)
	}
	return client.IgnoreNotFound(s.resource(t).Delete(ctx, t.Key.Name, options))
}
