package surge

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// Ready reports whether a pod is Ready and is not terminating.
func Ready(pod *corev1.Pod) bool { return !readySince(pod).IsZero() }

// readySince returns when a pod became Ready, or the zero time if it is not Ready or is terminating.
func readySince(pod *corev1.Pod) time.Time {
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue && pod.DeletionTimestamp == nil {
			return cmp.Or(c.LastTransitionTime.Time, time.Unix(0, 0))
		}
	}
	return time.Time{}
}

func isReplicaSet(owner metav1.OwnerReference) bool {
	return owner.Kind == "ReplicaSet" && owner.APIVersion == appsv1.SchemeGroupVersion.String()
}

func isMove(owner metav1.OwnerReference) bool {
	return owner.Kind == v1.PodMoveKind.Kind && owner.APIVersion == v1.GroupVersion.String()
}

// ControlledByMove reports whether a PodMove is the pod's controller.
func ControlledByMove(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOfNoCopy(pod)
	return owner != nil && isMove(*owner)
}

// DeploymentOf returns the name of a pod's Deployment, if any: its ReplicaSet's name without the template hash.
func DeploymentOf(pod *corev1.Pod) types.NamespacedName {
	for _, owner := range pod.OwnerReferences {
		name, hashed := strings.CutSuffix(owner.Name, "-"+pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey])
		if hashed && isReplicaSet(owner) && (ptr.Deref(owner.Controller, false) || ControlledByMove(pod)) {
			return types.NamespacedName{Namespace: pod.Namespace, Name: name}
		}
	}
	return types.NamespacedName{}
}

// PodsOf returns a Deployment's pods that have not finished and are not terminating, including those that are being moved.
func PodsOf(ctx context.Context, server client.Reader, d *appsv1.Deployment) ([]corev1.Pod, error) {
	selector, err := metav1.LabelSelectorAsSelector(d.Spec.Selector)
	if err != nil {
		return nil, err
	}
	var list corev1.PodList
	err = server.List(ctx, &list, client.InNamespace(d.Namespace), client.MatchingLabelsSelector{Selector: selector})
	return slices.DeleteFunc(list.Items, func(p corev1.Pod) bool {
		return DeploymentOf(&p).Name != d.Name || p.DeletionTimestamp != nil || p.Status.Phase == corev1.PodFailed || p.Status.Phase == corev1.PodSucceeded
	}), err
}

// withController returns a pod's owners with the move as the controller or, if move is nil, with the ReplicaSet.
// The ReplicaSet stays an owner throughout, so the pod goes back to it even if the move is deleted while Sheaf is down.
func withController(pod *corev1.Pod, move *v1.PodMove) []metav1.OwnerReference {
	at := slices.IndexFunc(pod.OwnerReferences, isReplicaSet)
	if at < 0 {
		return pod.OwnerReferences // With no ReplicaSet to return to, the pod keeps its move as owner, or nothing would ever delete it.
	}
	owners := slices.Clone(pod.OwnerReferences)
	owners[at].Controller = new(move == nil)
	owners = slices.DeleteFunc(owners, isMove)
	if move != nil {
		owners = append(owners, metav1.OwnerReference{APIVersion: v1.GroupVersion.String(), Kind: v1.PodMoveKind.Kind, Name: move.Name, UID: move.UID, Controller: new(true)})
	}
	return owners
}
