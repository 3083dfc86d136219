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
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"sheaf.dev/sheaf/internal/kube"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// catchUpTime is how long past its time a surge may wait for a ReplicaSet to notice an eviction.
const catchUpTime = time.Minute

// protect returns why a pod must not be evicted yet, if it must not, and starts a surge where that helps.
func (p *pass) protect(ctx context.Context, pod *corev1.Pod) (*v1.Blocker, error) {
	w, err := p.survey.workloadOf(ctx, pod)
	if err != nil || w.Deployment == nil {
		return nil, err
	}
	same := func(s v1.Surge) bool { return s.UID == w.UID }
	at := slices.IndexFunc(p.status.Surges, same)
	switch {
	case w.wedge != "":
		return w.wedged(pod), nil
	case at >= 0 && p.status.Surges[at].State == v1.SurgeExpired:
		w.unfit, w.settling = fmt.Sprintf("got no ready pod from a surge within %s", p.rules.expected), false
	// Two drains that each added a replica could not tell what to restore.
	case at >= 0, slices.ContainsFunc(p.otherSurges, same):
		if w.only {
			return surging(pod, w), nil
		}
	case w.needsSurge() && w.unfit == "":
		return surging(pod, w), p.surge(ctx, w.Deployment)
	}
	if w.guards() {
		return w.onlyPod(pod), nil
	}
	return nil, nil
}

func surging(pod *corev1.Pod, w workload) *v1.Blocker {
	return blocker(pod, v1.ReasonSurging, "waiting for an extra replica of Deployment %s to be ready on another node; if this lasts, see whether one has room for it", w.Name)
}

// surge records both counts, and only then adds a replica.
func (p *pass) surge(ctx context.Context, d *appsv1.Deployment) error {
	from := ptr.Deref(d.Spec.Replicas, 1)
	p.status.Surges = append(p.status.Surges, v1.Surge{
		Namespace: d.Namespace, Name: d.Name, UID: d.UID, From: from, To: from + 1,
		Declared: d.Annotations[v1.AnnotationReplicas], StartedAt: *kube.Timestamp(p.now), State: v1.SurgePlanned,
	})
	if err := p.save(ctx); err != nil {
		p.status.Surges = p.status.Surges[:len(p.status.Surges)-1]
		return err
	}
	surges.Inc()
	p.recorder.Eventf(p.drain, corev1.EventTypeNormal, string(v1.ReasonSurging), "Deployment %s/%s goes from %d to %d replicas", d.Namespace, d.Name, from, from+1)
	_, err := p.tend(ctx, &p.status.Surges[len(p.status.Surges)-1], true)
	return err
}

// tendSurges carries each surge on, or ends it. needed reports whether a Deployment still has pods to move.
func (p *pass) tendSurges(ctx context.Context, needed func(types.NamespacedName) bool) (err error) {
	var kept []v1.Surge
	for _, s := range p.status.Surges {
		over, failure := p.tend(ctx, &s, needed(types.NamespacedName{Namespace: s.Namespace, Name: s.Name}))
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

// tend brings a Deployment's count to what its surge calls for, unless someone else has changed it.
func (p *pass) tend(ctx context.Context, s *v1.Surge, needed bool) (over bool, err error) {
	if s.State == v1.SurgeExpired {
		return !needed, nil
	}
	var d appsv1.Deployment
	if err := p.server.Get(ctx, types.NamespacedName{Namespace: s.Namespace, Name: s.Name}, &d); client.IgnoreNotFound(err) != nil {
		return false, err
	}
	count := ptr.Deref(d.Spec.Replicas, 1)
	unscaled := s.State == v1.SurgePlanned && count == s.From
	age := p.now.Sub(s.StartedAt.Time)
	switch {
	case d.UID != s.UID, d.Annotations[v1.AnnotationReplicas] != s.Declared, count != s.To && !unscaled:
		return true, nil
	case needed && age < p.rules.expected:
		if err = p.scale(ctx, &d, s.To); err == nil {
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
// counts it. Until then, to scale down it would delete the new, ready pod.
func (p *pass) caughtUp(ctx context.Context, d *appsv1.Deployment) (bool, error) {
	pods, err := p.survey.podsOf(ctx, d)
	return len(pods) >= int(min(ptr.Deref(d.Spec.Replicas, 1), d.Status.Replicas)), err
}

// scale goes through the subresource, so that the Bundle's controller lets the count stand.
func (p *pass) scale(ctx context.Context, d *appsv1.Deployment, count int32) error {
	if ptr.Deref(d.Spec.Replicas, 1) == count {
		return nil
	}
	scale := &autoscalingv1.Scale{
		ObjectMeta: metav1.ObjectMeta{Namespace: d.Namespace, Name: d.Name, ResourceVersion: d.ResourceVersion},
		Spec:       autoscalingv1.ScaleSpec{Replicas: count},
	}
	return p.server.SubResource("scale").Update(ctx, d, client.WithSubResourceBody(scale), client.FieldOwner("sheaf-drain"))
}
