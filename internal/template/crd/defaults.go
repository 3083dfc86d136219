package crd

import (
	"maps"
	"reflect"
	"slices"

	structuralschema "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// The API server stores a default in each instance, where it looks like a value that a person has set.

// Lacks returns a field of a spec that the schema would drop, or nil. A field does not count if it has the value that one of the other schemas fills in.
func (in *Inputs) Lacks(spec map[string]any, others []*Inputs) *field.Path {
	pruned, dropped := in.prune(spec)
	if len(dropped) == 0 {
		return nil
	}
	var refilled []any
	for _, other := range others {
		again := runtime.DeepCopyJSON(pruned)
		defaulting.Default(again, other.structural)
		refilled = append(refilled, again)
	}
	return firstLost(spec, pruned, refilled, field.NewPath("spec"))
}

// firstLost returns the first field of value that pruning has removed, and that no schema's defaults restore.
// left is the pruned value, and refilled holds left with the defaults of each schema.
func firstLost(value, left any, refilled []any, at *field.Path) *field.Path {
	if reflect.DeepEqual(value, left) || slices.ContainsFunc(refilled, func(r any) bool { return reflect.DeepEqual(value, r) }) {
		return nil
	}
	within := func(at *field.Path, pick func(any) any) *field.Path {
		inner := make([]any, len(refilled))
		for i := range inner {
			inner[i] = pick(refilled[i])
		}
		return firstLost(pick(value), pick(left), inner, at)
	}
	switch value := value.(type) {
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			if lost := within(at.Child(key), func(v any) any { fields, _ := v.(map[string]any); return fields[key] }); lost != nil {
				return lost
			}
		}
		return nil
	case []any:
		for i := 0; left != nil && i < len(value); i++ {
			if lost := within(at.Index(i), func(v any) any { return v.([]any)[i] }); lost != nil {
				return lost
			}
		}
		if left != nil {
			return nil
		}
	}
	return at
}

// Default is the default of an input.
type Default struct {
	Path  []string
	Value any
}

// Replaced returns the defaults of an earlier schema whose inputs now have another default, or none.
func (in *Inputs) Replaced(earlier *Inputs) []Default {
	return replaced(earlier.structural, in.structural, nil)
}

func replaced(before, after *structuralschema.Structural, path []string) (found []Default) {
	for _, name := range slices.Sorted(maps.Keys(before.Properties)) {
		was := before.Properties[name]
		now, exists := after.Properties[name]
		switch at := append(slices.Clip(path), name); {
		case !exists:
		case len(was.Properties) > 0:
			found = append(found, replaced(&was, &now, at)...)
		case was.Default.Object != nil && !reflect.DeepEqual(was.Default.Object, now.Default.Object):
			found = append(found, Default{at, was.Default.Object})
		}
	}
	return found
}
