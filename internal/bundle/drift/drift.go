// Package drift tells, with no request and no schema, whether an object is
// still what Sheaf applied.
//
// Two digests do that. One, of the wanted object, changes with the Bundle; it
// is stored on the object itself, since it may cover secrets. The other, of
// Sheaf's managedFields entry and of the Deviations, changes when someone edits or
// removes one of Sheaf's fields, and not with defaults, status or others' fields; it
// is stored in the Bundle's status. A revision, kept in both places, ties them together, so
// that a status which is stale after a crash is not trusted.
package drift

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// Digest returns a short digest of a JSON value.
func Digest(value any) string {
	hash := sha256.New()
	_ = json.NewEncoder(hash).Encode(value) // What was decoded from JSON encodes.
	return fmt.Sprintf("%.10x", hash.Sum(nil))
}

// Annotations say what Sheaf last applied to an object, and when that last changed.
type Annotations struct {
	Digest, Revision string
}

// NewAnnotations returns the tracking annotations of a changed object.
func NewAnnotations(digest string, now time.Time) Annotations {
	return Annotations{digest, now.UTC().Format(time.RFC3339Nano)}
}

// AnnotationsOf reads the tracking annotations of a live object.
func AnnotationsOf(live *unstructured.Unstructured, t v1.Tracking) Annotations {
	annotations := live.GetAnnotations()
	if annotations[v1.AnnotationDigest] == "" && t.Digest != "" {
		return Annotations{t.Digest, t.Revision}
	}
	return Annotations{annotations[v1.AnnotationDigest], annotations[v1.AnnotationRevision]}
}

// SetOn puts the tracking annotations on an object.
func (a Annotations) SetOn(obj *unstructured.Unstructured) {
	obj.SetAnnotations(labels.Merge(obj.GetAnnotations(), labels.Set{v1.AnnotationDigest: a.Digest, v1.AnnotationRevision: a.Revision}))
}

// Time returns when the revision began, or the zero time.
func (a Annotations) Time() time.Time {
	t, _ := time.Parse(time.RFC3339Nano, a.Revision)
	return t
}

// namesLength is how much of Tracking.Fields is the digest of Fields. A dash and the digest of the Deviations fill the rest.
const namesLength = 12

// Track returns what to remember of the server's response to an apply of the declared fields with these annotations.
func (a Annotations) Track(applied *unstructured.Unstructured, declared map[string]any, masked ...Path) v1.Tracking {
	t := v1.Tracking{Revision: a.Revision, Fields: fingerprint(applied, declared, masked)}
	if AnnotationsOf(applied, t) != a {
		t.Digest = a.Digest
	}
	return t
}

// Unchanged reports whether nobody has changed the declared fields since Track. A status in format revision 1 or 2 has only the digest of Fields.
func Unchanged(live *unstructured.Unstructured, t v1.Tracking, declared map[string]any, masked ...Path) bool {
	if !strings.Contains(t.Fields, "-") {
		return t.Fields == Fields(live, masked...)
	}
	return t.Fields == fingerprint(live, declared, masked)
}

func fingerprint(live *unstructured.Unstructured, declared map[string]any, masked []Path) string {
	names := Fields(live, masked...)
	if names == "" {
		return ""
	}
	return names[:namesLength] + "-" + Digest(Deviations(live, declared, masked...))[namesLength+1:]
}

// Fields returns a digest of the names of the fields that Sheaf manages, except
// the masked ones, or "" if Sheaf has not applied the object.
func Fields(live *unstructured.Unstructured, masked ...Path) string {
	if set := ourFields(live, masked); set != nil {
		return Digest(set)
	}
	return ""
}

// ourFields returns Sheaf's managedFields set without the masked fields, or nil.
func ourFields(live *unstructured.Unstructured, masked []Path) map[string]any {
	for _, e := range entries(live) {
		if e.ours() {
			set := e.fields()
			for _, path := range masked {
				set = path.without(set, live.Object)
			}
			return set
		}
	}
	return nil
}
