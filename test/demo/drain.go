package main

import (
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
)

const (
	shopPods = "app=shop"
	podTable = "custom-columns=NAME:.metadata.name,NODE:.spec.nodeName,STATUS:.status.phase"
)

func drainNode(t *terminal) {
	t.kubectl("scale", "deployment/shop", "--replicas=1")
	t.expect("pods", "{.items[*].status.phase}", "Running")
	t.kubectl("get", "pods", "-o", podTable)
	if t.err != nil {
		return
	}
	t.err = func() error {
		client, err := kubernetes.NewForConfig(t.cluster.Config)
		if err != nil {
			return err
		}
		pods := client.CoreV1().Pods(metav1.NamespaceDefault)
		before, err := pods.List(t.ctx, metav1.ListOptions{LabelSelector: shopPods})
		if err != nil {
			return err
		}
		changes, err := pods.Watch(t.ctx, metav1.ListOptions{LabelSelector: shopPods, ResourceVersion: before.ResourceVersion, TimeoutSeconds: new(int64(2 * patience.Seconds()))})
		if err != nil {
			return err
		}
		defer changes.Stop()
		return showDrain(t, before.Items[0], changes)
	}()
	t.ok("a ready pod was there throughout, the count stayed 1, and the node is in service again")
}

func showDrain(t *terminal, only corev1.Pod, changes watch.Interface) error {
	node := only.Spec.NodeName
	t.sheaf(0, "drain", node, "--dry-run")
	t.kubectl("drain", node, "--timeout=2m")
	t.expect("deployment/shop", "{.spec.replicas} {.status.replicas} {.status.availableReplicas}", "1 1 1")
	t.kubectl("get", "events", "--field-selector", "involvedObject.kind=Deployment,source=sheaf", "-o", "custom-columns=REASON:.reason,MESSAGE:.message")
	t.kubectl("get", "pods", "-o", podTable)
	t.kubectl("uncordon", node)
	t.expect("node/"+node, "{.spec.unschedulable}", "")
	if t.err != nil {
		return t.err
	}
	last, err := t.output(t.ctx, "get", "pods", "-l", shopPods, "-o", "jsonpath={.items[0].metadata.uid}")
	if err != nil {
		return err
	}
	return replay(changes, only, types.UID(last))
}

// replay prints each change in the number of ready pods, until the first pod has
// gone and the last is the only one ready. It fails if ever there was none.
func replay(changes watch.Interface, first corev1.Pod, last types.UID) error {
	fmt.Printf("\nWhat a watch on the pods saw:\n  1 ready: %s on %s\n", first.Name, first.Spec.NodeName)
	ready := sets.New(first.UID)
	for event := range changes.ResultChan() {
		pod, ok := event.Object.(*corev1.Pod)
		if !ok {
			break
		}
		is := event.Type != watch.Deleted && pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
			return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
		})
		switch was := ready.Has(pod.UID); {
		case is && !was:
			fmt.Printf("  %d ready: %s is up on %s\n", ready.Insert(pod.UID).Len(), pod.Name, pod.Spec.NodeName)
		case was && !is:
			fmt.Printf("  %d ready: %s leaves %s\n", ready.Delete(pod.UID).Len(), pod.Name, pod.Spec.NodeName)
		}
		if ready.Len() == 0 {
			return errors.New("no pod was ready")
		} else if ready.Equal(sets.New(last)) {
			return nil
		}
	}
	return errors.New("the watch on the pods ended early")
}
