package server

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/labels"
)

func TestEachShardHasItsOwnLeaseHoweverItsSelectorIsSpelled(t *testing.T) {
	name := func(namespace, selector string) string {
		parsed, err := labels.Parse(selector)
		require.NoError(t, err)
		return leaseName(namespace, parsed)
	}
	assert.Equal(t, "sheaf", name("", ""))
	assert.Equal(t, "sheaf-b336109a98", name("prod", "shard=a"), "every release must give this name")
	assert.Equal(t, name("", "a=1,b=2"), name("", "b = 2, a = 1"))
	assert.NotEqual(t, name("", "a=1"), name("", "a=2"))
	assert.NotEqual(t, name("prod", ""), name("test", ""))
}
