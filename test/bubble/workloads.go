package bubble

import (
	"fmt"
	"reflect"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"sheaf.dev/sheaf/internal/testcluster"
)

// No workload has pods here. Each is ready at once, unless its template has testcluster.PodLabel.

// A Job whose image has one of these words fails, or runs until the test ends it. Any other succeeds at once.
const (
	Fails = "fails"
	Hangs = "hangs"
)

func readyOf(replicas int32, template corev1.PodTemplateSpec) int32 {
	if template.Labels[testcluster.PodLabel] != "" {
		return 0
	}
	return replicas
}

func (c *Cluster) runDeployment(k Key, obj *Object) {
	const revisionKey = "deployment.kubernetes.io/revision"
	d := typed[appsv1.Deployment](c, obj)
	if d.Status.ObservedGeneration == d.Generation {
		return
	}
	if had := c.rollouts[d.UID]; len(had) == 0 || !reflect.DeepEqual(had[len(had)-1], d.Spec.Template) {
		c.rollouts[d.UID] = append(had, d.Spec.Template)
	}
	c.patch(k, fmt.Sprintf(`{metadata: {annotations: {%s: "%d"}}, status: {observedGeneration: %d, replicas: %d, updatedReplicas: %[4]d, readyReplicas: %d, availableReplicas: %[5]d,
  conditions: [{type: Available, status: "True"}, {type: Progressing, status: "True", reason: NewReplicaSetAvailable}]}}`,
		revisionKey, len(c.rollouts[d.UID]), d.Generation, *d.Spec.Replicas, readyOf(*d.Spec.Replicas, d.Spec.Template)), "status")
}

func (c *Cluster) runStatefulSet(k Key, obj *Object) {
	if s := typed[appsv1.StatefulSet](c, obj); s.Status.ObservedGeneration != s.Generation {
		c.patch(k, fmt.Sprintf(`status: {observedGeneration: %d, currentRevision: r%[1]d, updateRevision: r%[1]d, replicas: %d, currentReplicas: %[2]d, updatedReplicas: %[2]d,
  readyReplicas: %d, availableReplicas: %[3]d}`, s.Generation, *s.Spec.Replicas, readyOf(*s.Spec.Replicas, s.Spec.Template)), "status")
	}
}

// runDaemonSet reports a cluster with no nodes, or two pods that never turn ready.
func (c *Cluster) runDaemonSet(k Key, obj *Object) {
	if d := typed[appsv1.DaemonSet](c, obj); d.Status.ObservedGeneration != d.Generation {
		c.patch(k, fmt.Sprintf("status: {observedGeneration: %d, desiredNumberScheduled: %d}", d.Generation, 2-readyOf(2, d.Spec.Template)), "status")
	}
}

func (c *Cluster) runPod(k Key, obj *Object) {
	pod := typed[corev1.Pod](c, obj)
	switch fate := pod.Labels[testcluster.PodLabel]; {
	case pod.Status.Phase != corev1.PodPending:
	case fate == testcluster.PodFail:
		c.patch(k, "status: {phase: Failed}", "status")
	case fate == "":
		c.patch(k, `status: {phase: Running, conditions: [{type: Ready, status: "True"}]}`, "status")
	}
}

func (c *Cluster) runJob(k Key, obj *Object) {
	job := typed[batchv1.Job](c, obj)
	if job.Status.StartTime != nil || ptr.Deref(job.Spec.Suspend, false) || ptr.Deref(job.Spec.Parallelism, 1) == 0 {
		return
	}
	c.patch(k, fmt.Sprintf("status: {startTime: %q, active: 1, ready: 1}", timestamp()), "status")
	if image := job.Spec.Template.Spec.Containers[0].Image; !strings.Contains(image, Hangs) {
		c.FinishJob(k, !strings.Contains(image, Fails))
	}
}

// FinishJob ends a Job, if it is running.
func (c *Cluster) FinishJob(k Key, succeeds bool) {
	if obj := c.Stored(k); obj == nil || typed[batchv1.Job](c, obj).Status.Active == 0 {
		return
	}
	status := `failed: 1, conditions: [{type: FailureTarget, status: "True"}, {type: Failed, status: "True"}]`
	if succeeds {
		status = fmt.Sprintf(`succeeded: 1, completionTime: %q, conditions: [{type: SuccessCriteriaMet, status: "True"}, {type: Complete, status: "True"}]`, timestamp())
	}
	c.patch(k, "status: {active: 0, ready: 0, "+status+"}", "status")
}

func timestamp() string { return time.Now().UTC().Format(time.RFC3339) }
