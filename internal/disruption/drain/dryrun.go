package drain

import (
	"context"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"sheaf.dev/sheaf/internal/disruption/surge"
	"sheaf.dev/sheaf/internal/kube/apierror"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// reasonRunningJob is the reason of a loss in a dry run.
const reasonRunningJob v1.Reason = "RunningJob"

// Forecast is what a drain of one node would do.
type Forecast struct {
	// Pods counts the pods that must leave.
	Pods int
	// Blockers with the reason Surging need no action from the user.
	Blockers []v1.Blocker
	// Losses are what the evictions would cost: an outage, local data, or a Job's progress.
	Losses []v1.Blocker
	// Deployments are those of the node's ready pods, each with why surge does not protect it, or "".
	Deployments map[types.NamespacedName]string
}

// DryRun says what a drain of a node would do now. It changes nothing. reader must have no cache.
func DryRun(ctx context.Context, reader client.Client, evictor surge.Evictor, rules Rules, node string, now time.Time) (Forecast, error) {
	s := newInspector(reader, reader, rules, now)
	candidates, err := s.liveCandidates(ctx, node)
	if err != nil {
		return Forecast{}, err
	}
	forecast, pods := Forecast{Pods: len(candidates), Deployments: map[types.NamespacedName]string{}}, map[string]*corev1.PodList{}
	for _, c := range candidates {
		c.setPDBs(s.pdbsOf(ctx, c.Pod))
		if c.pdbErr != nil && c.running() && c.evictable() {
			return Forecast{}, c.pdbErr
		}
		f := podFacts{candidate: c}
		d, err := s.plan(ctx, &f)
		if err == nil && pods[c.Namespace] == nil {
			pods[c.Namespace] = &corev1.PodList{}
			err = reader.List(ctx, pods[c.Namespace], client.InNamespace(c.Namespace))
		}
		if name := surge.DeploymentOf(c.Pod); err == nil && name.Name != "" && surge.Ready(c.Pod) {
			forecast.Deployments[name], err = s.whyUnprotected(ctx, name)
		}
		if err != nil {
			return Forecast{}, err
		}
		b := predict(c, d)
		if c.running() && (d.action == actionSurge || d.action == actionEvict && b == nil) {
			// A PDB's refusal is ignored if a surge would resolve it. A user who may not evict pods gets only the prediction.
			err := evictor.DryRun(ctx, c.Namespace, c.Name).Error()
			if err != nil && !podGone(err) && !apierror.Unauthorised(err) && (b == nil || !apierrors.HasStatusCause(err, policyv1.DisruptionBudgetCause)) {
				b = blocker(c.Pod, v1.ReasonRequestFailed, "the server would refuse its eviction: %v", err)
			}
		}
		if b != nil {
			forecast.Blockers = append(forecast.Blockers, *b)
		}
		forecast.Losses = append(forecast.Losses, losses(f, b, pods[c.Namespace].Items)...)
	}
	return forecast, nil
}

func (s *inspector) whyUnprotected(ctx context.Context, name types.NamespacedName) (string, error) {
	if !s.rules.surge {
		return "this drain does not surge", nil
	}
	var d appsv1.Deployment
	if err := s.reader.Get(ctx, name, &d); err != nil {
		return "the Deployment cannot be read: " + err.Error(), nil
	}
	return surge.WhyUnprotected(ctx, s.reader, &d, s.pdbs[name.Namespace])
}

// losses returns what evicting a pod would cost. predicted is the pod's blocker, or nil. pods are all pods of its namespace.
func losses(f podFacts, predicted *v1.Blocker, pods []corev1.Pod) (lost []v1.Blocker) {
	if predicted != nil && predicted.Reason == v1.ReasonLocalData {
		return nil
	}
	if volumes := f.emptyDirs(); len(volumes) > 0 {
		lost = append(lost, *blocker(f.Pod, v1.ReasonLocalData, "the data in its %s would be deleted", describeVolumes(volumes)))
	}
	switch owner := workloadName(f.Pod); {
	case owner == "", !f.running(), f.finished():
	case strings.HasPrefix(owner, "Job "):
		lost = append(lost, *blocker(f.Pod, reasonRunningJob, "%s would be interrupted, which counts against its backoffLimit", owner))
	case predicted == nil && goesDown(f, pods):
		lost = append(lost, *blocker(f.Pod, v1.ReasonOnlyReadyPod, "an outage: %s would have no ready pod until another starts", owner))
	}
	return lost
}

// workloadName is the kind and name of what controls a pod, or "".
func workloadName(pod *corev1.Pod) string {
	if name := surge.DeploymentOf(pod).Name; name != "" {
		return "Deployment " + name
	} else if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
		return owner.Kind + " " + owner.Name
	}
	return ""
}

// goesDown reports whether a pod is ready, and its workload would have no other ready pod during the drain's evictions.
func goesDown(f podFacts, pods []corev1.Pod) bool {
	// If surge or a PDB makes evictions wait for each other, a pod on the same node stays until another is ready.
	takesTurns := f.workload.Deployment != nil || slices.ContainsFunc(f.pdbs, func(b policyv1.PodDisruptionBudget) bool { return b.Status.DesiredHealthy > 0 })
	return surge.Ready(f.Pod) && !slices.ContainsFunc(pods, func(other corev1.Pod) bool {
		return other.UID != f.UID && surge.Ready(&other) && workloadName(&other) == workloadName(f.Pod) && (takesTurns || other.Spec.NodeName != f.Spec.NodeName)
	})
}

// predict returns the blocker that a dry run reports. It adds what a drain learns
// only by carrying out the decision: the server's answer, and whether the pod comes back.
func predict(c candidate, d decision) *v1.Blocker {
	switch {
	case !c.running() || !c.evictable():
		return d.blocker
	case c.Status.Phase == corev1.PodRunning && len(c.pdbs) > 1:
		return refusedByPDB(c) // Neither waiting nor a surge would help.
	case d.action == actionSurge:
		return blocker(c.Pod, v1.ReasonSurging, "Deployment %s would get a replacement for the pod first", surge.DeploymentOf(c.Pod).Name)
	case d.action == actionWait:
		return d.blocker
	case len(c.pdbs) == 1 && c.pdbs[0].Status.DisruptionsAllowed == 0 && !exempt(c.Pod, c.pdbs[0]):
		return refusedByPDB(c)
	case toleratesCordon(c.Pod) && ownerOf(c.Pod) != "":
		return returnsToNode(c.Pod)
	}
	return nil
}

// exempt reports whether the server evicts a pod even if its PDB allows no disruption.
func exempt(pod *corev1.Pod, b policyv1.PodDisruptionBudget) bool {
	always := ptr.Deref(b.Spec.UnhealthyPodEvictionPolicy, "") == policyv1.AlwaysAllow
	return pod.Status.Phase != corev1.PodRunning || !surge.Ready(pod) && (always || b.Status.CurrentHealthy >= b.Status.DesiredHealthy)
}
