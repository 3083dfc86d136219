// Package pods finds the pod that keeps a workload from being ready, for the controller and for "sheaf status".
package pods

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"sheaf.dev/sheaf/internal/disruption/pdb"
	"sheaf.dev/sheaf/internal/kube/paged"
)

const pageSize = 100

// schedulerSuffix matches what the scheduler appends after the cause: the remedies that did not help.
var schedulerSuffix = regexp.MustCompile(` (no new claims to deallocate|preemption:).*`)

// Problem is why a pod is not ready.
type Problem struct {
	Name    string `json:"name"`
	Message string `json:"message"`
	Fix     string `json:"cure"`
}

func (p Problem) String() string {
	return fmt.Sprintf("Pod %s: %s. Fix: %s", p.Name, strings.TrimSuffix(p.Message, "."), p.Fix)
}

// Find returns the worst problem among the pods of a built-in workload, or nil. Of equally bad problems it
// returns that of the newest pod, which has the current spec.
func Find(ctx context.Context, server client.Reader, workload *unstructured.Unstructured) (worst *Problem, err error) {
	var newest time.Time
	worstIsSlight := true
	revision, _, _ := unstructured.NestedString(workload.Object, "status", "updateRevision")
	visit := func(pod *corev1.Pod) {
		message, fix, slight := diagnose(pod)
		if message == "" || pod.DeletionTimestamp != nil || !isOf(pod, workload) || slight && !worstIsSlight || slight == worstIsSlight && pod.CreationTimestamp.Time.Before(newest) {
			return
		}
		if revision != "" && pod.Labels[appsv1.ControllerRevisionHashLabelKey] != revision {
			fix = fmt.Sprintf("it has another template, and the StatefulSet waits for it to be ready; delete it: kubectl delete pod -n %s %s", pod.Namespace, pod.Name)
		}
		worst, worstIsSlight, newest = &Problem{pod.Name, message, fix}, slight, pod.CreationTimestamp.Time
	}

	var selector labels.Selector
	switch workload.GetKind() {
	case "Pod":
		var pod corev1.Pod
		err = runtime.DefaultUnstructuredConverter.FromUnstructured(workload.Object, &pod)
		visit(&pod)
		return worst, err
	case "ReplicationController":
		set, _, _ := unstructured.NestedStringMap(workload.Object, "spec", "selector")
		selector = labels.SelectorFromSet(set)
	default:
		if selector, err = pdb.Selector(workload); err != nil {
			return nil, err
		}
	}
	err = paged.Each(ctx, server, &corev1.PodList{}, pageSize, visit, client.InNamespace(workload.GetNamespace()), client.MatchingLabelsSelector{Selector: selector})
	return worst, err
}

// isOf reports whether a pod belongs to the workload. The selector may also match the pods of another workload.
func isOf(pod *corev1.Pod, workload *unstructured.Unstructured) bool {
	owner := metav1.GetControllerOfNoCopy(pod)
	return owner == nil || owner.UID == workload.GetUID() || pod.UID == workload.GetUID() ||
		workload.GetKind() == "Deployment" && owner.Name == workload.GetName()+"-"+pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey]
}

var aboutStorage = regexp.MustCompile(`(?i)persistent ?volume|volume node affinity|volume zone|free storage`)

func schedulingFix(pod *corev1.Pod, cause string) string {
	switch {
	case len(pod.Spec.SchedulingGates) > 0:
		return "find the controller that removes its scheduling gate " + pod.Spec.SchedulingGates[0].Name
	case !aboutStorage.MatchString(cause):
		return "add or free a node that fits, or loosen the pod's requests, node selector or affinity"
	}
	command := "kubectl describe pvc -n " + pod.Namespace
	for _, v := range pod.Spec.Volumes {
		if v.PersistentVolumeClaim != nil {
			command += " " + v.PersistentVolumeClaim.ClaimName
		}
	}
	return "its claim needs a StorageClass that can provide it, or a PersistentVolume that fits; see why it has none: " + command
}

// diagnose returns an empty message if nothing is wrong. slight says that the pod may only need more time.
func diagnose(pod *corev1.Pod) (message, fix string, slight bool) {
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.PodScheduled && c.Status == corev1.ConditionFalse {
			cause := schedulerSuffix.ReplaceAllString(c.Message, "")
			return "it cannot be scheduled: " + cause, schedulingFix(pod, cause), false
		}
	}
	for _, c := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		logs := fmt.Sprintf("read its log: kubectl logs -n %s %s -c %s", pod.Namespace, pod.Name, c.Name)
		waiting, ended, last := cmp.Or(c.State.Waiting, &corev1.ContainerStateWaiting{}), c.State.Terminated, c.LastTerminationState.Terminated
		// The message is the same in each phase of a crash loop or of a pull's backoff, so that the status does not flap.
		switch {
		case c.Ready:
		case slices.Contains([]string{"ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull"}, waiting.Reason):
			return fmt.Sprintf("container %s cannot pull %s", c.Name, c.Image),
				fmt.Sprintf("correct the image's name or tag, or give the pod an image pull secret; for the registry's answer, run: kubectl describe pod -n %s %s", pod.Namespace, pod.Name), false
		case waiting.Reason == "CrashLoopBackOff" && last == nil:
			return fmt.Sprintf("container %s keeps crashing", c.Name), logs + " --previous", false
		case waiting.Reason == "CrashLoopBackOff", c.RestartCount > 1 && last != nil && pod.Status.Phase != corev1.PodSucceeded && (ended == nil || ended.ExitCode != 0):
			return fmt.Sprintf("container %s keeps crashing, with exit code %d (%s)", c.Name, last.ExitCode, last.Reason), logs + " --previous", false
		case waiting.Reason == "ContainerCreating":
			message, fix = fmt.Sprintf("container %s is still being created", c.Name), fmt.Sprintf("wait, or look for a volume that cannot be mounted: kubectl describe pod -n %s %s", pod.Namespace, pod.Name)
		case waiting.Reason != "" && waiting.Reason != "PodInitializing":
			return fmt.Sprintf("container %s cannot start: %s", c.Name, cmp.Or(waiting.Message, waiting.Reason)), "add what it lacks, or correct the pod template", false
		case ended != nil && ended.ExitCode != 0:
			return fmt.Sprintf("container %s exited with code %d (%s)", c.Name, ended.ExitCode, ended.Reason), logs, false
		case c.State.Running != nil && pod.Status.Phase == corev1.PodRunning:
			message, fix = fmt.Sprintf("container %s runs, but has not passed its readiness probe", c.Name), "wait, or "+logs
		case c.State.Running != nil:
			message, fix = fmt.Sprintf("init container %s has not finished", c.Name), "wait, or "+logs
		}
	}
	return message, fix, true
}
