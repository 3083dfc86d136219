package pdb

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	policyv1 "k8s.io/api/policy/v1"
	"sigs.k8s.io/yaml"
)

func TestWhichBudgetsSpareOneOfThreePods(t *testing.T) {
	for text, want := range map[string]bool{
		"maxUnavailable: 1": true, "maxUnavailable: 1%": true, "maxUnavailable: 0": false, "maxUnavailable: 0%": false,
		"minAvailable: 2": true, "minAvailable: 66%": true, "minAvailable: 3": false, "minAvailable: 67%": false,
	} {
		var spec policyv1.PodDisruptionBudgetSpec
		require.NoError(t, yaml.Unmarshal([]byte(text), &spec))
		assert.Equal(t, want, AllowsDisruption(spec, 3), text)
	}
}
