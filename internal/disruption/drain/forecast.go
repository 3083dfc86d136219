package drain

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// Forecast says what would hold up a drain of the node now, and changes nothing.
// A blocker with reason Surging would be dealt with unattended. reader must have no cache.
func Forecast(ctx context.Context, reader client.Client, rules Rules, node string, now time.Time) (pods int, blockers []v1.Blocker, err error) {
	all, err := podsOn(ctx, reader, node)
	if err != nil {
		return 0, nil, err
	}
	s := newSurvey(reader, rules, now)
	candidates := s.candidates(ctx, all)
	for _, c := range candidates {
		b, err := s.foresee(ctx, c)
		if err != nil {
			return 0, nil, err
		} else if b != nil {
			blockers = append(blockers, *b)
		}
	}
	return len(candidates), blockers, nil
}

func (s *survey) foresee(ctx context.Context, c candidate) (*v1.Blocker, error) {
	if s.rules.choose(c, 0) == nil {
		return stuck(c), nil
	}
	covering, err := s.covering(ctx, c.Pod)
	if err != nil {
		return nil, err
	}
	w, err := s.workloadOf(ctx, c.Pod)
	switch {
	case err != nil:
		return nil, err
	case c.Status.Phase == corev1.PodRunning && len(covering) > 1:
		return overBudget(c.Pod, covering), nil
	case w.wedge != "":
		return w.wedged(c.Pod), nil
	case w.needsSurge() && w.unfit == "":
		return blocker(c.Pod, v1.ReasonSurging, "Deployment %s would get an extra replica first", w.Name), nil
	case w.guards():
		return w.onlyPod(c.Pod), nil
	case len(covering) == 1 && covering[0].Status.DisruptionsAllowed == 0 && !exempt(c.Pod, covering[0]):
		return overBudget(c.Pod, covering), nil
	case toleratesCordon(c.Pod) && metav1.GetControllerOfNoCopy(c.Pod) != nil:
		return returning(c.Pod), nil
	}
	return nil, nil
}

// exempt reports whether the server evicts a pod without spending its budget.
func exempt(pod *corev1.Pod, b policyv1.PodDisruptionBudget) bool {
	always := b.Spec.UnhealthyPodEvictionPolicy != nil && *b.Spec.UnhealthyPodEvictionPolicy == policyv1.AlwaysAllow
	return pod.Status.Phase != corev1.PodRunning || !ready(pod) && (always || b.Status.CurrentHealthy >= b.Status.DesiredHealthy)
}
