package store_test

import (
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"sheaf.dev/sheaf/pkg/store"
)

// client-go reads its variable at startup and panics on a mutation, so each case runs in a child process.
func TestTheMutationDetectorCatchesAChangeToAStoredObject(t *testing.T) {
	const variable = "SHEAF_TEST_MUTATE"
	if name := os.Getenv(variable); name != "" {
		all := store.Source{Kind: things.Kind}
		s := store.New(func(store.Change) {})
		feed := s.Open(all)
		require.NoError(t, feed.Replace([]any{thing("from-list", 1), thing("untouched", 1)}, "1"))
		require.NoError(t, feed.Add(thing("from-watch", 2)))
		s.Assume(all, thing("from-write", 3))

		obj, err := s.Get(all, "ns", name)
		require.NoError(t, err)
		obj.SetLabels(map[string]string{"changed": "true"})
		<-t.Context().Done() // The detector or the timeout ends the process first.
	}

	for _, name := range []string{"from-list", "from-watch", "from-write"} {
		child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$", "-test.timeout=30s")
		child.Env = append(os.Environ(), "KUBE_CACHE_MUTATION_DETECTOR=true", variable+"="+name)
		out, err := child.CombinedOutput()
		require.Error(t, err)
		assert.Contains(t, string(out), "panic: cache sheaf store modified")
		assert.Contains(t, string(out), name)
		assert.NotContains(t, string(out), "untouched")
	}
}

func TestASourceWithASelectorGivesEachReaderACopy(t *testing.T) {
	s := store.New(func(store.Change) {})
	require.NoError(t, s.Open(things).Replace([]any{thing("a", 1)}, "1"))
	obj, err := s.Get(things, "ns", "a")
	require.NoError(t, err)
	obj.SetLabels(map[string]string{"changed": "true"})

	obj, err = s.Get(things, "ns", "a")
	require.NoError(t, err)
	assert.Equal(t, thing("a", 1), obj)
}
