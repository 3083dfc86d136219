// Package apierror reads the API server's errors.
package apierror

import (
	"errors"
	"regexp"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"sheaf.dev/sheaf/internal/status/verdict"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

var (
	// The server answers 500 to an apply with an unknown field, or a value of the wrong type.
	malformed = regexp.MustCompile(`failed to create typed patch object|failed to convert new object|unable to convert unstructured object`)
	// Immutability has no code of its own. These are the built-in kinds' words, and those usual in CRDs.
	immutable = regexp.MustCompile(`(?i)immutable|may not change|cannot change|cannot be changed|updates to statefulset spec`)
	// The server prints a value that should be a string in Go syntax.
	notAString   = regexp.MustCompile(`expected string, got &value\.valueUnstructured\{Value:([\w.+-]+)\}`)
	tooLarge     = regexp.MustCompile(`etcdserver: request is too large|ResourceExhausted desc = .*larger than max`)
	unauthorised = regexp.MustCompile(`cannot \w+ resource "|is attempting to grant RBAC permissions`)
	elsewhere    = regexp.MustCompile(`etcdserver|rpc error|webhook|typed patch object|context (canceled|deadline)`)
	overQuota    = regexp.MustCompile(`exceeded quota: [^,]+, requested: (\S+)=1, used: \S+=(\w+), limited: \S+=(\w+)$`)
	position     = regexp.MustCompile(`\[\d+\]`)
	quoted       = regexp.MustCompile(`"(\\.|[^"\\])*"`)
)

// Stale reports that a precondition failed. A failed UID precondition is reported as an invalid field.
func Stale(err error) bool {
	return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) ||
		slices.ContainsFunc(invalid(err).Causes, func(c metav1.StatusCause) bool { return c.Field == "metadata.uid" })
}

// Absent reports that the server has no such object. It also answers 404 for an
// API version that it has stopped serving, and then the object may still exist.
func Absent(err error) bool {
	var status apierrors.APIStatus
	return apierrors.IsNotFound(err) && !apierrors.IsUnexpectedServerError(err) &&
		errors.As(err, &status) && status.Status().Details != nil && status.Status().Details.Name != ""
}

// Unauthorised reports that RBAC refused a request. Admission, as for a quota, answers with the same code.
func Unauthorised(err error) bool {
	return apierrors.IsForbidden(err) && unauthorised.MatchString(err.Error())
}

// Refused reports that the server finds an object invalid in itself. A webhook's plain denial has the code of a bad request too, and does not count.
func Refused(err error) bool {
	return err != nil && !Stale(err) && Verdict(err).Reason == v1.ReasonInvalid && (apierrors.IsInvalid(err) || !strings.Contains(err.Error(), "admission webhook"))
}

// TooLarge reports that the server, or etcd behind it, refused an object for its size. etcd's refusal has no code of its own.
func TooLarge(err error) bool {
	return apierrors.IsRequestEntityTooLargeError(err) || err != nil && tooLarge.MatchString(err.Error())
}

// Unconvertible reports that an apply may have failed to convert the object to the API version of a field manager.
// Those errors have many texts and no reason, so it is true unless the error is about the manifest, etcd or a webhook.
func Unconvertible(err error) bool {
	return apierrors.IsInternalError(err) && apierrors.ReasonForError(err) == metav1.StatusReasonUnknown && !elsewhere.MatchString(err.Error())
}

// LacksOnePlace reports that a quota refused an object only because exactly as many of its kind exist as the quota allows.
// Quotas are the last step of admission, so nothing else has refused it.
func LacksOnePlace(err error, resource schema.GroupResource) bool {
	if !apierrors.IsForbidden(err) {
		return false
	}
	found := overQuota.FindStringSubmatch(err.Error())
	return found != nil && strings.TrimPrefix(found[1], "count/") == resource.String() && found[2] == found[3]
}

// Immutable reports that an update was invalid because a field cannot change.
// What the server quotes of the user's values does not count.
func Immutable(err error) bool {
	return !Stale(err) && slices.ContainsFunc(invalid(err).Causes, func(c metav1.StatusCause) bool {
		return immutable.MatchString(quoted.ReplaceAllString(c.Message, ""))
	})
}

// invalid returns the details of an error about an invalid object, or none.
func invalid(err error) metav1.StatusDetails {
	var status apierrors.APIStatus
	if !apierrors.IsInvalid(err) || !errors.As(err, &status) || status.Status().Details == nil {
		return metav1.StatusDetails{}
	}
	return *status.Status().Details
}

// InvalidFields returns the fields for which the server finds an object invalid. A policy's refusal names the field "".
func InvalidFields(err error) (fields []string) {
	if Stale(err) {
		return nil
	}
	for _, c := range invalid(err).Causes {
		fields = append(fields, c.Field)
	}
	return fields
}

// SameCause reports that two objects are invalid in the same way, apart from positions in lists.
func SameCause(a, b error) bool {
	return slices.ContainsFunc(invalid(a).Causes, func(one metav1.StatusCause) bool {
		return slices.ContainsFunc(invalid(b).Causes, func(other metav1.StatusCause) bool {
			return one.Type == other.Type && position.ReplaceAllString(one.Field, "") == position.ReplaceAllString(other.Field, "")
		})
	})
}

// Verdict classifies an error as one that the user must fix, or as transient.
func Verdict(err error) verdict.Verdict {
	switch {
	case apierrors.IsForbidden(err):
		return verdict.Error(v1.ReasonForbidden, "%v", err)
	case TooLarge(err):
		return verdict.Error(v1.ReasonLimitExceeded, "the object is too large for the server to store: %v", err)
	case notAString.MatchString(err.Error()):
		return verdict.Error(v1.ReasonInvalid, "the server refused it: %s; quote it or, if a reference gives it, use expression: string(...)",
			notAString.ReplaceAllString(err.Error(), "expected a string, got $1"))
	case apierrors.IsInvalid(err), apierrors.IsBadRequest(err), malformed.MatchString(err.Error()):
		return verdict.Error(v1.ReasonInvalid, "the server refused it: %v", err)
	}
	return verdict.Error(v1.ReasonRequestFailed, "%v; trying again", err)
}
