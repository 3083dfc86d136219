package surge

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/klog/v2"
)

// isLeaving reports that a node is cordoned, or has a taint that keeps pods like this one away.
func isLeaving(node *corev1.Node, pod *corev1.Pod) bool {
	return node.Spec.Unschedulable || slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool {
		return taint.Effect != corev1.TaintEffectPreferNoSchedule &&
			!slices.ContainsFunc(pod.Spec.Tolerations, func(t corev1.Toleration) bool { return t.ToleratesTaint(klog.Background(), &taint, true) })
	})
}

// repelsReplacement reports whether a host port or required anti-affinity keeps a pod's replacement off its node, or out of its zone.
func repelsReplacement(pod *corev1.Pod) bool {
	for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		if slices.ContainsFunc(c.Ports, func(port corev1.ContainerPort) bool { return port.HostPort != 0 || pod.Spec.HostNetwork }) {
			return true
		}
	}
	affinity := pod.Spec.Affinity
	return affinity != nil && affinity.PodAntiAffinity != nil &&
		slices.ContainsFunc(affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution, func(t corev1.PodAffinityTerm) bool {
			return selects(t.LabelSelector, pod) && (len(t.Namespaces) == 0 || t.NamespaceSelector != nil || slices.Contains(t.Namespaces, pod.Namespace))
		})
}

// skewsReplacement reports whether a topology spread constraint counts the pod when its
// replacement is scheduled. The pod's eviction would then leave the spread uneven.
func skewsReplacement(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Spec.TopologySpreadConstraints, func(c corev1.TopologySpreadConstraint) bool {
		return c.WhenUnsatisfiable == corev1.DoNotSchedule && selects(c.LabelSelector, pod)
	})
}

func selects(selector *metav1.LabelSelector, pod *corev1.Pod) bool {
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	return err == nil && parsed.Matches(labels.Set(pod.Labels))
}

// isInlineDisk reports that a volume names a block device that only one node at a time can use.
func isInlineDisk(v corev1.Volume) bool {
	return v.AWSElasticBlockStore != nil || v.AzureDisk != nil || v.Cinder != nil || v.VsphereVolume != nil || v.PhotonPersistentDisk != nil || v.PortworxVolume != nil ||
		v.GCEPersistentDisk != nil && !v.GCEPersistentDisk.ReadOnly || v.ISCSI != nil && !v.ISCSI.ReadOnly || v.RBD != nil && !v.RBD.ReadOnly || v.FC != nil && !v.FC.ReadOnly
}
