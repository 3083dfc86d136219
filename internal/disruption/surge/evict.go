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
	"k8s.io/client-go/rest"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// Evictor evicts pods, and tells Sheaf's own webhook not to delay them. Its callers have decided that the pod needs no move, or has had one.
type Evictor struct {
	Core coreclient.CoreV1Interface
	// version is the policy version in which the server accepts evictions.
	version string
}

// NewEvictor finds the version of the eviction API.
func NewEvictor(config *rest.Config) (Evictor, error) {
	// The whole clientset would make every API group's client part of the binary.
	core, err := coreclient.NewForConfig(config)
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

// Evict evicts a pod with its UID as a precondition, because a StatefulSet's pod is recreated
// with the same name. With a nil grace, the pod's own grace period applies.
func (e Evictor) Evict(ctx context.Context, pod *corev1.Pod, grace *int64) error {
	return e.request(pod.Namespace, pod.Name, metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(pod.UID)), GracePeriodSeconds: grace}).Do(ctx).Error()
}

// DryRun returns the server's answer to an eviction that changes nothing.
func (e Evictor) DryRun(ctx context.Context, namespace, pod string) rest.Result {
	return e.request(namespace, pod, metav1.DeleteOptions{DryRun: []string{metav1.DryRunAll}}).Param("dryRun", metav1.DryRunAll).WarningHandler(rest.NoWarnings{}).Do(ctx)
}

func (e Evictor) request(namespace, pod string, options metav1.DeleteOptions) *rest.Request {
	body, _ := json.Marshal(policyv1.Eviction{ // An API type marshals.
		TypeMeta:      metav1.TypeMeta{APIVersion: policyv1.GroupName + "/" + e.version, Kind: "Eviction"},
		ObjectMeta:    metav1.ObjectMeta{Namespace: namespace, Name: pod, Annotations: map[string]string{v1.AnnotationSurge: string(OptedOut)}},
		DeleteOptions: &options,
	})
	// By default, client-go would block the worker for the server's Retry-After, up to ten times.
	return e.Core.RESTClient().Post().Namespace(namespace).Resource("pods").Name(pod).SubResource("eviction").
		SetHeader("Content-Type", runtime.ContentTypeJSON).MaxRetries(0).Timeout(evictionTimeout).Body(body)
}
