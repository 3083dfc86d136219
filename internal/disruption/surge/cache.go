package surge

import (
	"context"
	"errors"
	"net/http"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/record"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/cluster"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"sheaf.dev/sheaf/internal/disruption/pdb"
	"sheaf.dev/sheaf/internal/kube/events"
	"sheaf.dev/sheaf/internal/kube/paged"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// Clients are what moves and drains share.
type Clients struct {
	// Cache has the PodMoves, a few fields of each Deployment and PodDisruptionBudget, and the namespaces with the
	// label v1.AnnotationSurge. It has no pods, so its size does not grow with their number.
	Cache cache.Cache
	// Server has no cache.
	Server   client.Client
	Evictor  Evictor
	Recorder record.EventRecorder
	// PDBKind is the version of PodDisruptionBudget that the server prefers.
	PDBKind schema.GroupVersionKind

	namespace string
}

// Connect adds the cache to a manager, which runs it on every replica. An empty namespace stands for all.
func Connect(mgr manager.Manager, namespace string) (c Clients, err error) {
	labelled, err := labels.Parse(v1.AnnotationSurge)
	if err != nil {
		return c, err
	}
	shared, err := cluster.New(mgr.GetConfig(), func(o *cluster.Options) {
		o.Scheme, o.HTTPClient = mgr.GetScheme(), mgr.GetHTTPClient()
		o.MapperProvider = func(*rest.Config, *http.Client) (meta.RESTMapper, error) { return mgr.GetRESTMapper(), nil }
		o.Cache = cache.Options{DefaultTransform: trim, NewInformer: newInformer, ByObject: map[client.Object]cache.ByObject{&corev1.Namespace{}: {Label: labelled}}}
		if namespace != "" {
			o.Cache.DefaultNamespaces = map[string]cache.Config{namespace: {}}
		}
	})
	if err != nil {
		return c, err
	}
	mapping, err := mgr.GetRESTMapper().RESTMapping(pdb.Kind)
	if err != nil {
		return c, err
	}
	c.Cache, c.PDBKind, c.namespace = shared.GetCache(), mapping.GroupVersionKind, namespace
	var errs [3]error
	c.Server, errs[0] = client.New(mgr.GetConfig(), client.Options{Scheme: mgr.GetScheme(), Mapper: mgr.GetRESTMapper(), HTTPClient: mgr.GetHTTPClient()})
	c.Evictor, errs[1] = NewEvictor(mgr.GetConfig())
	c.Recorder, errs[2] = events.NewRecorder(mgr)
	return c, errors.Join(errors.Join(errs[:]...), mgr.Add(shared))
}

// PDBMetadata returns an empty object for the cache's PodDisruptionBudgets of any version.
func (c Clients) PDBMetadata() *metav1.PartialObjectMetadata {
	obj := &metav1.PartialObjectMetadata{}
	obj.SetGroupVersionKind(c.PDBKind)
	return obj
}

// MovesIn returns the cached moves of a namespace, or of all for "".
func (c Clients) MovesIn(ctx context.Context, namespace string) ([]v1.PodMove, error) {
	var list v1.PodMoveList
	err := c.Cache.List(ctx, &list, client.InNamespace(namespace))
	return list.Items, err
}

const pageSize = 100

var newInformer = paged.Informers(pageSize, func(item runtime.Object) { _, _ = trim(item) }) // It works in place, and never fails.

func trim(obj any) (any, error) {
	switch obj := obj.(type) {
	case *appsv1.Deployment:
		trimMetadata(&obj.ObjectMeta)
		obj.Spec.Template = corev1.PodTemplateSpec{}
		obj.Status.Conditions = nil
	case *policyv1.PodDisruptionBudget:
		trimMetadata(&obj.ObjectMeta)
		obj.Status.Conditions = nil
	case *corev1.Namespace:
		trimMetadata(&obj.ObjectMeta)
	case *metav1.PartialObjectMetadata:
		trimMetadata(&obj.ObjectMeta)
	case *v1.PodMove:
		obj.ManagedFields = nil
	}
	return obj, nil
}

func trimMetadata(m *metav1.ObjectMeta) {
	m.ManagedFields, m.Labels, m.Annotations = nil, only(m.Labels, v1.LabelBundleUID, v1.AnnotationSurge), only(m.Annotations, v1.AnnotationOwner, v1.AnnotationSurge)
}

func only(all map[string]string, keys ...string) (kept map[string]string) {
	for _, key := range keys {
		if all[key] != "" {
			kept = labels.Merge(kept, labels.Set{key: all[key]})
		}
	}
	return kept
}
