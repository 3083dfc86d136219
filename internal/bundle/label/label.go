// Package label puts a Bundle's labels on its objects and their pod templates.
package label

import (
	"crypto/sha256"
	"fmt"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"

	"sheaf.dev/sheaf/internal/kube/podspec"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// ManagedBy is the label that names the tool which manages an object.
const ManagedBy = "app.kubernetes.io/managed-by"

// JobGenerated are the labels that the server puts in a Job's selector and pod template.
var JobGenerated = []string{batchv1.ControllerUidLabel, batchv1.JobNameLabel, "controller-uid", "job-name"}

// Name returns a Bundle's name as a label value.
func Name(bundle string) string {
	if len(bundle) <= validation.LabelValueMaxLength {
		return bundle
	}
	suffix := fmt.Sprintf("-%.4x", sha256.Sum256([]byte(bundle)))
	return bundle[:validation.LabelValueMaxLength-len(suffix)] + suffix
}

// Apply labels obj and its pod template. live is the object in the cluster, or nil.
func Apply(b *v1.Bundle, obj, live *unstructured.Unstructured) error {
	defaults := labels.Merge(labels.Set{ManagedBy: v1.FieldManager}, b.Spec.CommonLabels)
	forced := labels.Set{v1.LabelBundle: Name(b.Name), v1.LabelBundleUID: string(b.UID)}
	if err := merge(obj, []string{"metadata", "labels"}, defaults, forced); err != nil {
		return err
	}

	kind := obj.GroupVersionKind().GroupKind()
	if !takesPodLabels(kind, obj) {
		return nil
	}
	path := podspec.Template(kind, "metadata", "labels")
	if kind.Kind == "Job" && live != nil {
		// A Job's template is immutable, so it keeps the labels that it was created with.
		return merge(obj, path, createdWith(live, path), nil)
	}
	// Pods get no UID: a Bundle that is deleted and recreated would restart them all.
	delete(forced, v1.LabelBundleUID)
	return merge(obj, path, labels.Merge(defaults, b.Spec.PodLabels), forced)
}

func takesPodLabels(kind schema.GroupKind, obj *unstructured.Unstructured) bool {
	path := podspec.Template(kind)
	if path == nil {
		return false
	}
	template, _, _ := unstructured.NestedFieldNoCopy(obj.Object, path...)
	selector, _, _ := unstructured.NestedFieldNoCopy(obj.Object, "spec", "selector")
	// A ReplicationController with no selector uses its template's labels as the selector.
	return template != nil && (kind.Kind != "ReplicationController" || selector != nil)
}

// createdWith returns a Job's pod labels, without those that the server generates.
func createdWith(job *unstructured.Unstructured, path []string) labels.Set {
	set, _, _ := unstructured.NestedStringMap(job.Object, path...)
	for _, generated := range JobGenerated {
		delete(set, generated)
	}
	return set
}

// merge sets the labels at path. The object's own override defaults, and forced overrides both.
func merge(obj *unstructured.Unstructured, path []string, defaults, forced labels.Set) error {
	own, _, err := unstructured.NestedStringMap(obj.Object, path...)
	if err != nil {
		return fmt.Errorf("%s must map names to strings; quote numbers and booleans", strings.Join(path, "."))
	}
	merged := labels.Merge(defaults, own)
	delete(merged, v1.LabelBundleUID) // Only forced may set it.
	delete(merged, v1.LabelRetained)  // A manifest that was saved from a cluster may have it.
	return unstructured.SetNestedStringMap(obj.Object, labels.Merge(merged, forced), path...)
}
