package drain

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"sheaf.dev/sheaf/internal/disruption/pdb"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// survey reads what bears on the pods of a node, for one pass. It reads from the
// server: a cache that lags could make a last pod look like one of two.
type survey struct {
	// reader must have no cache.
	reader  client.Client
	rules   Rules
	now     time.Time
	budgets map[string][]policyv1.PodDisruptionBudget // by namespace
}

func newSurvey(reader client.Client, rules Rules, now time.Time) *survey {
	return &survey{reader, rules, now, map[string][]policyv1.PodDisruptionBudget{}}
}

// candidates returns the pods that have to go, in a stable order.
func (s *survey) candidates(ctx context.Context, pods []*corev1.Pod) []candidate {
	var out []candidate
	for _, pod := range pods {
		if !s.rules.leaves(pod) {
			covering, err := s.covering(ctx, pod)
			overdue := pod.DeletionTimestamp != nil && s.now.After(pod.DeletionTimestamp.Time)
			out = append(out, candidate{Pod: pod, budgeted: err != nil || len(covering) > 0, overdue: overdue})
		}
	}
	slices.SortFunc(out, func(a, b candidate) int { return strings.Compare(a.Namespace+"/"+a.Name, b.Namespace+"/"+b.Name) })
	return out
}

// covering returns the budgets that cover a pod.
func (s *survey) covering(ctx context.Context, pod *corev1.Pod) ([]policyv1.PodDisruptionBudget, error) {
	all, known := s.budgets[pod.Namespace]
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
		s.budgets[pod.Namespace] = all
	}
	return slices.DeleteFunc(slices.Clone(all), func(b policyv1.PodDisruptionBudget) bool {
		return !pdb.Covers(b.GroupVersionKind().Version, b.Spec.Selector, pod.Labels)
	}), nil
}

func blocker(pod *corev1.Pod, reason v1.Reason, format string, args ...any) *v1.Blocker {
	return &v1.Blocker{Namespace: pod.Namespace, Pod: pod.Name, Reason: reason, Message: fmt.Sprintf(format, args...)}
}

// stuck says why a pod for which no strategy is due holds the node up, if it does.
func stuck(c candidate) *v1.Blocker {
	force := "force.after"
	if c.budgeted {
		force = "force.budgetedAfter"
	}
	switch {
	case c.running():
		return blocker(c.Pod, v1.ReasonNoController, "nothing would create it again; delete it yourself, or set %s", force)
	case !c.overdue:
		return nil
	case len(c.Finalizers) > 0:
		return blocker(c.Pod, v1.ReasonTerminating, "it waits for the finalizers %s; see to those, or set %s", strings.Join(c.Finalizers, ", "), force)
	}
	return blocker(c.Pod, v1.ReasonTerminating, "it is terminating past its grace period; look at the node's kubelet, or set %s", force)
}

func returning(pod *corev1.Pod) *v1.Blocker {
	return blocker(pod, v1.ReasonToleratesCordon,
		"it comes back to the cordoned node; remove its toleration or nodeName, or add its namespace to ignoredNamespacePatterns")
}

func toleratesCordon(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Spec.Tolerations, func(t corev1.Toleration) bool {
		return (t.Effect == "" || t.Effect == corev1.TaintEffectNoSchedule) && t.Value == "" &&
			(t.Key == corev1.TaintNodeUnschedulable || t.Key == "" && t.Operator == corev1.TolerationOpExists)
	})
}

// refusal explains an eviction or a delete that the server turned down.
func (s *survey) refusal(ctx context.Context, pod *corev1.Pod, err error) *v1.Blocker {
	covering, _ := s.covering(ctx, pod)
	_, spent := apierrors.StatusCause(err, policyv1.DisruptionBudgetCause)
	if len(covering) > 1 && apierrors.IsInternalError(err) || len(covering) == 1 && (spent || apierrors.IsTooManyRequests(err)) {
		return overBudget(pod, covering)
	}
	return blocker(pod, v1.ReasonRequestFailed, "%v; trying again", err)
}

func overBudget(pod *corev1.Pod, covering []policyv1.PodDisruptionBudget) *v1.Blocker {
	b := covering[0]
	if len(covering) > 1 {
		return blocker(pod, v1.ReasonDisruptionBudget, "budgets %s and %s both cover it, so it cannot be evicted at all; remove one", b.Name, covering[1].Name)
	}
	return blocker(pod, v1.ReasonDisruptionBudget, "budget %s allows no eviction: it needs %d healthy pods, and has %d; wait for more, or loosen it",
		b.Name, b.Status.DesiredHealthy, b.Status.CurrentHealthy)
}

// vanished reports that the pod is gone, or that another has its name.
func vanished(err error) bool { return apierrors.IsNotFound(err) || apierrors.IsConflict(err) }

func podsOn(ctx context.Context, reader client.Reader, node string) ([]*corev1.Pod, error) {
	var list corev1.PodList
	if err := reader.List(ctx, &list, client.MatchingFields{nodeNameField: node}); err != nil {
		return nil, fmt.Errorf("listing the pods of node %s: %w", node, err)
	}
	pods := make([]*corev1.Pod, len(list.Items))
	for i := range list.Items {
		pods[i] = &list.Items[i]
	}
	return pods, nil
}
