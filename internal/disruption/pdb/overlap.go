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

// selection is a parsed selector.
type selection struct {
	labels.Selector
	// required are its matchLabels.
	required labels.Set
}

// selectionOf parses the selector of a workload or a PDB.
func selectionOf(obj *unstructured.Unstructured) selection {
	selector, _ := readSelector(obj) // The server has checked its shape.
	return parse(obj.GroupVersionKind().Version, selector)
}

// parse makes a selector that is absent or invalid match nothing.
func parse(version string, selector *metav1.LabelSelector) selection {
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	// An empty selector matches every pod in policy/v1, and none in v1beta1.
	if selector == nil || err != nil || parsed.Empty() && version == "v1beta1" {
		return selection{Selector: labels.Nothing()}
	}
	return selection{parsed, selector.MatchLabels}
}

func (s selection) selects(podLabels map[string]string) bool { return s.Matches(labels.Set(podLabels)) }

// Budget is a PDB, read once.
type Budget struct {
	*unstructured.Unstructured
	selection
	origin    origin
	generated bool
}

// ReadBudget reads a PDB.
func ReadBudget(obj *unstructured.Unstructured) Budget {
	b := Budget{Unstructured: obj, selection: selectionOf(obj)}
	b.origin, b.generated = originOf(obj)
	return b
}

// WithPodLabels returns the workload with the pod labels of the other workloads in its
// namespace. It keeps those that its own PDB would select too.
func (w Workload) WithPodLabels(others []map[string]string) Workload {
	w.otherPods = slices.DeleteFunc(slices.Clone(others), func(podLabels map[string]string) bool { return !w.selects(podLabels) })
	return w
}

// Overlapping returns the PDBs, sorted by name, that take precedence over the workload's own: a pod that two PDBs select cannot be
// evicted at all. A PDB that Sheaf did not generate wins over a generated one. Among generated PDBs, the oldest workload wins, then
// the lowest UID. name is that of the workload's own PDB, so another PDB with that name overlaps too.
func Overlapping(w Workload, name string, others []Budget) []*unstructured.Unstructured {
	var overlapping []*unstructured.Unstructured
	for _, other := range others {
		if other.GetName() == name || w.yieldsTo(other) {
			overlapping = append(overlapping, other.Unstructured)
		}
	}
	slices.SortFunc(overlapping, func(a, b *unstructured.Unstructured) int { return cmp.Compare(a.GetName(), b.GetName()) })
	return overlapping
}

func (w Workload) yieldsTo(other Budget) bool {
	covered := other.selects(w.PodLabels) || slices.ContainsFunc(w.otherPods, other.selects)
	if !other.generated {
		// If their selector is narrower than ours, all their pods are ours too.
		return covered || len(other.required) > 0 && w.selects(other.required) && other.selects(other.required)
	}
	older := cmp.Or(other.origin.Created.Compare(w.Created.Time), cmp.Compare(other.origin.UID, w.UID)) <= 0
	return older && (covered || w.selects(other.origin.PodLabels))
}

// SameSelector reports whether a PDB has the workload's selector.
func SameSelector(w Workload, pdb *unstructured.Unstructured) bool {
	theirs, err := readSelector(pdb)
	return err == nil && theirs != nil && metav1.FormatLabelSelector(theirs) == metav1.FormatLabelSelector(w.selector)
}

// Covers reports whether the selector of a PDB, read at an API version, matches a pod.
func Covers(version string, selector *metav1.LabelSelector, podLabels map[string]string) bool {
	// Most selectors fail here, and then need no parsing.
	return selector != nil && labels.ValidatedSetSelector(selector.MatchLabels).Matches(labels.Set(podLabels)) && parse(version, selector).selects(podLabels)
}
