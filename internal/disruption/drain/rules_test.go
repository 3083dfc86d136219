package drain

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

func parseText(t *testing.T, text string) (Rules, error) {
	t.Helper()
	var spec v1.NodeDrainSpec
	require.NoError(t, yaml.UnmarshalStrict([]byte("{"+text+"}"), &spec))
	return Parse(&v1.NodeDrain{Spec: spec})
}

func TestABadSpecIsRefusedWithoutTheSchemasHelp(t *testing.T) {
	for text, says := range map[string]string{
		"":                 "set nodeNames or nodeSelector",
		"nodeSelector: {}": "empty selector",
		"nodeNames: [a], nodeSelector: {matchLabels: {a: b}}": "not both",
		"nodeNames: [a], maxUnavailable: 0":                   "at least 1",
		"nodeNames: [a], ignoredNamespacePatterns: ['(']":     "ignoredNamespacePatterns",
		"nodeNames: [a], expectedDrainTime: 0s":               "expectedDrainTime",
		"nodeNames: [a], force: {after: -1s}":                 "force.after",
		"nodeNames: [a], force: {after: 0.0000001ms}":         "force.after",
		"nodeNames: [a], force: {budgetedAfter: 2562047h}":    "at most a year",
	} {
		_, err := parseText(t, text)
		assert.ErrorContains(t, err, says, text)
	}
}

func TestNamedNodesKeepTheirOrderAndSelectedOnesAreSorted(t *testing.T) {
	pool := map[string]string{"pool": "x"}
	all := []corev1.Node{
		{ObjectMeta: metav1.ObjectMeta{Name: "c", Labels: pool}},
		{ObjectMeta: metav1.ObjectMeta{Name: "b"}},
		{ObjectMeta: metav1.ObjectMeta{Name: "a", Labels: pool}},
	}
	for text, want := range map[string]string{"nodeNames: [b, a, b]": "ba", "nodeSelector: {matchLabels: {pool: x}}": "ac"} {
		r, err := parseText(t, text)
		require.NoError(t, err)
		nodes, err := r.Select(all)
		require.NoError(t, err)
		got := ""
		for _, n := range nodes {
			got += n.Name
		}
		assert.Equal(t, want, got, text)
	}
}
