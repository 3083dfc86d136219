package drift

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// installers are the prefixes of the field managers of tools that install objects.
var installers = []string{"kubectl", "helm", "kustomize-controller", "argocd", "smith", "before-first-apply"}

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
	return out
}

func (e entry) ours() bool {
	return e["manager"] == v1.FieldManager && e["operation"] == string(metav1.ManagedFieldsOperationApply) && e["subresource"] == nil
}

func (e entry) fields() map[string]any {
	fields, _ := e["fieldsV1"].(map[string]any)
	return fields
}

// Trim drops the managed fields of the status subresource, which Sheaf never reads.
func Trim(obj *unstructured.Unstructured) {
	for _, e := range entries(obj) {
		if e["subresource"] == "status" {
			delete(e, "fieldsV1")
		}
	}
}

// Manages reports whether Sheaf manages the field.
func Manages(live *unstructured.Unstructured, p Path) bool {
	return slices.ContainsFunc(entries(live), func(e entry) bool { return e.ours() && p.within(e.fields(), live.Object) })
}

// Scaled reports whether the field was set through the scale subresource.
func Scaled(live *unstructured.Unstructured, p Path) bool {
	return slices.ContainsFunc(entries(live), func(e entry) bool { return e["subresource"] == "scale" && p.within(e.fields(), live.Object) })
}

// Unowned reports whether the field is set, and has no manager.
func Unowned(live *unstructured.Unstructured, p Path) bool {
	return p.Get(live.Object) != nil && !slices.ContainsFunc(entries(live), func(e entry) bool { return p.within(e.fields(), live.Object) })
}

// RemoveManagers returns an untrimmed object's field managers without the installers,
// and whether there were any. Their fields stay but have no manager, so a field
// that the Bundle declares and later drops is removed.
func RemoveManagers(live *unstructured.Unstructured) ([]metav1.ManagedFieldsEntry, bool) {
	all := live.GetManagedFields()
	rest := slices.DeleteFunc(slices.Clone(all), func(e metav1.ManagedFieldsEntry) bool {
		return e.Subresource == "" && slices.ContainsFunc(installers, func(tool string) bool { return strings.HasPrefix(e.Manager, tool) })
	})
	return rest, len(rest) < len(all)
}

// DescribeConflict says who set one of the wanted fields to something else, and which. The
// server keeps no trace of who removed a field, or the object.
func DescribeConflict(wanted, live *unstructured.Unstructured) string {
	if live == nil {
		return "another client keeps deleting it"
	}
	for _, e := range entries(live) {
		if field := conflictingField(e.fields(), wanted.Object, live.Object); field != "" && !e.ours() {
			return fmt.Sprintf("%v keeps changing %s", e["manager"], field[1:])
		}
	}
	return "another client keeps removing a field"
}

func conflictingField(set map[string]any, wanted, live any) string {
	for _, member := range slices.Sorted(maps.Keys(set)) {
		name := child(member, wanted)
		if name == nil {
			continue
		}
		want, got := name.Get(wanted), child(member, live).Get(live)
		inner, _ := set[member].(map[string]any)
		field := "." + name[0].key
		if name[0].key == "" {
			field = fmt.Sprintf("[%d]", name[0].index)
		}
		if len(inner) == 0 && want != nil && Digest(want) != Digest(got) {
			return field
		}
		if rest := conflictingField(inner, want, got); rest != "" {
			return field + rest
		}
	}
	return ""
}

// child returns the step that a member of a managedFields set takes in node, or nil.
func child(member string, node any) Path {
	if key, ok := strings.CutPrefix(member, "f:"); ok {
		return Path{{key: key}}
	}
	items, _ := node.([]any)
	if i := slices.IndexFunc(items, func(item any) bool { return isItem(member, item) }); i >= 0 {
		return Path{{index: i, name: nameOf(items[i])}}
	}
	return nil
}
