// Package pdb plans the PodDisruptionBudget (PDB) of a workload.
package pdb

import (
	"encoding/json"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// Kind is the kind of a PDB. Its versions are views of one object.
var Kind = schema.GroupKind{Group: policyv1.GroupName, Kind: "PodDisruptionBudget"}

// Workloads are the kinds that get a PDB.
var Workloads = []schema.GroupVersionKind{appsv1.SchemeGroupVersion.WithKind("Deployment"), appsv1.SchemeGroupVersion.WithKind("StatefulSet")}

// AppliesTo reports whether objects of a kind get a PDB.
func AppliesTo(kind schema.GroupKind) bool { return slices.Contains(Workloads, kind.WithVersion("v1")) }

// PodLabels returns the labels of a live workload's pod template.
func PodLabels(workload *unstructured.Unstructured) map[string]string {
	podLabels, _, _ := unstructured.NestedStringMap(workload.Object, "spec", "template", "metadata", "labels")
	return podLabels
}

// Name returns the name of a workload's PDB.
func Name(workload string) string { return workload + "-pdb" }

// origin is the content of v1.AnnotationBudgetFor. With it, any controller can
// rank two generated PDBs and see their overlap from the PDBs alone.
type origin struct {
	Budget    string            `json:"budget"`
	Kind      string            `json:"kind"`
	Name      string            `json:"name"`
	UID       types.UID         `json:"uid"`
	Created   metav1.Time       `json:"created"`
	PodLabels map[string]string `json:"podLabels,omitempty"`
}

// Workload is a live Deployment or StatefulSet.
type Workload struct {
	origin
	namespace string
	replicas  int
	selector  *metav1.LabelSelector
	selection
	// otherPods are the labels of other workloads' pods that the selector matches.
	otherPods []map[string]string
}

// ReadWorkload reads what a PDB needs from a live object.
func ReadWorkload(obj *unstructured.Unstructured) (Workload, error) {
	w := Workload{
		origin:    origin{Kind: obj.GetKind(), Name: obj.GetName(), UID: obj.GetUID(), Created: obj.GetCreationTimestamp()},
		namespace: obj.GetNamespace(),
	}
	replicas, _, _ := unstructured.NestedInt64(obj.Object, "spec", "replicas")
	w.replicas = int(replicas)
	w.PodLabels = PodLabels(obj)
	var err error
	w.selector, err = readSelector(obj)
	w.selection = parse(obj.GroupVersionKind().Version, w.selector)
	return w, err
}

// Selector returns the selector of a workload's pods.
func Selector(workload *unstructured.Unstructured) (labels.Selector, error) {
	selector, err := readSelector(workload)
	if err != nil || selector == nil {
		return nil, fmt.Errorf("%s has no selector that can be read", workload.GetName())
	}
	return metav1.LabelSelectorAsSelector(selector)
}

func readSelector(obj *unstructured.Unstructured) (*metav1.LabelSelector, error) {
	field, _, _ := unstructured.NestedFieldNoCopy(obj.Object, "spec", "selector")
	fields, ok := field.(map[string]any)
	if !ok {
		return nil, nil
	}
	selector := &metav1.LabelSelector{}
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(fields, selector); err != nil {
		return nil, fmt.Errorf("reading the selector of %s: %w", obj.GetName(), err)
	}
	return selector, nil
}

// For returns the PDB of a workload, without labels or owner.
func For(w Workload, name string, settings v1.DisruptionBudget, server Server) (*unstructured.Unstructured, error) {
	spec := policyv1.PodDisruptionBudgetSpec{Selector: w.selector, MinAvailable: settings.MinAvailable, MaxUnavailable: settings.MaxUnavailable}
	if spec.MinAvailable == nil && spec.MaxUnavailable == nil {
		spec.MaxUnavailable = new(intstr.FromInt32(1))
	}
	if server.HasEvictionPolicy {
		// Otherwise pods that all crash would hold up a drain for ever.
		spec.UnhealthyPodEvictionPolicy = new(policyv1.AlwaysAllow)
		if settings.UnhealthyPodEvictionPolicy != "" {
			spec.UnhealthyPodEvictionPolicy = &settings.UnhealthyPodEvictionPolicy
		}
	}
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&spec)
	if err != nil {
		return nil, err
	}
	w.Budget = name
	described, err := json.Marshal(w.origin)
	if err != nil {
		return nil, err
	}

	obj := &unstructured.Unstructured{Object: map[string]any{"spec": fields}}
	obj.SetGroupVersionKind(Kind.WithVersion(server.Version))
	obj.SetNamespace(w.namespace)
	obj.SetName(name)
	obj.SetAnnotations(map[string]string{v1.AnnotationBudgetFor: string(described)})
	return obj, nil
}

// ClearOtherLimit sets minAvailable or maxUnavailable to null in wanted, if only live has
// that field. Another client may have set it, and a PDB cannot have both.
func ClearOtherLimit(wanted, live *unstructured.Unstructured) {
	spec, _ := wanted.Object["spec"].(map[string]any)
	for _, limit := range []string{"minAvailable", "maxUnavailable"} {
		if _, set, _ := unstructured.NestedFieldNoCopy(live.Object, "spec", limit); set && spec[limit] == nil {
			spec[limit] = nil
		}
	}
}
