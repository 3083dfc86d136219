package drain

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// cordonedBy returns the UIDs of the drains that have cordoned a node. They are written on the node in the same
// request as the cordon, so a crash cannot lose them, and the last drain knows whether to uncordon.
func cordonedBy(node *corev1.Node) []string {
	return strings.FieldsFunc(node.Annotations[v1.AnnotationDrains], func(r rune) bool { return r == ',' })
}

func isCordonedBy(node *corev1.Node, drain types.UID) bool {
	return node.Spec.Unschedulable && slices.Contains(cordonedBy(node), string(drain))
}

func cordon(node *corev1.Node, drain types.UID) {
	others := slices.DeleteFunc(cordonedBy(node), func(uid string) bool { return uid == string(drain) })
	if !node.Spec.Unschedulable {
		// If other drains are listed, someone has uncordoned the node since, so they no longer count.
		node.Spec.Unschedulable, others = true, nil
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, v1.AnnotationCordoned, "true")
	}
	metav1.SetMetaDataAnnotation(&node.ObjectMeta, v1.AnnotationDrains, strings.Join(append(others, string(drain)), ","))
}

// uncordon takes the drain off the node's list. The last drain makes the node schedulable, unless it was cordoned before any drain.
func uncordon(node *corev1.Node, drain types.UID) {
	all := cordonedBy(node)
	switch others := slices.DeleteFunc(slices.Clone(all), func(uid string) bool { return uid == string(drain) }); {
	case len(others) == len(all):
	case len(others) > 0:
		node.Annotations[v1.AnnotationDrains] = strings.Join(others, ",")
	default:
		node.Spec.Unschedulable = node.Spec.Unschedulable && node.Annotations[v1.AnnotationCordoned] == ""
		delete(node.Annotations, v1.AnnotationDrains)
		delete(node.Annotations, v1.AnnotationCordoned)
	}
}

// changeNode applies cordon or uncordon, and returns the node as readNode does.
func (p *pass) changeNode(ctx context.Context, n v1.NodeStatus, change func(*corev1.Node, types.UID)) (node *corev1.Node, err error) {
	err = retry.RetryOnConflict(retry.DefaultRetry, func() error {
		node, err = readNode(ctx, p.server, n)
		if node == nil {
			return err
		}
		before := node.DeepCopy()
		change(node, p.drain.UID)
		if node.Spec.Unschedulable == before.Spec.Unschedulable && slices.Equal(cordonedBy(node), cordonedBy(before)) {
			return nil
		}
		return p.server.Patch(ctx, node, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
	})
	return node, err
}
