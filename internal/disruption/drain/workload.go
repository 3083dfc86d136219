package drain

import (
	"context"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"sheaf.dev/sheaf/internal/bundle/inventory"
	"sheaf.dev/sheaf/internal/disruption/pdb"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// startupTime is how long an unready pod counts as on its way, so that no surge is needed.
const startupTime = 30 * time.Second

// workload is a Bundle's Deployment, as one of its ready pods sees it. The zero
// value is that of any other pod, which eviction alone protects.
type workload struct {
	*appsv1.Deployment
	// only says that no other pod is ready and sure to stay.
	only bool
	// tight says that its budget allows no eviction though all its pods are healthy.
	tight bool
	// wedge names such a budget that an extra replica would not loosen.
	wedge string
	// settling says that a pod is on its way.
	settling bool
	// unfit says why it cannot surge, if it cannot.
	unfit          string
	allowsDowntime bool
}

func (w workload) needsSurge() bool { return (w.only || w.tight) && !w.settling }

// guards reports that the pod must not be evicted yet.
func (w workload) guards() bool { return w.only && (w.unfit == "" || !w.allowsDowntime) }

func (w workload) onlyPod(pod *corev1.Pod) *v1.Blocker {
	if w.unfit == "" || w.settling {
		return blocker(pod, v1.ReasonOnlyReadyPod, "it is the only ready pod of Deployment %s; waiting for another", w.Name)
	}
	return blocker(pod, v1.ReasonOnlyReadyPod, "it is the only ready pod of Deployment %s, which %s; add a replica, or annotate the Deployment %s=true",
		w.Name, w.unfit, v1.AnnotationAllowDowntime)
}

func (w workload) wedged(pod *corev1.Pod) *v1.Blocker {
	return blocker(pod, v1.ReasonDisruptionBudget, "budget %s allows no eviction, even with an extra replica; loosen it", w.wedge)
}

func ready(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

// deploymentOf names a pod's Deployment, or is empty. A ReplicaSet's name is that and the template's hash.
func deploymentOf(pod *corev1.Pod) types.NamespacedName {
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil && owner.Kind == "ReplicaSet" {
		if name, ok := strings.CutSuffix(owner.Name, "-"+pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey]); ok {
			return types.NamespacedName{Namespace: pod.Namespace, Name: name}
		}
	}
	return types.NamespacedName{}
}

func (s *survey) workloadOf(ctx context.Context, pod *corev1.Pod) (workload, error) {
	name := deploymentOf(pod)
	if !s.rules.surge || name.Name == "" {
		return workload{}, nil
	}
	w := workload{Deployment: &appsv1.Deployment{}}
	err := s.reader.Get(ctx, name, w.Deployment)
	wanted := ptr.Deref(w.Spec.Replicas, 1)
	if err != nil || w.Labels[v1.LabelBundleUID] == "" || w.DeletionTimestamp != nil || wanted == 0 {
		return workload{}, client.IgnoreNotFound(err)
	}
	pods, err := s.podsOf(ctx, w.Deployment)
	if err != nil || !slices.ContainsFunc(pods, func(p corev1.Pod) bool { return p.UID == pod.UID && ready(&p) }) {
		return workload{}, err
	}
	covering, err := s.covering(ctx, pod)
	if err != nil {
		return workload{}, err
	}

	// The Deployment's own count shows that its controller knows of the other pod, and has waited minReadySeconds.
	// If it wants just one, as after a surge or in a rollout, the other may be deleted at any moment.
	others := slices.ContainsFunc(pods, func(p corev1.Pod) bool { return p.UID != pod.UID && ready(&p) })
	w.only = !others || min(w.Status.AvailableReplicas, wanted) < 2
	for _, b := range covering {
		if expected := b.Status.ExpectedPods; b.Status.ObservedGeneration == b.Generation && expected > 0 && b.Status.DesiredHealthy >= expected {
			if w.tight = true; !pdb.AllowsDisruption(b.Spec, int(expected)+1) {
				w.wedge = b.Name
			}
		}
	}
	w.settling = w.only && others || len(pods) < int(wanted) ||
		slices.ContainsFunc(pods, func(p corev1.Pod) bool { return !ready(&p) && s.now.Sub(p.CreationTimestamp.Time) < startupTime })
	w.allowsDowntime = w.Annotations[v1.AnnotationAllowDowntime] == "true" || pod.Annotations[v1.AnnotationAllowDowntime] == "true"
	if w.only || w.tight {
		w.unfit, err = s.unfitness(ctx, w.Deployment)
	}
	return w, err
}

// podsOf returns a Deployment's pods that have not finished, and are not terminating.
func (s *survey) podsOf(ctx context.Context, d *appsv1.Deployment) ([]corev1.Pod, error) {
	selector, err := metav1.LabelSelectorAsSelector(d.Spec.Selector)
	if err != nil {
		return nil, err
	}
	var list corev1.PodList
	err = s.reader.List(ctx, &list, client.InNamespace(d.Namespace), client.MatchingLabelsSelector{Selector: selector})
	return slices.DeleteFunc(list.Items, func(p corev1.Pod) bool {
		return deploymentOf(&p).Name != d.Name || p.DeletionTimestamp != nil || p.Status.Phase == corev1.PodFailed || p.Status.Phase == corev1.PodSucceeded
	}), err
}

// unfitness completes "the Deployment, which" with why a second pod must not be added, or is empty.
func (s *survey) unfitness(ctx context.Context, d *appsv1.Deployment) (string, error) {
	switch {
	case d.Spec.Paused:
		return "is paused", nil
	case d.Spec.Strategy.Type == appsv1.RecreateDeploymentStrategyType:
		return "has strategy Recreate", nil
	}

	var autoscalers autoscalingv1.HorizontalPodAutoscalerList
	if err := s.reader.List(ctx, &autoscalers, client.InNamespace(d.Namespace)); err != nil {
		return "", err
	}
	for _, a := range autoscalers.Items {
		if target := a.Spec.ScaleTargetRef; target.Kind == "Deployment" && target.Name == d.Name {
			return "is autoscaled by " + a.Name, nil
		}
	}

	for _, volume := range d.Spec.Template.Spec.Volumes {
		if source := volume.PersistentVolumeClaim; source != nil {
			var claim corev1.PersistentVolumeClaim
			if err := s.reader.Get(ctx, types.NamespacedName{Namespace: d.Namespace, Name: source.ClaimName}, &claim); client.IgnoreNotFound(err) != nil {
				return "", err
			}
			if modes := claim.Spec.AccessModes; !slices.Contains(modes, corev1.ReadWriteMany) && !slices.Contains(modes, corev1.ReadOnlyMany) {
				return "mounts the ReadWriteOnce claim " + source.ClaimName, nil
			}
		}
	}
	return s.bundleUnfitness(ctx, d)
}

func (s *survey) bundleUnfitness(ctx context.Context, d *appsv1.Deployment) (string, error) {
	name := inventory.NamedBundle(d)
	if owner := metav1.GetControllerOfNoCopy(d); owner != nil {
		name = types.NamespacedName{Namespace: d.Namespace, Name: owner.Name}
	}
	var b v1.Bundle
	if name.Name != "" {
		if err := s.reader.Get(ctx, name, &b); client.IgnoreNotFound(err) != nil {
			return "", err
		}
	}
	switch {
	case string(b.UID) != d.Labels[v1.LabelBundleUID]:
		return "its Bundle has let go of", nil
	case b.Spec.Suspend:
		return "is in the suspended Bundle " + b.Name, nil
	}
	return "", nil
}
