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
	// Untraced says that Field was changed, and no field manager shows by whom.
	Untraced bool
	// Appended says that Field is an atomic list, to which Manager has added items.
	Appended bool
}

// FindEdit returns one way in which live differs from wanted.
func FindEdit(wanted, live *unstructured.Unstructured) (edit Edit, found bool) {
	if live == nil {
		return Edit{}, true
	}
	// "kubectl rollout undo" changes the tracking annotations too, so they are named only if nothing else has changed.
	untracked := wanted.DeepCopy()
	for _, key := range []string{v1.AnnotationDigest, v1.AnnotationRevision} {
		unstructured.RemoveNestedField(untracked.Object, "metadata", "annotations", key)
	}
	for _, obj := range []*unstructured.Unstructured{untracked, wanted} {
		for _, e := range entries(live) {
			if edit := conflictingField(e.fields(), obj.Object, live.Object); edit.Field != "" && !e.ours() {
				edit.Manager, edit.Field = fmt.Sprint(e["manager"]), edit.Field[1:]
				return edit, true
			}
		}
		if field := missingField(obj.Object, live.Object); field != "" {
			return Edit{Field: field[1:]}, true
		}
	}
	return Edit{}, false
}

// UntracedEdit returns the likeliest of the Deviations as an edit, if there is one.
func UntracedEdit(deviations []string) (edit Edit, found bool) {
	if len(deviations) == 0 {
		return Edit{}, false
	}
	at := slices.IndexFunc(deviations, func(name string) bool { return strings.HasPrefix(name, orderOf) })
	return Edit{Field: deviations[max(at, 0)], Untraced: true}, true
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
	case e.Untraced:
		return "another client " + change + " " + e.Field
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

func conflictingField(set map[string]any, wanted, live any) Edit {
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
			declared, _ := want.([]any)
			items, _ := got.([]any)
			return Edit{Field: field, Appended: declared != nil && len(items) > len(declared)}
		}
		if edit := conflictingField(inner, want, got); edit.Field != "" {
			edit.Field = field + edit.Field
			return edit
		}
	}
	return Edit{}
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
