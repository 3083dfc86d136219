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

// Who holds a node is written on the node, in the same request as the cordon. So
// no crash loses it, and the last drain to let go knows whether to uncordon.

func holders(node *corev1.Node) []string {
	return strings.FieldsFunc(node.Annotations[v1.AnnotationDrains], func(r rune) bool { return r == ',' })
}

func holds(node *corev1.Node, drain types.UID) bool {
	return node.Spec.Unschedulable && slices.Contains(holders(node), string(drain))
}

func take(node *corev1.Node, drain types.UID) {
	others := slices.DeleteFunc(holders(node), func(uid string) bool { return uid == string(drain) })
	if !node.Spec.Unschedulable {
		// Someone's uncordon has ended the others' holds.
		node.Spec.Unschedulable, others = true, nil
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, v1.AnnotationCordoned, "true")
	}
	metav1.SetMetaDataAnnotation(&node.ObjectMeta, v1.AnnotationDrains, strings.Join(append(others, string(drain)), ","))
}

func release(node *corev1.Node, drain types.UID) {
	all := holders(node)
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

func nodeReady(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
}

// readNode returns nil if the node is gone, or another has its name.
func readNode(ctx context.Context, reader client.Reader, n v1.NodeStatus) (*corev1.Node, error) {
	var node corev1.Node
	if err := reader.Get(ctx, types.NamespacedName{Name: n.Name}, &node); err != nil || node.UID != n.UID {
		return nil, client.IgnoreNotFound(err)
	}
	return &node, nil
}

// changeNode applies take or release, and returns the node as readNode does.
func (p *pass) changeNode(ctx context.Context, n v1.NodeStatus, change func(*corev1.Node, types.UID)) (node *corev1.Node, err error) {
	err = retry.RetryOnConflict(retry.DefaultRetry, func() error {
		if node, err = readNode(ctx, p.server, n); node == nil {
			return err
		}
		before := node.DeepCopy()
		if change(node, p.drain.UID); node.Spec.Unschedulable == before.Spec.Unschedulable && slices.Equal(holders(node), holders(before)) {
			return nil
		}
		return p.server.Patch(ctx, node, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
	})
	return node, err
}
