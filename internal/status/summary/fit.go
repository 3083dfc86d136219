package summary

import (
	"encoding/json"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"sheaf.dev/sheaf/internal/bundle/limit"
	"sheaf.dev/sheaf/internal/status/verdict"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

const (
	// messageBytes bounds all the messages of a status, which every client that lists Bundles has to read.
	messageBytes = 100 << 10
	// reserve is for the conditions, and for what the server adds to the metadata.
	reserve = 3 << 10
	// shortestMessage is the shortest length to which messages are cut. If they do not fit then, they are dropped.
	shortestMessage = 60
	// largestAnnotation is the most that "kubectl apply" can keep in its annotation, which Sheaf's cache drops.
	largestAnnotation = 256 << 10
)

// Size returns how many bytes a part of a Bundle takes in storage.
func Size[T v1.Bundle | v1.BundleStatus | string](part T) int {
	data, _ := json.Marshal(part) // API types marshal.
	return len(data)
}

// Room returns how many bytes a Bundle leaves for its inventory. The server drops managedFields if it has to, so they do not count.
func Room(b *v1.Bundle) int {
	bare := v1.Bundle{ObjectMeta: b.ObjectMeta, Spec: b.Spec}
	bare.ManagedFields = nil
	size := Size(bare)
	if size < largestAnnotation {
		size *= 2
	}
	return limit.StoredBytes - reserve - size
}

// Fit shortens the messages of a status, or drops them, so that the Bundle can be stored with it.
func Fit(b *v1.Bundle, s v1.BundleStatus) v1.BundleStatus {
	total := 0
	for _, message := range messages(&s) {
		total += len(*message)
	}
	if total < reserve/4 {
		return s
	}
	room := min(messageBytes, Room(b)-Size(WithoutMessages(s)))
	s = *s.DeepCopy()
	all := messages(&s)
	// Escapes can make a message several times as long in JSON.
	for most := verdict.MaxMessage; ; most /= 2 {
		total = 0
		for _, message := range all {
			*message = verdict.Shorten(*message, most)
			total += len(`,"manualEdits":`) + Size(*message)
		}
		if total <= room {
			return s
		}
		if most/2 < shortestMessage {
			return WithoutMessages(s)
		}
	}
}

// WithoutMessages returns a copy of a status in which only the conditions have messages.
func WithoutMessages(s v1.BundleStatus) v1.BundleStatus {
	s = *s.DeepCopy()
	for _, message := range messages(&s) {
		*message = ""
	}
	return s
}

func messages(s *v1.BundleStatus) (all []*string) {
	for _, records := range [][]v1.ResourceStatus{s.Resources, s.Pruning} {
		for i := range records {
			all = append(all, &records[i].Message, &records[i].ManualEdits)
		}
	}
	for i := range s.DisruptionBudgets {
		all = append(all, &s.DisruptionBudgets[i].Message)
	}
	return slices.DeleteFunc(all, func(message *string) bool { return *message == "" })
}

// Smaller returns the statuses to try, in order, when the server refuses next as too large. The
// first lacks only messages. The others keep the stored inventory, and say that the Bundle is stalled.
func Smaller(b *v1.Bundle, next v1.BundleStatus, now time.Time) []v1.BundleStatus {
	why := verdict.Error(v1.ReasonLimitExceeded, "the Bundle is too large to be stored with its status; split it")
	if ready := Ready(next); ready.Reason == string(v1.ReasonLimitExceeded) {
		why.Message = ready.Message
	}
	stored := WithoutMessages(b.Status)
	stored.Resources = slices.DeleteFunc(stored.Resources, func(r v1.ResourceStatus) bool { return r.ObjectName == "" })
	stored.ObservedGeneration, stored.Ready, stored.Conditions = b.Generation, "", Conditions(stored.Conditions, why, b.Generation, now)
	// One short condition takes less room than the three that said Ready.
	least, ready := stored, Ready(stored)
	ready.Message = "the Bundle is too large; split it"
	least.Conditions = []metav1.Condition{ready}
	return []v1.BundleStatus{WithoutMessages(next), stored, least}
}
