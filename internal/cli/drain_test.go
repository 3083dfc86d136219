package cli

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

func TestADrainsSelectorMatchesWhatKubectlsWould(t *testing.T) {
	for text, want := range map[string]bool{
		"pool=b": true, "pool!=gpu": true, "pool!=b": false, "pool=a,pool=b": false, "pool in (a,b),!spot": true, "spot": false,
	} {
		parsed, err := parseSelector(text)
		require.NoError(t, err, text)
		selector, err := metav1.LabelSelectorAsSelector(parsed)
		require.NoError(t, err, text)
		assert.Equal(t, want, selector.Matches(labels.Set{"pool": "b"}), text)
	}
	_, err := parseSelector("cores>4")
	assert.ErrorContains(t, err, "compares numbers")
}
