package templatec

import (
	"context"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"sheaf.dev/sheaf/internal/template/crd"
	"sheaf.dev/sheaf/internal/template/expand"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	"sheaf.dev/sheaf/pkg/store"
)

// shortestSpacing is the least time between an event of an instance and its template's pass, which reads all instances.
const shortestSpacing = 200 * time.Millisecond

func requestFor(template string) reconcile.Request {
	return reconcile.Request{NamespacedName: types.NamespacedName{Name: template}}
}

// instanceChanged requeues an instance and its template.
func (s *shared) instanceChanged(change store.Change) {
	key := change.Key()
	if key.Name == "" {
		s.instanceQueue.AddWithOpts(priorityqueue.AddOpts{}, s.keysOf(key.Kind)...)
	} else {
		instance := instanceKey{key.Kind, types.NamespacedName{Namespace: key.Namespace, Name: key.Name}}
		if change.New == nil || change.New.GetDeletionTimestamp() != nil {
			s.expansions.cancel(instance)
		}
		s.instanceQueue.Add(instance)
	}
	kind, _ := s.watches.Resolve(change.Source.Kind) // The annotations are there whenever the CRD is.
	template := kind.Annotations[v1.AnnotationTemplate]
	spacing, _ := s.spacing.LoadOrStore(template, shortestSpacing)
	s.templateQueue.AddAfter(requestFor(template), spacing.(time.Duration))
}

// kindChanged requeues the instances of a kind, and every template of its API group.
// Before the cache has synced it finds none, but all are queued anyway.
func (s *shared) kindChanged(kind schema.GroupKind) {
	s.requeueInstances(kind)
	for _, t := range s.templates(context.Background()) {
		if crd.Kind(t.Spec.API).Group == kind.Group {
			s.templateQueue.Add(requestFor(t.Name))
		}
	}
}

func (s *shared) templates(ctx context.Context) []v1.BundleTemplate {
	var all v1.BundleTemplateList
	_ = s.cached.List(ctx, &all, client.UnsafeDisableDeepCopy)
	return all.Items
}

// keysOf returns the instances of a kind. If they are not known yet, their source's event follows.
func (s *shared) keysOf(gk schema.GroupKind) (keys []instanceKey) {
	kind, _ := s.watches.Resolve(gk.WithVersion(""))
	all, _ := s.store.All(s.watches.Standing(kind))
	for _, obj := range all {
		keys = append(keys, instanceKey{gk, client.ObjectKeyFromObject(obj)})
	}
	return keys
}

// instancesOfBundle returns the Bundle's own instance, and each instance that could want the same name for its Bundle.
func (s *shared) instancesOfBundle(ctx context.Context, b client.Object) (keys []instanceKey) {
	add := func(kind schema.GroupKind, name string) {
		keys = append(keys, instanceKey{kind, types.NamespacedName{Namespace: b.GetNamespace(), Name: name}})
	}
	if kind, name, found := strings.Cut(b.GetAnnotations()[v1.AnnotationInstance], "/"); found {
		add(schema.ParseGroupKind(kind), name)
	}
	for _, t := range s.templates(ctx) {
		kind := crd.Kind(t.Spec.API).GroupKind()
		add(kind, b.GetName())
		if name, found := strings.CutPrefix(b.GetName(), expand.LongName(kind, "")); found {
			add(kind, name)
		}
	}
	return keys
}

// templateChanged requeues the instances whose revision the change can affect.
func (s *shared) templateChanged(before, after *v1.BundleTemplate) {
	kind := crd.Kind(after.Spec.API).GroupKind()
	keyOf := func(m v1.InstanceMove) instanceKey {
		return instanceKey{kind, types.NamespacedName{Namespace: m.Namespace, Name: m.Name}}
	}
	listed := sets.New[instanceKey]()
	for _, m := range after.Status.Rollout.Moving {
		if listed.Insert(keyOf(m)); m.Since == nil {
			s.instanceQueue.Add(keyOf(m))
		}
	}
	// An instance whose move was withdrawn may now take a revision that changes nothing.
	for _, m := range before.Status.Rollout.Moving {
		if !listed.Has(keyOf(m)) {
			s.instanceQueue.Add(keyOf(m))
		}
	}
	a, b := before.Status.Rollout, after.Status.Rollout
	if before.Generation != after.Generation || before.Status.Revision != after.Status.Revision || before.Status.Definition != after.Status.Definition ||
		a.Halted != b.Halted || a.Reverted != b.Reverted || a.Requested != b.Requested || isStalled(before) != isStalled(after) {
		s.requeueInstances(kind)
	}
}

func (s *shared) requeueInstances(kind schema.GroupKind) {
	s.instanceQueue.AddWithOpts(priorityqueue.AddOpts{Priority: new(handler.LowPriority)}, s.keysOf(kind)...)
}
