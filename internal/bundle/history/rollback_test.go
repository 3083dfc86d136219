package history

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"sheaf.dev/sheaf/internal/status/verdict"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

func TestARequestIsReadExactlyAsItIsWritten(t *testing.T) {
	for text, want := range map[string]Request{"7:3": {7, 3, false}, "7:3:force": {7, 3, true}} {
		got, err := ParseRequest(text)
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
	for _, text := range []string{"3", "7:", "7:3:", "7:3:Force", " 7:3", "7:3:force:force", "a:b", "07:3"} {
		_, err := ParseRequest(text)
		assert.ErrorContains(t, err, "GENERATION:REVISION", text)
	}
}

func released() (*v1.Bundle, v1.BundleStatus) {
	b := &v1.Bundle{ObjectMeta: metav1.ObjectMeta{Generation: 5}, Spec: v1.BundleSpec{History: &v1.History{OnFailure: v1.FailureRollback}}}
	return b, v1.BundleStatus{History: []v1.Revision{{Revision: 1, Generation: 1}, {Revision: 2, Generation: 4}}, Resources: []v1.ResourceStatus{{ChangedIn: 5}}}
}

func TestWhatCausesARollback(t *testing.T) {
	type change func(*v1.Bundle, *v1.BundleStatus)
	unwritten := func(_ *v1.Bundle, s *v1.BundleStatus) { s.Resources[0].ChangedIn = 4 }
	for name, c := range map[string]struct {
		reason v1.Reason
		change change
		want   bool
	}{
		"a failure":                   {v1.ReasonFailed, unwritten, true},
		"a timeout":                   {v1.ReasonTimeout, nil, true},
		"a refusal after a write":     {v1.ReasonForbidden, nil, true},
		"a refusal before any write":  {v1.ReasonInvalid, unwritten, false},
		"a failed request":            {v1.ReasonRequestFailed, nil, false},
		"a conflict":                  {v1.ReasonFieldConflict, nil, false},
		"a spec that has been Ready":  {v1.ReasonFailed, func(_ *v1.Bundle, s *v1.BundleStatus) { s.Rollback.ReadyGeneration = 5 }, false},
		"a suspended Bundle":          {v1.ReasonFailed, func(b *v1.Bundle, _ *v1.BundleStatus) { b.Spec.Suspend = true }, false},
		"the policy Stall":            {v1.ReasonFailed, func(b *v1.Bundle, _ *v1.BundleStatus) { b.Spec.History.OnFailure = "" }, false},
		"no revision":                 {v1.ReasonFailed, func(_ *v1.Bundle, s *v1.BundleStatus) { s.History = nil }, false},
		"a failure during a rollback": {v1.ReasonFailed, func(_ *v1.Bundle, s *v1.BundleStatus) { s.RolledBackTo = 2 }, false},
	} {
		b, s := released()
		if c.change != nil {
			c.change(b, &s)
		}
		assert.Equal(t, c.want, !Failure(b, s, []verdict.Verdict{verdict.Error(c.reason, "cause")}).IsZero() && Obstacle(b, s) == "", name)
	}
}

func TestWhatEndsARollback(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*v1.Bundle)
		ends   bool
	}{
		"a new spec":           {func(b *v1.Bundle) { b.Spec.PodLabels = map[string]string{"a": "b"} }, true},
		"a new account":        {func(b *v1.Bundle) { b.Spec.ServiceAccountName = "other" }, true},
		"a retry":              {func(b *v1.Bundle) { b.Annotations[v1.AnnotationRetry] = "2" }, true},
		"no history":           {func(b *v1.Bundle) { b.Spec.History = nil }, false},
		"a new data policy":    {func(b *v1.Bundle) { b.Spec.DeletionPolicy = v1.DeletionRetain }, false},
		"suspending":           {func(b *v1.Bundle) { b.Spec.Suspend = true }, false},
		"a new limit":          {func(b *v1.Bundle) { b.Spec.History.Limit = 1 }, false},
		"replaced annotations": {func(b *v1.Bundle) { b.Annotations = nil }, false},
	} {
		b, s := released()
		b.Annotations = map[string]string{v1.AnnotationRetry: "1"}
		s = Begin(b, s, 1, v1.TriggerRequest, "cause")
		c.change(b)
		assert.Equal(t, c.ends, Refresh(b, s).RolledBackTo == 0, name)
	}
}

func TestTheRunningRevisionNeverExpires(t *testing.T) {
	b, s := released()
	b.Spec.History.Limit = 1
	assert.Equal(t, s.History[:1], Expired(b, s))
	assert.Empty(t, Expired(b, Begin(b, s, 1, v1.TriggerRequest, "cause")))
	b.Spec.History = nil
	s = Begin(b, s, 1, v1.TriggerRequest, "cause")
	assert.Equal(t, s.History[1:], Expired(b, s))
}

func TestEqualSpecsHaveDifferentDigestsInTheStatus(t *testing.T) {
	b, s := released()
	one, _ := NewRevision(b, s, time.Now())
	other, _ := NewRevision(b, s, time.Now())
	assert.NotEqual(t, one.Digest, other.Digest)
}

func TestARequestCountsOnceAndOnlyForTheGenerationThatItWasSeenWith(t *testing.T) {
	type seen struct{ generation, observed int64 }
	for name, c := range map[string]struct {
		passes []seen
		counts bool
	}{
		"the present generation":     {[]seen{{3, 3}}, true},
		"set together with the spec": {[]seen{{3, 2}}, true},
		"an earlier generation":      {[]seen{{4, 4}}, false},
		"reached again":              {[]seen{{1, 1}, {3, 2}}, false},
		"there from the start":       {[]seen{{3, -1}, {3, 3}}, false},
	} {
		b, answer := &metav1.ObjectMeta{Annotations: map[string]string{v1.AnnotationRollback: "3:1"}}, v1.RollbackAnswer{}
		for _, pass := range c.passes {
			b.Generation = pass.generation
			answer = Reconsider(b, pass.observed, answer)
		}
		request, err := Requested(b, answer)
		require.NoError(t, err)
		assert.Equal(t, c.counts, request.Revision == 1, name)
	}
}

func TestARollbackOfFormatRevision2GetsItsTrigger(t *testing.T) {
	for accepted, want := range map[string]v1.RollbackTrigger{"5:1": v1.TriggerRequest, "3:2": v1.TriggerFailure, "": v1.TriggerFailure} {
		b, s := released()
		s = Begin(b, s, 1, "", "cause")
		s.Rollback.Accepted = accepted
		assert.Equal(t, want, Refresh(b, s).Rollback.Trigger, accepted)
	}
}
