package drift

import (
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"sheaf.dev/sheaf/internal/kube"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// installers are the prefixes of the field managers of tools that install objects.
var installers = []string{"kubectl", "helm", "kustomize-controller", "argocd", "smith", "velero", "before-first-apply"}

// entry is one item of managedFields. The typed accessor would copy them all on each pass.
type entry map[string]any

func entries(obj *unstructured.Unstructured) []entry {
	field, _, _ := unstructured.NestedFieldNoCopy(obj.Object, "metadata", "managedFields")
	items, _ := field.([]any)
	out := make([]entry, 0, len(items))
	for _, item := range items {
		if e, ok := item.(map[string]any); ok {
			out = append(out, e)
		}
	}
	if kube.IsSecret(obj) {
		for i, e := range out {
			out[i] = e.foldStringData()
		}
	}
	return out
}

func (e entry) ours() bool {
	return e["manager"] == v1.FieldManager && e["operation"] == string(metav1.ManagedFieldsOperationApply) && e["subresource"] == nil
}

func (e entry) fields() map[string]any {
	fields, _ := e["fieldsV1"].(map[string]any)
	return fields
}

// Trim removes the managedFields of the status, which Sheaf never reads. It copies the maps that it changes, so they may be shared.
func Trim(obj *unstructured.Unstructured) {
	metadata, _ := obj.Object["metadata"].(map[string]any)
	items, _ := metadata["managedFields"].([]any)
	var trimmed []any
	for i, item := range items {
		if e, _ := item.(map[string]any); e["subresource"] == "status" {
			if trimmed == nil {
				trimmed = slices.Clone(items)
			}
			e, fields := maps.Clone(e), maps.Clone(entry(e).fields())
			delete(fields, "f:status")
			e["fieldsV1"], trimmed[i] = fields, e
		}
	}
	if trimmed != nil {
		obj.Object, metadata = maps.Clone(obj.Object), maps.Clone(metadata)
		obj.Object["metadata"], metadata["managedFields"] = metadata, trimmed
	}
}

// Manages reports whether Sheaf manages the field.
func Manages(live *unstructured.Unstructured, p Path) bool {
	return slices.ContainsFunc(entries(live), func(e entry) bool { return e.ours() && p.within(e.fields(), live.Object) })
}

// Shared reports whether a field has a manager other than Sheaf.
func Shared(live *unstructured.Unstructured, p Path) bool {
	return slices.ContainsFunc(entries(live), func(e entry) bool { return !e.ours() && p.within(e.fields(), live.Object) })
}

// Scaled reports whether the field was set through the scale subresource.
func Scaled(live *unstructured.Unstructured, p Path) bool {
	return slices.ContainsFunc(entries(live), func(e entry) bool { return e["subresource"] == "scale" && p.within(e.fields(), live.Object) })
}

// Unowned reports whether the field is set, and has no manager.
func Unowned(live *unstructured.Unstructured, p Path) bool {
	return p.Get(live.Object) != nil && !slices.ContainsFunc(entries(live), func(e entry) bool { return p.within(e.fields(), live.Object) })
}

// IsInstaller reports whether a field manager is a tool that installs objects.
func IsInstaller(manager string) bool {
	return slices.ContainsFunc(installers, func(tool string) bool { return strings.HasPrefix(manager, tool) })
}
