package drain

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

var bothForces = v1.Force{After: "45m", BudgetedAfter: "60m"}

func rulesWith(t *testing.T, force v1.Force) Rules {
	t.Helper()
	r, err := Parse(&v1.NodeDrain{Spec: v1.NodeDrainSpec{NodeNames: []string{"a"}, Force: force}})
	require.NoError(t, err)
	return r
}

// traits are all that a strategy may tell pods apart by.
type traits uint

const (
	controlled traits = 1 << iota
	finished
	underBudget
	withFinalizer
	terminating
	pastGrace
	bare traits = 0
)

func (t traits) pod() candidate {
	c := candidate{Pod: &corev1.Pod{}, budgeted: t&underBudget != 0, overdue: t&pastGrace != 0}
	if t&controlled != 0 {
		c.OwnerReferences = []metav1.OwnerReference{{Kind: "ReplicaSet", UID: "owner", Controller: new(true)}}
	}
	if t&finished != 0 {
		c.Status.Phase = corev1.PodSucceeded
	}
	if t&withFinalizer != 0 {
		c.Finalizers = []string{"example.com/hold"}
	}
	if t&(terminating|pastGrace) != 0 {
		c.DeletionTimestamp = &metav1.Time{}
	}
	return c
}

func chosen(r Rules, pod traits, elapsed time.Duration) string {
	if s := r.choose(pod.pod(), elapsed); s != nil {
		return s.name
	}
	return ""
}

func TestEachStrategyActsWhenDueAndNotBefore(t *testing.T) {
	r := rulesWith(t, bothForces)
	for _, c := range []struct {
		pod           traits
		due           time.Duration
		before, after string
	}{
		{controlled, 45 * time.Minute, "Evict", "Delete"},
		{finished, 45 * time.Minute, "Evict", "Delete"},
		{bare, 45 * time.Minute, "", "Delete"},
		{pastGrace | withFinalizer, 45 * time.Minute, "", "RemoveFinalizers"},
		{pastGrace, 45 * time.Minute, "", "StuckTerminating"},
		{terminating | withFinalizer | controlled, 45 * time.Minute, "", ""},
		{underBudget | controlled, 68 * time.Minute, "Evict", "BudgetedDelete"},
		{underBudget, 68 * time.Minute, "", "BudgetedDelete"},
		{underBudget | pastGrace | withFinalizer, 68 * time.Minute, "", "BudgetedRemoveFinalizers"},
		{underBudget | pastGrace, 68 * time.Minute, "", "BudgetedRemoveFinalizers"},
		{underBudget | terminating, 68 * time.Minute, "", ""},
	} {
		// The start is rounded up to a second, so the first pass comes before it.
		for _, elapsed := range []time.Duration{-time.Second, 0, c.due - 1} {
			assert.Equal(t, c.before, chosen(r, c.pod, elapsed), "pod %06b at %s", c.pod, elapsed)
		}
		for _, elapsed := range []time.Duration{c.due, maxDuration} {
			assert.Equal(t, c.after, chosen(r, c.pod, elapsed), "pod %06b at %s", c.pod, elapsed)
		}
	}
}

func TestNoPodIsEverDeletedWithoutTheForceThatIsMeantForIt(t *testing.T) {
	for pod := range pastGrace << 1 {
		others := v1.Force{BudgetedAfter: "1s"}
		if pod&underBudget != 0 {
			others = v1.Force{After: "1s"}
		}
		for _, force := range []v1.Force{{}, others} {
			assert.Contains(t, []string{"", "Evict"}, chosen(rulesWith(t, force), pod, 100*maxDuration), "pod %06b, force %v", pod, force)
		}
	}
}

func TestANodeFailsTheExpectedTimeAfterTheLastStrategyForItsPods(t *testing.T) {
	for _, c := range []struct {
		force v1.Force
		pods  []candidate
		at    time.Duration
	}{
		{v1.Force{}, []candidate{bare.pod(), underBudget.pod()}, 8 * time.Minute},
		{v1.Force{After: "45m"}, []candidate{underBudget.pod()}, 8 * time.Minute},
		{bothForces, []candidate{bare.pod()}, 53 * time.Minute},
		{bothForces, []candidate{bare.pod(), underBudget.pod()}, 76 * time.Minute},
	} {
		r := rulesWith(t, c.force)
		assert.False(t, r.timedOut(c.pods, c.at-1), "before %s", c.at)
		assert.True(t, r.timedOut(c.pods, c.at), "at %s", c.at)
		assert.False(t, r.timedOut(nil, c.at), "an empty node")
	}
}

func TestNoPodIsDeletedWhileItsBudgetsAreUnknown(t *testing.T) {
	for traits := range pastGrace << 1 {
		pod := traits.pod()
		pod.setPDBs(nil, assert.AnError)
		if s := rulesWith(t, bothForces).choose(pod, 100*maxDuration); s != nil {
			assert.Equal(t, evictName, s.name, "pod %06b", traits)
		}
	}
}
