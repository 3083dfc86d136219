package explain_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"sheaf.dev/sheaf/internal/cli/explain"
	"sheaf.dev/sheaf/internal/cli/terminal"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

func TestTheTreeDrawsASharedDependencyOnceAndKeepsMessagesAsText(t *testing.T) {
	t.Parallel()
	r := explain.Report{
		Namespace: "prod", Name: "shop", State: v1.ConditionStalled, Cause: &explain.Cause{Reason: "Failed", Message: "a\x1b[2J"},
		Status: v1.BundleStatus{Resources: []v1.ResourceStatus{
			{Name: "db\r", State: v1.StateError, Message: "b\n✓ c"},
			{Name: "job", State: v1.StateBlocked, DependsOn: []string{"db\r"}},
			{Name: "web", State: v1.StateBlocked, DependsOn: []string{"job", "db\r"}},
		}},
	}
	assert.Equal(t, `Bundle prod/shop is Stalled
  Failed: a\x1b[2J

· web  Blocked
├─· job  Blocked
│ └─✗ db\r  Error
│     b\n✓ c
└─✗ db\r  Error (above)
`, r.Render(terminal.Screen{}))
}

func TestAStatusAboutAnEarlierSpecIsNotReady(t *testing.T) {
	t.Parallel()
	b := &v1.Bundle{Status: v1.BundleStatus{ObservedGeneration: 1}}
	b.Generation = 2
	r := explain.Summarise(b)
	assert.Equal(t, v1.ConditionReconciling, r.State)
	assert.Contains(t, r.Cause.Message, "generation 2")
}

func TestADeletedBundleThatOnlyAnotherFinalizerHoldsNamesThat(t *testing.T) {
	t.Parallel()
	b := &v1.Bundle{Status: v1.BundleStatus{Ready: "1/1", Resources: []v1.ResourceStatus{{Name: "gone", State: v1.StateReady}}}}
	b.Generation, b.DeletionTimestamp, b.Finalizers = 2, &metav1.Time{}, []string{"example.com/hold"}
	out := explain.Summarise(b).Render(terminal.Screen{})
	assert.Regexp(t, "Deleting: .*example.com/hold", out)
	assert.NotContains(t, out, "gone")
}
