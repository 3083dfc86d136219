package explain

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"sheaf.dev/sheaf/internal/bundle/inventory"
	"sheaf.dev/sheaf/internal/bundle/label"
	"sheaf.dev/sheaf/internal/disruption/pdb"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// schedulerSuffix matches what the scheduler appends after the cause: the remedies that did not help.
var schedulerSuffix = regexp.MustCompile(` (no new claims to deallocate|preemption:).*`)

// PodProblem is why a pod is not ready.
type PodProblem struct {
	Name    string `json:"name"`
	Message string `json:"message"`
	Fix     string `json:"cure"`
}

// findPodProblem returns nil also if the user may not read the pods. The Bundle's own message is then shown alone.
func findPodProblem(ctx context.Context, cluster client.Reader, bundleNamespace string, r v1.ResourceStatus) *PodProblem {
	kind, namespace := inventory.KindOf(r), cmp.Or(r.Namespace, bundleNamespace)
	var selection client.ListOption = client.MatchingFields{metav1.ObjectNameField: r.ObjectName}
	var revision string // of a StatefulSet's current template
	if kind.GroupKind().String() != "Pod" {
		if r.UID == "" || label.Template(kind.GroupKind()) == nil {
			return nil
		}
		workload := &unstructured.Unstructured{}
		workload.SetGroupVersionKind(kind)
		if err := cluster.Get(ctx, client.ObjectKey{Namespace: namespace, Name: r.ObjectName}, workload); err != nil {
			return nil
		}
		selector, err := pdb.Selector(workload)
		if err != nil {
			return nil
		}
		selection = client.MatchingLabelsSelector{Selector: selector}
		revision, _, _ = unstructured.NestedString(workload.Object, "status", "updateRevision")
	}

	var pods corev1.PodList
	if err := cluster.List(ctx, &pods, client.InNamespace(namespace), selection); err != nil {
		return nil
	}
	// The newest pods are those of the current spec.
	slices.SortStableFunc(pods.Items, func(a, b corev1.Pod) int { return b.CreationTimestamp.Compare(a.CreationTimestamp.Time) })
	for _, pod := range pods.Items {
		if message, fix := diagnose(&pod); message != "" && pod.DeletionTimestamp == nil {
			if revision != "" && pod.Labels[appsv1.ControllerRevisionHashLabelKey] != revision {
				fix = fmt.Sprintf("it has an earlier template, and the StatefulSet waits for it to be ready; run: kubectl delete pod -n %s %s", pod.Namespace, pod.Name)
			}
			return &PodProblem{pod.Name, message, fix}
		}
	}
	return nil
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

func diagnose(pod *corev1.Pod) (message, fix string) {
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.PodScheduled && c.Status == corev1.ConditionFalse {
			cause := schedulerSuffix.ReplaceAllString(c.Message, "")
			return "it cannot be scheduled: " + cause, schedulingFix(pod, cause)
		}
	}
	for _, c := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		logs := fmt.Sprintf("read its log: kubectl logs -n %s %s -c %s", pod.Namespace, pod.Name, c.Name)
		waiting, ended := cmp.Or(c.State.Waiting, &corev1.ContainerStateWaiting{}), c.State.Terminated
		switch waiting.Reason {
		case "", "ContainerCreating", "PodInitializing":
		case "ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull":
			return fmt.Sprintf("container %s cannot pull %s: %s", c.Name, c.Image, cmp.Or(waiting.Message, waiting.Reason)),
				"correct the image's name or tag, or give the pod an image pull secret"
		case "CrashLoopBackOff":
			return fmt.Sprintf("container %s keeps crashing", c.Name), logs + " --previous"
		default:
			return fmt.Sprintf("container %s cannot start: %s", c.Name, cmp.Or(waiting.Message, waiting.Reason)), "add what it lacks, or correct the pod template"
		}
		switch {
		case ended != nil && ended.ExitCode != 0:
			return fmt.Sprintf("container %s exited with code %d (%s)", c.Name, ended.ExitCode, ended.Reason), logs
		case c.State.Running != nil && !c.Ready && pod.Status.Phase == corev1.PodRunning:
			message, fix = fmt.Sprintf("container %s runs, but has not passed its readiness probe", c.Name), "wait, or "+logs
		}
	}
	return message, fix
}
