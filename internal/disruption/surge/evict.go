package surge

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/discovery"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// Evictor evicts pods, and tells Sheaf's own webhook not to delay them. Its callers have decided that the pod needs no move, or has had one.
type Evictor struct {
	Core coreclient.CoreV1Interface
	// version is the policy version in which the server accepts evictions.
	version string
}

// NewEvictor finds the version of the eviction API.
func NewEvictor(mgr manager.Manager) (Evictor, error) {
	// The whole clientset would make every API group's client part of the binary.
	core, err := coreclient.NewForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
	if err != nil {
		return Evictor{}, err
	}
	served, err := discovery.NewDiscoveryClient(core.RESTClient()).ServerResourcesForGroupVersion(corev1.SchemeGroupVersion.Version)
	if err != nil {
		return Evictor{}, fmt.Errorf("discovering the version of the eviction API: %w", err)
	}
	e := Evictor{Core: core}
	for _, r := range served.APIResources {
		if r.Name == "pods/eviction" {
			e.version = r.Version
		}
	}
	return e, nil
}

// evictionTimeout is just over the longest time that a webhook may take.
const evictionTimeout = 35 * time.Second

// Evict names the pod's UID, because a StatefulSet's pod is recreated with the same name.
func (e Evictor) Evict(ctx context.Context, pod *corev1.Pod) error {
	body, err := json.Marshal(policyv1.Eviction{
		TypeMeta:      metav1.TypeMeta{APIVersion: policyv1.GroupName + "/" + e.version, Kind: "Eviction"},
		ObjectMeta:    metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name, Annotations: map[string]string{v1.AnnotationSurge: string(OptedOut)}},
		DeleteOptions: metav1.NewPreconditionDeleteOptions(string(pod.UID)),
	})
	if err != nil {
		return err
	}
	// By default, client-go would block the worker for the server's Retry-After, up to ten times.
	return e.Core.RESTClient().Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("eviction").
		SetHeader("Content-Type", runtime.ContentTypeJSON).MaxRetries(0).Timeout(evictionTimeout).Body(body).Do(ctx).Error()
}
