package drain

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"sheaf.dev/sheaf/internal/bundle/inventory"
	"sheaf.dev/sheaf/internal/disruption/pdb"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// inspector reads the facts about a node's pods, for one pass. It must read from the API
// server: a stale cache could make the last ready pod look like one of two.
type inspector struct {
	reader client.Client
	rules  Rules
	now    time.Time
	pdbs   map[string][]policyv1.PodDisruptionBudget // by namespace
}

func newInspector(reader client.Client, rules Rules, now time.Time) *inspector {
	return &inspector{reader, rules, now, map[string][]policyv1.PodDisruptionBudget{}}
}

// DryRun counts the pods that must leave a node, and says what would block a drain now. It changes
// nothing. A blocker with reason Surging needs no action from the user. reader must have no cache.
func DryRun(ctx context.Context, reader client.Client, rules Rules, node string, now time.Time) (pods int, blockers []v1.Blocker, err error) {
	s := newInspector(reader, rules, now)
	candidates, err := s.liveCandidates(ctx, node)
	if err != nil {
		return 0, nil, err
	}
	for _, c := range candidates {
		d, err := s.plan(ctx, podFacts{candidate: c})
		if err != nil {
			return 0, nil, err
		}
		if c.pdbErr != nil && c.running() && c.evictable() {
			return 0, nil, c.pdbErr
		}
		if b := predict(c, d); b != nil {
			blockers = append(blockers, *b)
		}
	}
	return len(candidates), blockers, nil
}

// plan decides about a pod. Reading its workload takes several requests, so plan does that only if the pod would otherwise be evicted.
func (s *inspector) plan(ctx context.Context, f podFacts) (_ decision, err error) {
	if d := s.rules.decide(f); d.action != actionEvict {
		return d, nil
	}
	f.workload, err = s.workloadOf(ctx, f.Pod)
	return s.rules.decide(f), err
}

// liveCandidates lists the candidates of a node from the API server.
func (s *inspector) liveCandidates(ctx context.Context, node string) ([]candidate, error) {
	var list corev1.PodList
	if err := s.reader.List(ctx, &list, client.MatchingFields{nodeNameField: node}); err != nil {
		return nil, fmt.Errorf("listing the pods of node %s: %w", node, err)
	}
	return s.candidates(ctx, list.Items), nil
}

// candidates returns the pods that must leave the node, in a stable order.
func (s *inspector) candidates(ctx context.Context, pods []corev1.Pod) []candidate {
	var out []candidate
	for _, pod := range pods {
		if !s.rules.ignores(&pod) {
			pdbs, err := s.pdbsOf(ctx, &pod)
			overdue := pod.DeletionTimestamp != nil && s.now.After(pod.DeletionTimestamp.Time)
			out = append(out, candidate{Pod: &pod, pdbs: pdbs, pdbErr: err, budgeted: err != nil || len(pdbs) > 0, overdue: overdue})
		}
	}
	slices.SortFunc(out, func(a, b candidate) int { return strings.Compare(a.Namespace+"/"+a.Name, b.Namespace+"/"+b.Name) })
	return out
}

// pdbsOf returns the PodDisruptionBudgets that select a pod.
func (s *inspector) pdbsOf(ctx context.Context, pod *corev1.Pod) ([]policyv1.PodDisruptionBudget, error) {
	all, known := s.pdbs[pod.Namespace]
	if !known {
		mapping, err := s.reader.RESTMapper().RESTMapping(pdb.Kind)
		if err != nil {
			return nil, err
		}
		var list unstructured.UnstructuredList
		list.SetGroupVersionKind(mapping.GroupVersionKind)
		if err := s.reader.List(ctx, &list, client.InNamespace(pod.Namespace)); err != nil {
			return nil, err
		}
		all = make([]policyv1.PodDisruptionBudget, len(list.Items))
		for i, item := range list.Items {
			// v1beta1 has the same fields.
			if err := runtime.DefaultUnstructuredConverter.FromUnstructured(item.Object, &all[i]); err != nil {
				return nil, err
			}
		}
		s.pdbs[pod.Namespace] = all
	}
	return slices.DeleteFunc(slices.Clone(all), func(b policyv1.PodDisruptionBudget) bool {
		return !pdb.Covers(b.GroupVersionKind().Version, b.Spec.Selector, pod.Labels)
	}), nil
}

