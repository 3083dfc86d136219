package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"sheaf.dev/sheaf/internal/bundle/drift"
	"sheaf.dev/sheaf/internal/bundle/inventory"
	"sheaf.dev/sheaf/internal/bundle/label"
	"sheaf.dev/sheaf/internal/status/summary"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// floor is a bare client that creates a one-field parent of a kind with no schema, the five
// objects and the parent's status. It then watches ConfigMaps to undo an edit.
func floor(ctx context.Context, r *rig) error {
	if err := r.define(ctx, parentOf("probe"), parse(`{"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": "parents.%s"},
		"spec": {"group": %[1]q, "scope": "Namespaced", "names": {"kind": "Parent", "plural": "parents"}, "versions": [{"name": "v1", "served": true, "storage": true,
		"subresources": {"status": {}}, "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}}}]}}`, group)); err != nil {
		return err
	}
	seconds, err := r.timed(ctx, parentOf("any"), r.n, isReady, func(ctx context.Context) error {
		return each(ctx, r.n, func(ctx context.Context, i int) error { return r.byHand(ctx, bundleName(i)) })
	})
	if err != nil {
		return err
	}
	r.add(floorReady, seconds)

	maps := resourceOf(r.measured, configMap("any", ""))
	list, err := maps.List(ctx, metav1.ListOptions{Limit: 1})
	if err != nil {
		return err
	}
	events, err := maps.Watch(ctx, metav1.ListOptions{ResourceVersion: list.GetResourceVersion()})
	if err != nil {
		return err
	}
	defer events.Stop()
	go func() {
		for e := range events.ResultChan() {
			if obj, ok := e.Object.(*unstructured.Unstructured); ok && !isDeclared(obj) {
				_ = setKey(ctx, maps, obj.GetName(), "declared") // A failure shows as an edit that is never undone.
			}
		}
	}()
	_, err = r.editAll(ctx, floorUndo)
	return err
}

func parentOf(name string) *unstructured.Unstructured { return widget("Parent", name, "declared") }

func (r *rig) byHand(ctx context.Context, name string) error {
	parent := parentOf(name)
	if err := create(ctx, r.admin, parent); err != nil {
		return err
	}
	previous := parent
	for _, build := range fiveObjects {
		previous = build(name, string(previous.GetUID()))
		if err := create(ctx, r.measured, previous); err != nil {
			return err
		}
	}
	parent.Object["status"] = map[string]any{"conditions": []any{map[string]any{
		"type": "Ready", "status": "True", "reason": "Ready", "message": "ready", "lastTransitionTime": metav1.Now().ToUnstructured()}}}
	_, err := resourceOf(r.measured, parent).UpdateStatus(ctx, parent, metav1.UpdateOptions{})
	return err
}

// replay is a bare client that creates the real Bundle, and sends the nine requests that Sheaf sends.
func replay(ctx context.Context, r *rig) error {
	seconds, err := r.replayAll(ctx, r.n, func(i int) (*unstructured.Unstructured, []builder) { return usualBundle(bundleName(i)), fiveObjects })
	r.add(replayReady, seconds)
	return err
}

// replayAll returns how many seconds the replay of n Bundles takes.
func (r *rig) replayAll(ctx context.Context, n int, workload func(i int) (*unstructured.Unstructured, []builder)) (float64, error) {
	scheme := runtime.NewScheme()
	utilruntime.Must(errors.Join(v1.AddToScheme(scheme), corev1.AddToScheme(scheme)))
	cfg, err := clientcmd.BuildConfigFromFlags("", r.kubeconfig)
	if err != nil {
		return 0, err
	}
	cfg.QPS = -1
	typed, err := client.New(cfg, client.Options{Scheme: scheme})
	if err != nil {
		return 0, err
	}
	return r.timed(ctx, usualBundle("any"), n, isReady, func(ctx context.Context) error {
		return each(ctx, n, func(ctx context.Context, i int) error {
			b, objects := workload(i)
			return r.replayOne(ctx, client.WithFieldValidation(typed, metav1.FieldValidationIgnore), b, objects)
		})
	})
}

func (r *rig) replayOne(ctx context.Context, typed client.Client, created *unstructured.Unstructured, objects []builder) error {
	name := created.GetName()
	if err := create(ctx, r.admin, created); err != nil {
		return err
	}
	metadata := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Namespace: created.GetNamespace(), Name: name}}
	metadata.SetGroupVersionKind(v1.BundleKind)
	finalizer := fmt.Appendf(nil, `{"metadata":{"finalizers":[%q],"resourceVersion":%q}}`, v1.Finalizer, created.GetResourceVersion())
	if err := typed.Patch(ctx, metadata, client.RawPatch(types.MergePatchType, finalizer)); err != nil {
		return err
	}
	b := &v1.Bundle{ObjectMeta: metadata.ObjectMeta}
	writeStatus := func() error {
		b.ManagedFields, b.Spec = nil, v1.BundleSpec{}
		return typed.Status().Update(ctx, b)
	}
	for i, build := range objects {
		obj := build(name, "")
		record := v1.ResourceStatus{Name: fmt.Sprint("r", i), APIVersion: obj.GetAPIVersion(), Kind: obj.GetKind(), ObjectName: obj.GetName(), State: v1.StateInProgress}
		if i%4 > 0 {
			record.DependsOn = []string{fmt.Sprint("r", i-1)}
		}
		b.Status.Resources = append(b.Status.Resources, record)
	}
	if err := writeStatus(); err != nil {
		return err
	}

	previous, marks := b.UID, drift.NewAnnotations(drift.Digest(name), time.Now())
	for i, build := range objects {
		obj := build(name, string(previous))
		obj.SetNamespace(b.Namespace)
		obj.SetResourceVersion("1")
		marks.SetOn(obj)
		utilruntime.Must(errors.Join(label.Apply(b, obj, nil), inventory.SetOwner(b, obj, false)))
		body, _ := obj.MarshalJSON() // It was decoded from JSON.
		applied, err := resourceOf(r.measured, obj).Patch(ctx, obj.GetName(), types.ApplyPatchType, body,
			metav1.PatchOptions{FieldManager: v1.FieldManager, Force: new(true), FieldValidation: metav1.FieldValidationIgnore})
		if err != nil {
			return err
		}
		record := &b.Status.Resources[i]
		previous = applied.GetUID()
		record.UID, record.State, record.Tracking = previous, v1.StateReady, v1.Tracking{Revision: marks.Revision, Fields: marks.Digest, WasReady: true}
	}
	b.Status = summary.Conclude(b, b.Status, nil, time.Now())
	if err := writeStatus(); err != nil {
		return err
	}
	return typed.Create(ctx, &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Namespace: b.Namespace, Name: name + "." + marks.Digest},
		InvolvedObject: corev1.ObjectReference{APIVersion: v1.GroupVersion.String(), Kind: v1.BundleKind.Kind, Namespace: b.Namespace, Name: name, UID: b.UID},
		Type:           corev1.EventTypeNormal, Reason: "Ready", Message: "all resources are ready", Source: corev1.EventSource{Component: v1.FieldManager},
		FirstTimestamp: metav1.Now(), LastTimestamp: metav1.Now(), Count: 1,
	})
}
