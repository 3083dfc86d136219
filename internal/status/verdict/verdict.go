// Package verdict gives a resource's state and the reason for it. Waiting and a user's
// mistakes are verdicts; errors are for what goes wrong in the controller.
package verdict

import (
	"fmt"
	"strings"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// MaxMessage is the length of the longest message about one object.
const MaxMessage = 700

// Verdict is a state, with its reason and a message that gives the cause and the fix.
type Verdict struct {
	State   v1.State
	Reason  v1.Reason
	Message string
}

// Ready is the verdict on an object that is as declared and ready.
var Ready = Verdict{State: v1.StateReady}

// Progressing is the verdict on an object that is not ready yet.
func Progressing(format string, args ...any) Verdict {
	return Verdict{v1.StateInProgress, v1.ReasonProgressing, fmt.Sprintf(format, args...)}
}

// Blocked is the verdict on an object that cannot be written yet.
func Blocked(reason v1.Reason, format string, args ...any) Verdict {
	return Verdict{v1.StateBlocked, reason, fmt.Sprintf(format, args...)}
}

// Error is the verdict on an object that was refused or has failed.
func Error(reason v1.Reason, format string, args ...any) Verdict {
	return Verdict{v1.StateError, reason, fmt.Sprintf(format, args...)}
}

// Deleting is the verdict on an object that is being deleted.
func Deleting(format string, args ...any) Verdict {
	return Verdict{v1.StateDeleting, v1.ReasonDeleting, fmt.Sprintf(format, args...)}
}

// Of reads the verdict in a record.
func Of(r v1.ResourceStatus) Verdict {
	return Verdict{r.State, r.Reason, r.Message}
}

// Into returns the record with this verdict in it.
func (v Verdict) Into(r v1.ResourceStatus) v1.ResourceStatus {
	r.State, r.Reason, r.Message, r.Pod = v.State, v.Reason, v.Brief(), ""
	return r
}

// Brief returns the message, shortened to MaxMessage.
func (v Verdict) Brief() string { return Shorten(v.Message, MaxMessage) }

// Shorten removes the middle of a long message: a server's error starts with the field and ends with the cause.
func Shorten(message string, most int) string {
	if len(message) <= most {
		return message
	}
	half := most/2 - 3
	head, tail := message[:half], message[len(message)-half:]
	// Words stay whole, unless that would cost more than a quarter of the room.
	if i := strings.LastIndexByte(head, ' '); i > half*3/4 {
		head = head[:i]
	}
	if i := strings.IndexByte(tail, ' '); i < half/4 {
		tail = tail[i+1:]
	}
	return strings.ToValidUTF8(head+" … "+tail, "")
}

// IsZero reports that there is no verdict.
func (v Verdict) IsZero() bool { return v == Verdict{} }

// Stalls reports that retrying cannot help, so a person must act.
func (v Verdict) Stalls() bool {
	return v.State == v1.StateError && v.Reason != v1.ReasonRequestFailed
}

// Severity ranks verdicts as the cause of a Bundle's problem. Zero is no problem.
func (v Verdict) Severity() int {
	switch {
	case v.State == v1.StateSkipped, v.Reason == v1.ReasonDeletionDelayed, v.State == v1.StateDeleting && (v.Reason == v1.ReasonInUse || v.Reason == v1.ReasonRolledBack):
		return 0
	case v.Stalls():
		return 5
	case v.State == v1.StateError:
		return 4
	case v.Reason == v1.ReasonDependenciesNotReady:
		return 1
	case v.State == v1.StateBlocked:
		return 3
	case v.State == v1.StateInProgress, v.State == v1.StateDeleting:
		return 2
	}
	return 0
}

// List joins the first names for a message, and counts the rest.
func List(names []string, most int) string {
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}

// AndMore returns the end of a message that leaves out count other causes.
func AndMore(count int) string {
	if count > 0 {
		return fmt.Sprintf(" (and %d more)", count)
	}
	return ""
}
