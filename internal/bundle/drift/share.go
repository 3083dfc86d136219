package drift

import (
	"bytes"
	"reflect"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// nobody is the manager to which the server gives all fields when it has lost an object's managedFields.
const nobody = "before-first-apply"

// Unshare returns the managedFields that an untrimmed object should have after Sheaf's apply, or nil if they need no change.
//
// The server removes a dropped field only if no other client manages it. So Sheaf becomes the only manager of
// each field that it begins to declare. A client that applies the field later keeps it. before is nil for an
// adoption, which also removes the entries of the tools that installed the object (see IsInstaller).
func Unshare(before, after *unstructured.Unstructured, masked ...Path) []metav1.ManagedFieldsEntry {
	now, had := ourFields(after, masked), map[string]any(nil)
	if before != nil {
		had = ourFields(before, masked)
	}
	unchanged := before != nil && reflect.DeepEqual(now, had)
	if !slices.ContainsFunc(entries(after), func(e entry) bool {
		return e["subresource"] == nil && e["manager"] != v1.FieldManager && (!unchanged || e["manager"] == nobody)
	}) {
		return nil
	}
	all := after.GetManagedFields()
	ours := parseSet(text(now))
	begun := ours.Difference(parseSet(text(had)))
	var result []metav1.ManagedFieldsEntry
	for _, e := range all {
		switch {
		case e.Subresource != "", e.Manager == v1.FieldManager, e.FieldsV1 == nil:
		case before == nil && IsInstaller(e.Manager):
			continue
		case e.Manager == nobody:
			e.FieldsV1 = withoutFields(e.FieldsV1, ours)
		default:
			e.FieldsV1 = withoutFields(e.FieldsV1, begun)
		}
		result = append(result, e)
	}
	if reflect.DeepEqual(result, all) {
		return nil
	}
	return result
}

func parseSet(fields string) *fieldpath.Set {
	set := &fieldpath.Set{}
	_ = set.FromJSON(strings.NewReader(fields)) // The server has written it.
	return set
}

func withoutFields(fields *metav1.FieldsV1, removed *fieldpath.Set) *metav1.FieldsV1 {
	set := parseSet(fields.GetRawString())
	if set.Intersection(removed).Empty() {
		return fields
	}
	var rest bytes.Buffer
	_ = set.Difference(removed).ToJSONStream(&rest) // It was read from JSON.
	return metav1.NewFieldsV1(rest.String())
}
