package inventory

import (
	"cmp"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"sheaf.dev/sheaf/internal/verdict"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// smithDelay is the deletion delay annotation of atlassian/smith.
const smithDelay = "smith.atlassian.com/deletionDelay"

// Stamp returns a time as status stores it. It rounds up, so no wait is cut short.
func Stamp(t time.Time) *metav1.Time {
	return new(metav1.NewTime(t.Add(time.Second - 1)).Rfc3339Copy())
}

// Delay sets the record's DeleteAfter from the object's annotation, and says why
// the object must be kept for now, if it must.
func Delay(r *v1.ResourceStatus, live *unstructured.Unstructured, now time.Time) verdict.Verdict {
	annotations := live.GetAnnotations()
	text := cmp.Or(annotations[v1.AnnotationDeletionDelay], annotations[smithDelay])
	if r.DeleteAfter = nil; text == "" || r.DueSince == nil {
		return verdict.Verdict{}
	}
	delay, err := time.ParseDuration(text)
	if err != nil {
		return verdict.Error(v1.ReasonInvalid, "its deletion delay %q is not a duration such as 24h, so it is kept; mend the annotation on the object", text)
	}
	if r.DeleteAfter = Stamp(r.DueSince.Add(delay)); !now.Before(r.DeleteAfter.Time) {
		return verdict.Verdict{}
	}
	v := verdict.Deleting("kept until %s by its deletion delay; declare it again to keep it", r.DeleteAfter.UTC().Format(time.RFC3339))
	v.Reason = v1.ReasonDeletionDelayed
	return v
}
