package plan

import (
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/ptr"

	"sheaf.dev/sheaf/internal/bundle/drift"
	"sheaf.dev/sheaf/internal/bundle/inventory"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// sparePods keeps an adoption from restarting pods. It leaves Sheaf's labels and config digest out of the pod template, until the
// template or one of its ConfigMaps and Secrets really changes. Annotations on the object record the digests that show such a change.
func (r *Resource) sparePods(f Facts, wanted *unstructured.Unstructured) {
	b := r.plan.Bundle
	if f.Live == nil || !r.replacesPods() && (!r.isJob() || !r.rolls()) {
		return
	}
	held := f.Live.GetAnnotations()[v1.AnnotationAdoptedTemplate]
	adopting := !inventory.Owns(b, f.Record, f.Live) && (r.isJob() || !ptr.Deref(b.Spec.RestartOnAdopt, true))
	if held == "" && !adopting {
		return
	}
	spared := wanted.DeepCopy()
	configs, _, _ := unstructured.NestedString(spared.Object, configDigestPath...)
	setAddition(spared, nil, configDigestPath...)
	digest := runOf(spared.Object)
	if !adopting && (held != digest || changesAny(configDigests(f.Live), configDigests(wanted))) {
		return
	}

	setAddition(spared, f.Live.Object, configDigestPath...)
	labels := []string{"spec", "template", "metadata", "labels"}
	all, _, _ := unstructured.NestedStringMap(spared.Object, labels...)
	for key := range all {
		if path := append(slices.Clip(labels), key); drift.Field(path...).Get(r.template) == nil {
			setAddition(spared, f.Live.Object, path...)
		}
	}
	annotate(spared, v1.AnnotationAdoptedTemplate, digest)
	if configs != "" {
		annotate(spared, v1.AnnotationConfigDigest, configs)
	}
	wanted.Object = spared.Object
}

// setAddition copies a label or an annotation from source. If source lacks it, it is removed, and so is its map if that becomes empty.
func setAddition(obj *unstructured.Unstructured, source map[string]any, path ...string) {
	parent := path[:len(path)-1]
	if value := drift.Field(path...).Get(source); value != nil {
		_ = unstructured.SetNestedField(obj.Object, value, path...) // The server reports a parent that is not a map.
		return
	}
	unstructured.RemoveNestedField(obj.Object, path...)
	if entries, _ := drift.Field(parent...).Get(obj.Object).(map[string]any); len(entries) == 0 {
		unstructured.RemoveNestedField(obj.Object, parent...)
	}
}

// changesAny reports whether a key that is in both maps has different values in them.
func changesAny(before, after map[string]string) bool {
	return slices.ContainsFunc(slices.Collect(maps.Keys(before)), func(id string) bool { return after[id] != "" && after[id] != before[id] })
}

// succeededBefore reports whether v1.AnnotationSucceededJobs lists a Job for which the status records no run yet.
func (r *Resource) succeededBefore(record v1.ResourceStatus) bool {
	return r.isJob() && record.Job.Run == "" && slices.Contains(strings.Split(r.plan.Bundle.Annotations[v1.AnnotationSucceededJobs], ","), r.ObjectName)
}
