package plan

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"sheaf.dev/sheaf/internal/bundle/readiness"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

func TestOnlyAStepBeyondTheFurthestIsProgress(t *testing.T) {
	type step struct{ wanted, remaining int64 }
	for name, c := range map[string]struct {
		steps []step
		// last is the index of the last step that is progress.
		last int
	}{
		"a rollout":                      {[]step{{3, 6}, {3, 5}, {3, 4}}, 2},
		"a pod that keeps turning ready": {[]step{{3, 5}, {3, 4}, {3, 5}, {3, 4}}, 1},
		"a change of scale":              {[]step{{3, 2}, {9, 20}, {3, 2}}, 0},
		"a step after that":              {[]step{{3, 2}, {9, 20}, {9, 19}}, 2},
	} {
		start := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
		record := v1.ResourceStatus{UnreadySince: &metav1.Time{Time: start}}
		for i, s := range c.steps {
			record.Progress = advance(record, readiness.Rollout{Wanted: s.wanted, Remaining: s.remaining, Observed: true}, start.Add(time.Duration(i)*time.Minute))
		}
		assert.Equal(t, time.Duration(c.last)*time.Minute, record.Progress.At.Sub(start), name)
	}
}
