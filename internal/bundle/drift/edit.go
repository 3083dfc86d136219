package drift

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// Edit is another client's change to an object.
type Edit struct {
	// Manager is empty for a removal, since the server keeps no trace of who made one.
	Manager string
	// Field is empty if the object was deleted.
	Field string
}

// FindEdit returns one way in which live differs from wanted.
func FindEdit(wanted, live *unstructured.Unstructured) (edit Edit, found bool) {
	if live == nil {
		return Edit{}, true
	}
	// "kubectl rollout undo" changes the tracking annotations too, which would tell a reader nothing.
	wanted = wanted.DeepCopy()
	for _, key := range []string{v1.AnnotationDigest, v1.AnnotationRevision} {
		unstructured.RemoveNestedField(wanted.Object, "metadata", "annotations", key)
	}
	for _, e := range entries(live) {
		if field := conflictingField(e.fields(), wanted.Object, live.Object); field != "" && !e.ours() {
			return Edit{fmt.Sprint(e["manager"]), field[1:]}, true
		}
	}
	field := missingField(wanted.Object, live.Object)
	return Edit{Field: strings.TrimPrefix(field, ".")}, field != ""
}

// Once describes the edit for an event.
func (e Edit) Once() string { return e.describe("changed", "removed", "deleted") }

// Repeatedly describes the edit for a conflict.
func (e Edit) Repeatedly() string {
	return e.describe("keeps changing", "keeps removing", "keeps deleting")
}

func (e Edit) describe(change, remove, deletion string) string {
	switch {
	case e.Manager != "":
		return e.Manager + " " + change + " " + e.Field
	case e.Field != "":
		return "another client " + remove + " " + e.Field
	}
	return "another client " + deletion + " it"
}

// missingField skips empty values, which the server omits.
func missingField(wanted, live any) string {
	children := map[string]Path{}
	switch wanted := wanted.(type) {
	case map[string]any:
		for key := range wanted {
			children["."+key] = Path{{key: key}}
		}
	case []any:
		for i, item := range wanted {
			children[fmt.Sprintf("[%d]", i)] = Path{{index: i, name: nameOf(item)}}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(children)) {
		want, got := children[name].Get(wanted), children[name].Get(live)
		if got == nil && !slices.Contains([]string{"null", "false", "0", `""`, "[]", "{}"}, text(want)) {
			return name
		}
		if rest := missingField(want, got); rest != "" {
			return name + rest
		}
	}
	return ""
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
