package templatec

import (
	"context"
	"maps"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"sheaf.dev/sheaf/internal/template/crd"
	"sheaf.dev/sheaf/internal/template/rollout"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// namespaceWatch starts when the first template selects by namespace.
type namespaceWatch struct {
	cache cache.Cache

	mu       sync.Mutex
	informer cache.Informer
}

// settingsOf returns the settings of a template's rollout, and whether the labels that they read are known. The template reports an error in them.
func (s *shared) settingsOf(ctx context.Context, t *v1.BundleTemplate) (_ rollout.Settings, known bool) {
	settings, _ := rollout.ParseSettings(t.Spec.Rollout)
	settings.LabelsOf = func(name string) map[string]string {
		namespace := &corev1.Namespace{}
		_ = s.cached.Get(ctx, client.ObjectKey{Name: name}, namespace, client.UnsafeDisableDeepCopy) // A namespace that the cache does not show yet has no labels.
		return namespace.Labels
	}
	return settings, !settings.ByNamespace || s.watchNamespaces(ctx)
}

// watchNamespaces reports whether the watch has synced.
func (s *shared) watchNamespaces(ctx context.Context) bool {
	w := &s.namespaces
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.informer == nil {
		informer, err := w.cache.GetInformer(ctx, &corev1.Namespace{}, cache.BlockUntilSynced(false))
		if err == nil {
			_, err = informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{UpdateFunc: func(before, after any) {
				if !maps.Equal(before.(metav1.Object).GetLabels(), after.(metav1.Object).GetLabels()) {
					s.labelsChanged(after.(metav1.Object).GetName())
				}
			}})
		}
		if err != nil {
			return false
		}
		w.informer = informer
	}
	return w.informer.HasSynced()
}

// labelsChanged requeues the templates that select by namespace, and their instances in one.
func (s *shared) labelsChanged(namespace string) {
	for _, t := range s.templates(context.Background()) {
		if t.Spec.Rollout.SelectBy != v1.SelectByNamespace {
			continue
		}
		s.templateQueue.AddAfter(requestFor(t.Name), shortestSpacing)
		for _, key := range s.keysOf(crd.Kind(t.Spec.API).GroupKind()) {
			if key.Namespace == namespace {
				s.instanceQueue.Add(key)
			}
		}
	}
}