// startupTime is how long a new pod may be unready and still count as starting, which makes a surge unnecessary.
const startupTime = 30 * time.Second

// workload describes the Deployment of a ready pod, if a Bundle manages that Deployment.
// Any other pod has the zero value, and only the eviction API protects it.
type workload struct {
	*appsv1.Deployment
	// onlyReadyPod says that no other pod is both ready and certain to stay.
	onlyReadyPod bool
	// noDisruptionsAllowed says that a PDB allows no eviction even when all its pods are healthy.
	noDisruptionsAllowed bool
	// blockingPDB names such a PDB if an extra replica would not help.
	blockingPDB string
	// podStarting says that another pod should be available soon.
	podStarting bool
	// cannotSurge says why no replica can be added, or is empty.
	cannotSurge    string
	allowsDowntime bool
}

func ready(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

// deploymentOf returns the name of a pod's Deployment, if any: its ReplicaSet's name without the template hash.
func deploymentOf(pod *corev1.Pod) types.NamespacedName {
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil && owner.Kind == "ReplicaSet" {
		if name, ok := strings.CutSuffix(owner.Name, "-"+pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey]); ok {
			return types.NamespacedName{Namespace: pod.Namespace, Name: name}
		}
	}
	return types.NamespacedName{}
}

func (s *inspector) workloadOf(ctx context.Context, pod *corev1.Pod) (workload, error) {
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
	pdbs, err := s.pdbsOf(ctx, pod)
	if err != nil {
		return workload{}, err
	}

	// The Deployment's own count shows that its controller knows of the other pod, and has waited minReadySeconds.
	// If it wants just one, as after a surge or in a rollout, the other may be deleted at any moment.
	others := slices.ContainsFunc(pods, func(p corev1.Pod) bool { return p.UID != pod.UID && ready(&p) })
	w.onlyReadyPod = !others || min(w.Status.AvailableReplicas, wanted) < 2
	for _, b := range pdbs {
		if expected := b.Status.ExpectedPods; b.Status.ObservedGeneration == b.Generation && expected > 0 && b.Status.DesiredHealthy >= expected {
			w.noDisruptionsAllowed = true
			if !pdb.AllowsDisruption(b.Spec, int(expected)+1) {
				w.blockingPDB = b.Name
			}
		}
	}
	w.podStarting = w.onlyReadyPod && others || len(pods) < int(wanted) ||
		slices.ContainsFunc(pods, func(p corev1.Pod) bool { return !ready(&p) && s.now.Sub(p.CreationTimestamp.Time) < startupTime })
	w.allowsDowntime = w.Annotations[v1.AnnotationAllowDowntime] == "true" || pod.Annotations[v1.AnnotationAllowDowntime] == "true"
	if w.onlyReadyPod || w.noDisruptionsAllowed {
		w.cannotSurge, err = s.whyNoSurge(ctx, w.Deployment)
	}
	return w, err
}

// podsOf returns a Deployment's pods that have not finished, and are not terminating.
func (s *inspector) podsOf(ctx context.Context, d *appsv1.Deployment) ([]corev1.Pod, error) {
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

// whyNoSurge says why no replica may be added, or is empty. The text follows "the Deployment, which".
func (s *inspector) whyNoSurge(ctx context.Context, d *appsv1.Deployment) (string, error) {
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
		return "is no longer managed by its Bundle", nil
	case b.Spec.Suspend:
		return "is in the suspended Bundle " + b.Name, nil
	}
	return "", nil
}
