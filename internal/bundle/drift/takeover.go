package drift

import (
	"fmt"
	"reflect"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// Operation is one step of a JSON patch.
type Operation struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value any    `json:"value"`
}

// TakeOver returns the JSON patch that makes Sheaf the only manager of some extras. The next apply then
// removes them in the same write that sets the wanted fields, so the object is never invalid, and its pods roll once.
func TakeOver(live *unstructured.Unstructured, extras []*Extra) []Operation {
	patch := []Operation{{"replace", "/metadata/resourceVersion", live.GetResourceVersion()}}
	all := entries(live)
	ours, at := map[string]any{}, slices.IndexFunc(all, entry.ours)
	if at >= 0 {
		ours = runtime.DeepCopyJSON(all[at].fields())
	}
	for _, e := range extras {
		insert(ours, e.members)
	}
	for i, manager := range all {
		set := runtime.DeepCopyJSON(manager.fields())
		if i == at {
			set = ours
		} else {
			for _, e := range extras {
				e.move(set, ours, 0)
			}
		}
		if i == at || !reflect.DeepEqual(set, manager.fields()) {
			patch = append(patch, Operation{"add", fmt.Sprintf("/metadata/managedFields/%d/fieldsV1", i), set})
		}
	}
	if at < 0 {
		patch = append(patch, Operation{"add", "/metadata/managedFields/-", entry{
			"manager": v1.FieldManager, "operation": metav1.ManagedFieldsOperationApply, "apiVersion": live.GetAPIVersion(), "fieldsType": "FieldsV1", "fieldsV1": ours,
		}})
	}
	return patch
}

// move removes the extra from another manager's set. A parent that only held the extra becomes Sheaf's too.
func (e *Extra) move(set, ours map[string]any, depth int) {
	member := e.members[depth]
	inner, found := set[member].(map[string]any)
	if !found {
		return
	}
	if depth+1 < len(e.members) {
		if !hasParts(inner) {
			return
		}
		e.move(inner, ours, depth+1)
		if hasParts(inner) || len(inner) > 0 && depth+1 < e.branchDepth {
			return
		}
		if len(inner) > 0 {
			insert(ours, e.members[:depth+1])
		}
	}
	delete(set, member)
}

func insert(set map[string]any, members []string) {
	for _, member := range members {
		inner, found := set[member].(map[string]any)
		if !found {
			inner = map[string]any{}
			set[member] = inner
		}
		set = inner
	}
	set["."] = map[string]any{}
}

// MoveManagers returns the JSON patch that puts all field managers at the object's own API version, or nil if they are.
// The names of their fields are not converted, so a field that was renamed loses its manager.
func MoveManagers(live *unstructured.Unstructured) (patch []Operation) {
	for i, e := range entries(live) {
		if e["apiVersion"] != live.GetAPIVersion() {
			patch = append(patch, Operation{"replace", fmt.Sprintf("/metadata/managedFields/%d/apiVersion", i), live.GetAPIVersion()})
		}
	}
	if patch == nil {
		return nil
	}
	return append(patch, Operation{"replace", "/metadata/resourceVersion", live.GetResourceVersion()})
}
