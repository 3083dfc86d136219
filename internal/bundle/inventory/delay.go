package inventory

import (
	"cmp"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"sheaf.dev/sheaf/internal/kube"
	"sheaf.dev/sheaf/internal/status/verdict"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// smithDelay is the deletion delay annotation of atlassian/smith.
const smithDelay = "smith.atlassian.com/deletionDelay"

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
	if r.DeleteAfter = kube.Timestamp(r.DueSince.Add(delay)); !now.Before(r.DeleteAfter.Time) {
		return verdict.Verdict{}
	}
	v := verdict.Deleting("kept until %s by its deletion delay; declare it again to keep it", r.DeleteAfter.UTC().Format(time.RFC3339))
	v.Reason = v1.ReasonDeletionDelayed
	return v
}
