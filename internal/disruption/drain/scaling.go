package drain

import (
	"context"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"sheaf.dev/sheaf/internal/disruption/surge"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// catchUpTime is how long after its deadline a surge may wait for a ReplicaSet to notice an eviction.
const catchUpTime = time.Minute

// isScaling reports whether a surge works by raising the Deployment's replica count, as in an earlier
// release of Sheaf. Sheaf no longer starts such surges, but finishes those that exist.
func isScaling(s v1.Surge) bool { return s.Pod == "" }

func (p *pass) scalings() []v1.Surge {
	return slices.DeleteFunc(slices.Clone(p.status.Surges), func(s v1.Surge) bool { return !isScaling(s) })
}

// syncScalings continues each scaling whose Deployment may still have pods to move, and ends the others.
func (p *pass) syncScalings(ctx context.Context) (err error) {
	var kept []v1.Surge
	for _, s := range p.scalings() {
		needed := p.uncertain || p.present.Has(types.NamespacedName{Namespace: s.Namespace, Name: s.Name})
		over, failure := p.syncScaling(ctx, &s, needed)
		if failure != nil {
			err = fmt.Errorf("scaling Deployment %s/%s: %w", s.Namespace, s.Name, failure)
		}
		if !over || failure != nil {
			kept = append(kept, s)
		}
	}
	p.status.Surges = kept
	return err
}

// syncScaling scales a Deployment up or back down, unless another client has changed its replica count.
func (p *pass) syncScaling(ctx context.Context, s *v1.Surge, needed bool) (over bool, err error) {
	if s.State == v1.SurgeExpired {
		return !needed, nil
	}
	var d appsv1.Deployment
	if err := p.server.Get(ctx, types.NamespacedName{Namespace: s.Namespace, Name: s.Name}, &d); client.IgnoreNotFound(err) != nil {
		return false, err
	}
	count := surge.Replicas(&d)
	unscaled := s.State == v1.SurgePlanned && count == s.From
	age := p.now.Sub(s.StartedAt.Time)
	switch {
	case d.UID != s.UID, d.Annotations[v1.AnnotationReplicas] != s.Declared, count != s.To && !unscaled:
		return true, nil
	case needed && age < p.rules.expected:
		err := p.scale(ctx, &d, s.To)
		if err == nil {
			s.State = v1.SurgeActive
		}
		return false, err
	}

	if caughtUp, err := p.caughtUp(ctx, &d); err != nil || !caughtUp && age < p.rules.expected+catchUpTime {
		return false, err
	}
	if err := p.scale(ctx, &d, s.From); err != nil || !needed {
		return true, err
	}
	s.State = v1.SurgeExpired
	p.recorder.Eventf(p.drain, corev1.EventTypeWarning, "SurgeExpired", "Deployment %s/%s is back at %d replicas: the extra one did not help within %s", s.Namespace, s.Name, s.From, p.rules.expected)
	return false, nil
}

// caughtUp reports that the ReplicaSet has replaced the evicted pod, or no longer
// counts it. Until then, scaling down would delete the new, ready pod.
func (p *pass) caughtUp(ctx context.Context, d *appsv1.Deployment) (bool, error) {
	pods, err := surge.PodsOf(ctx, p.server, d)
	return len(pods) >= int(min(surge.Replicas(d), d.Status.Replicas)), err
}

// scale uses the scale subresource, so that the Bundle controller does not revert the replica count.
func (p *pass) scale(ctx context.Context, d *appsv1.Deployment, count int32) error {
	if surge.Replicas(d) == count {
		return nil
	}
	scale := &autoscalingv1.Scale{
		ObjectMeta: metav1.ObjectMeta{Namespace: d.Namespace, Name: d.Name, ResourceVersion: d.ResourceVersion},
		Spec:       autoscalingv1.ScaleSpec{Replicas: count},
	}
	return p.server.SubResource("scale").Update(ctx, d, client.WithSubResourceBody(scale), client.FieldOwner("sheaf-drain"))
}
