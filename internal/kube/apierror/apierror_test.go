package apierror

import (
	"errors"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

func TestErrorsAreToldApart(t *testing.T) {
	invalid := func(path, value, detail string) error {
		return apierrors.NewInvalid(schema.GroupKind{Kind: "Thing"}, "a", field.ErrorList{field.Invalid(field.NewPath(path), value, detail)})
	}
	things := schema.GroupResource{Resource: "things"}
	for _, c := range []struct {
		err              error
		stale, immutable bool
		reason           v1.Reason
	}{
		{invalid("spec.selector", "a", "field is immutable"), false, true, v1.ReasonInvalid},
		{invalid("spec.clusterIP", "a", "may not change once set"), false, true, v1.ReasonInvalid},
		{invalid("metadata.uid", "a", "field is immutable"), true, false, v1.ReasonInvalid},
		{invalid("spec.name", `a "quoted" immutable`, "must be a label"), false, false, v1.ReasonInvalid},
		{invalid("spec.immutable", "a", "must be a boolean"), false, false, v1.ReasonInvalid},
		{apierrors.NewForbidden(things, "a", errors.New("it is immutable")), false, false, v1.ReasonForbidden},
		{apierrors.NewConflict(things, "a", errors.New("modified")), true, false, v1.ReasonRequestFailed},
		{apierrors.NewInternalError(errors.New("failed to create typed patch object")), false, false, v1.ReasonInvalid},
		{apierrors.NewServiceUnavailable("immutable"), false, false, v1.ReasonRequestFailed},
	} {
		assert.Equal(t, c.stale, Stale(c.err), "stale: %v", c.err)
		assert.Equal(t, c.immutable, Immutable(c.err), "immutable: %v", c.err)
		assert.Equal(t, c.reason, Verdict(c.err).Reason, "%v", c.err)
	}
}

func TestOnlyA404AboutTheObjectMeansThatItIsAbsent(t *testing.T) {
	things := schema.GroupResource{Resource: "things"}
	assert.True(t, Absent(apierrors.NewNotFound(things, "a")))
	for name, err := range map[string]error{
		"a path that is not served":    apierrors.NewGenericServerResponse(http.StatusNotFound, "get", things, "a", "404 page not found", 0, true),
		"a version that is not served": apierrors.NewGenericServerResponse(http.StatusNotFound, "get", schema.GroupResource{}, "", "", 0, false),
		"no error":                     nil,
	} {
		assert.False(t, Absent(err), name)
	}
}
