package drain

import (
	"slices"
	"strings"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// The cluster autoscaler's annotations, with which a pod says that it needs none of its local data, or not that of some volumes.
const (
	annotationSafeToEvict = "cluster-autoscaler.kubernetes.io/safe-to-evict"
	annotationSafeVolumes = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes"
)

// localDataPolicy says which emptyDir volumes block a drain.
type localDataPolicy int

const (
	keepUnlessSafe localDataPolicy = iota
	keepNone
	// keepAll is what keepLocalData means to a drain that began before Sheaf knew the annotations.
	keepAll
)

// localDataPolicyOf applies the default of keepLocalData. The CRD's schema cannot hold that default, because the
// API server would also apply it to older stored drains, in which an absent field means false.
func localDataPolicyOf(d *v1.NodeDrain) localDataPolicy {
	beganEarlier, keep := len(d.Status.Nodes) > 0 && !d.Status.KeepsLocalDataByDefault, d.Spec.KeepLocalData
	switch {
	case keep == nil && beganEarlier, keep != nil && !*keep:
		return keepNone
	case beganEarlier:
		return keepAll
	}
	return keepUnlessSafe
}

// emptyDirs returns the names of the emptyDir volumes of a pod that runs.
func (c candidate) emptyDirs() (names []string) {
	for _, volume := range c.Spec.Volumes {
		if volume.EmptyDir != nil && c.running() && !c.finished() {
			names = append(names, volume.Name)
		}
	}
	return names
}

// blocker says which of a pod's volumes keep it on the node, or is nil.
func (p localDataPolicy) blocker(c candidate) *v1.Blocker {
	kept := c.emptyDirs()
	if p == keepUnlessSafe {
		safe := strings.Split(strings.ReplaceAll(c.Annotations[annotationSafeVolumes], " ", ""), ",")
		kept = slices.DeleteFunc(kept, func(name string) bool {
			return c.Annotations[annotationSafeToEvict] == "true" || slices.Contains(safe, name)
		})
	}
	if p == keepNone || len(kept) == 0 {
		return nil
	}
	cure := "set keepLocalData: false (--delete-emptydir-data)"
	if p == keepUnlessSafe {
		cure = "annotate the pod " + annotationSafeToEvict + "=true, or " + cure
	}
	return blocker(c.Pod, v1.ReasonLocalData, "an eviction would delete the data in its %s; save the data and delete the pod yourself, or if the data can go, %s", describeVolumes(kept), cure)
}

func describeVolumes(names []string) string {
	if len(names) == 1 {
		return "emptyDir volume " + names[0]
	}
	return "emptyDir volumes " + strings.Join(names, ", ")
}
