package drain

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/json"
	core "k8s.io/client-go/kubernetes/typed/core/v1"
)

// actor does things to pods. Each request names the pod's UID, since a
// StatefulSet's pod comes back under the same name.
type actor struct {
	core core.CoreV1Interface
	// evictionVersion is the policy version in which the server takes evictions.
	evictionVersion string
}

func onlyThis(pod *corev1.Pod) metav1.DeleteOptions {
	return metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(pod.UID))}
}

func (a actor) evict(ctx context.Context, pod *corev1.Pod) error {
	body, err := json.Marshal(policyv1.Eviction{
		TypeMeta:      metav1.TypeMeta{APIVersion: policyv1.GroupName + "/" + a.evictionVersion, Kind: "Eviction"},
		ObjectMeta:    metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name},
		DeleteOptions: new(onlyThis(pod)),
	})
	if err != nil {
		return err
	}
	// client-go would sit out the server's Retry-After, ten times, in the worker.
	return a.core.RESTClient().Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("eviction").
		SetHeader("Content-Type", runtime.ContentTypeJSON).MaxRetries(0).Body(body).Do(ctx).Error()
}

// delete leaves the pod its own grace.
func (a actor) delete(ctx context.Context, pod *corev1.Pod) error {
	return a.core.Pods(pod.Namespace).Delete(ctx, pod.Name, onlyThis(pod))
}

func (a actor) kill(ctx context.Context, pod *corev1.Pod) error {
	options := onlyThis(pod)
	options.GracePeriodSeconds = new(int64(0))
	return a.core.Pods(pod.Namespace).Delete(ctx, pod.Name, options)
}

func (a actor) removeFinalizers(ctx context.Context, pod *corev1.Pod) error {
	patch := fmt.Appendf(nil, `{"metadata":{"uid":%q,"finalizers":null}}`, pod.UID)
	_, err := a.core.Pods(pod.Namespace).Patch(ctx, pod.Name, types.MergePatchType, patch, metav1.PatchOptions{})
	return err
}

func (a actor) removeFinalizersAndKill(ctx context.Context, pod *corev1.Pod) error {
	if len(pod.Finalizers) == 0 {
		return a.kill(ctx, pod)
	}
	if err := a.removeFinalizers(ctx, pod); err != nil {
		return err
	}
	if err := a.kill(ctx, pod); !vanished(err) {
		return err
	}
	return nil
}
