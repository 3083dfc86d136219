package store_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"sheaf.dev/sheaf/pkg/store"
)

var things = store.Source{Kind: schema.GroupVersionKind{Group: "example.com", Version: "v1", Kind: "Thing"}, Selector: "mine"}

func thing(name string, version int) *unstructured.Unstructured {
	obj := &unstructured.Unstructured{}
	obj.SetNamespace("ns")
	obj.SetName(name)
	obj.SetResourceVersion(strconv.Itoa(version))
	return obj
}

func TestASourceIsUnknownUntilSyncedAndAfterItCloses(t *testing.T) {
	s := store.New(func(store.Change) {})
	read := func() error {
		_, err := s.Get(things, "ns", "a")
		return err
	}
	require.ErrorIs(t, read(), store.ErrUnknown)
	feed := s.Open(things)
	require.ErrorIs(t, read(), store.ErrUnknown)
	require.NoError(t, feed.Replace(nil, "1"))
	require.NoError(t, read())

	denied := errors.New("denied")
	feed.SetError(denied)
	require.ErrorIs(t, read(), denied)
	feed.Close()
	require.ErrorIs(t, read(), store.ErrUnknown)
}

func TestARelistReportsWhatChangedWhileNoWatchWasOpen(t *testing.T) {
	var changes []string
	s := store.New(func(c store.Change) { changes = append(changes, fmt.Sprintf("%s:%t", c.Key().Name, c.New != nil)) })
	feed := s.Open(things)
	require.NoError(t, feed.Replace([]any{thing("same", 1), thing("edited", 2), thing("deleted", 3)}, "3"))
	s.Assume(things, thing("written-then-deleted", 4))
	s.Assume(things, thing("written-after-the-list", 9))

	changes = nil
	require.NoError(t, feed.Replace([]any{thing("same", 1), thing("edited", 5)}, "8"))
	assert.ElementsMatch(t, []string{"edited:true", "deleted:false", "written-then-deleted:false"}, changes)
	listed, err := s.List(things, "ns")
	require.NoError(t, err)
	assert.ElementsMatch(t, []any{thing("same", 1), thing("edited", 5), thing("written-after-the-list", 9)}, listed)
}

// The server writes and deletes one object. Events arrive in order; answers to writes arrive at any time.
func TestReadsFollowWritesHoweverAnswersAndEventsInterleave(t *testing.T) {
	for seed := range uint64(500) {
		rng := rand.New(rand.NewPCG(seed, 0))
		s := store.New(func(store.Change) {})
		feed := s.Open(things)
		require.NoError(t, feed.Replace(nil, "1"))

		const last = 9
		deleted := func(version int) bool { return version == 1 || seed>>(version-2)&1 == 1 }
		delivered, known := 1, 1
		for delivered < last {
			if answer := 2 + rng.IntN(last-1); rng.IntN(2) == 0 && !deleted(answer) {
				s.Assume(things, thing("a", answer))
				known = max(known, answer)
			} else if delivered++; deleted(delivered) {
				require.NoError(t, feed.Delete(thing("a", delivered)))
			} else {
				require.NoError(t, feed.Update(thing("a", delivered)))
			}

			known = max(known, delivered)
			want := thing("a", known)
			if deleted(known) {
				want = nil
			}
			got, err := s.Get(things, "ns", "a")
			require.NoError(t, err)
			require.Equal(t, want, got, "seed %d", seed)
		}
	}
}

func TestTheIndexFollowsWhatEachDependentNowNeeds(t *testing.T) {
	var x store.Index
	one, two := types.NamespacedName{Name: "one"}, types.NamespacedName{Name: "two"}
	kind := things.Kind.GroupKind()
	a, b := store.Key{Kind: kind, Name: "a"}, store.Key{Kind: kind, Name: "b"}
	x.Set(one, []store.Key{a, b})
	x.Set(two, []store.Key{a})
	x.Set(one, []store.Key{b})
	assert.Equal(t, []types.NamespacedName{two}, x.ForObject(a))
	assert.ElementsMatch(t, []types.NamespacedName{one, two}, x.ForKind(kind))

	x.Set(one, nil)
	assert.Empty(t, x.ForObject(b))
	assert.Equal(t, []types.NamespacedName{two}, x.ForKind(kind))
}
