package pdb

import (
	"cmp"
	"encoding/json"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// GeneratedFor reports whether a PDB was generated for a workload of this kind and name.
func GeneratedFor(pdb *unstructured.Unstructured, kind, name string) bool {
	c, generated := originOf(pdb)
	return generated && c.Kind == kind && c.Name == name
}

// originOf returns the workload that a PDB was generated for. A copy under another name does not count as generated.
func originOf(pdb *unstructured.Unstructured) (origin, bool) {
	var c origin
	described, _, _ := unstructured.NestedString(pdb.Object, "metadata", "annotations", v1.AnnotationBudgetFor)
	return c, described != "" && json.Unmarshal([]byte(described), &c) == nil && c.Budget == pdb.GetName()
}

// WithPodLabels returns the workload with the pod labels of the other workloads in its
// namespace. It keeps those that its own PDB would select too.
func (w Workload) WithPodLabels(others []map[string]string) Workload {
	w.otherPods = slices.DeleteFunc(slices.Clone(others), func(podLabels map[string]string) bool { return !selects(w.selector, podLabels) })
	return w
}

// Overlapping returns the PDBs, by name, that the workload's own must give way
// to: a pod under two cannot be evicted at all. Others' PDBs win over
// generated ones; among those, the oldest workload wins, then the lowest UID.
// name is that of the workload's own PDB, so another PDB with that name overlaps too.
func Overlapping(w Workload, name string, others []*unstructured.Unstructured) []*unstructured.Unstructured {
	var overlapping []*unstructured.Unstructured
	for _, other := range others {
		if other.GetName() == name || w.yieldsTo(other) {
			overlapping = append(overlapping, other)
		}
	}
	slices.SortFunc(overlapping, func(a, b *unstructured.Unstructured) int { return cmp.Compare(a.GetName(), b.GetName()) })
	return overlapping
}

func (w Workload) yieldsTo(other *unstructured.Unstructured) bool {
	theirs, err := readSelector(other)
	if err != nil || theirs == nil {
		return false
	}
	covers := func(podLabels map[string]string) bool {
		return Covers(other.GroupVersionKind().Version, theirs, podLabels)
	}
	covered := covers(w.PodLabels) || slices.ContainsFunc(w.otherPods, covers)
	c, generated := originOf(other)
	if !generated {
		// If their selector is narrower than ours, all their pods are ours too.
		return covered || len(theirs.MatchLabels) > 0 && selects(w.selector, theirs.MatchLabels) && selects(theirs, theirs.MatchLabels)
	}
	older := cmp.Or(c.Created.Compare(w.Created.Time), cmp.Compare(c.UID, w.UID)) <= 0
	return older && (covered || selects(w.selector, c.PodLabels))
}

// SameSelector reports whether a PDB has the workload's selector.
func SameSelector(w Workload, pdb *unstructured.Unstructured) bool {
	theirs, err := readSelector(pdb)
	return err == nil && theirs != nil && metav1.FormatLabelSelector(theirs) == metav1.FormatLabelSelector(w.selector)
}

// Covers reports whether the selector of a PDB, read at an API version, matches a pod.
func Covers(version string, selector *metav1.LabelSelector, podLabels map[string]string) bool {
	// An empty selector matches every pod in policy/v1, and none in v1beta1.
	empty := selector != nil && len(selector.MatchLabels)+len(selector.MatchExpressions) == 0
	return selects(selector, podLabels) && (!empty || version != "v1beta1")
}

func selects(selector *metav1.LabelSelector, podLabels map[string]string) bool {
	// Most selectors fail here, and then need no validation.
	if selector == nil || !labels.ValidatedSetSelector(selector.MatchLabels).Matches(labels.Set(podLabels)) {
		return false
	}
	s, err := metav1.LabelSelectorAsSelector(selector)
	return err == nil && s.Matches(labels.Set(podLabels))
}
