//go:build upgrade

package upgrade

import (
	"cmp"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// story is a state that one version leaves and the next must carry on from.
type story struct {
	// name is a DNS label. The story's namespace is named after it.
	name string
	// since is the first release that can store it, or unreleased. Empty means every release.
	since string
	// until is the last release that can store it. Empty means that the work tree still can.
	until string
	// data are the objects that hold data and have no policy. If they have an owner reference, the takeover must remove it.
	data []object
	// dropped is data that the release was about to delete. The takeover must also leave it behind.
	dropped []object
	// store runs under the release. It returns once the state is reached, and
	// that state must last until finish changes something.
	store func(*world)
	// finish runs under the work tree's controller, and plays the story to its end.
	finish func(*world)
}

var allStories = slices.Concat(readyStories, editStories, stalledStories, jobStories, ownershipStories, deletionStories,
	drainStories, moveStories, storageStories, dataStories, secretStories, historyStories, nestedStories, templateStories)

func TestUpgrade(t *testing.T) {
	t.Parallel()
	forEachRelease(t, upgrade)
}

// The work tree is the next release, so its stories must already hold.
func TestUpgradeFromTheWorkTree(t *testing.T) {
	current, err := buildWorkTree()
	require.NoError(t, err)
	upgrade(t, current, current)
}

// upgrade has a cluster of its own and mostly waits, so all upgrades run side by side.
func upgrade(t *testing.T, released, current version) {
	t.Parallel()
	c := startCluster(t)
	stories := storiesFor(t, released)

	old := c.install(t, released)
	require.True(t, play(t, stories, "store", func(t *testing.T, s story) {
		w := c.world(t, s, nil)
		w.create()
		s.store(w)
	}))
	old.settle(t)
	releasedMetrics := old.scrape(t)
	old.stop(t)
	stored := c.snapshot(t)
	storedWrites := len(c.writes(t))

	upgraded := c.install(t, current)
	upgraded.settle(t)
	// If the takeover has changed anything, the stories would only time out.
	require.True(t, t.Run("takeover", func(t *testing.T) {
		takeover{before: stored, after: c.snapshot(t), writes: c.writes(t)[storedWrites:]}.check(t, c, released, stories)
		var leases coordinationv1.LeaseList
		require.NoError(t, c.client.List(t.Context(), &leases, client.InNamespace(sheafNamespace)))
		assert.Len(t, leases.Items, 1, "with a Lease each, both versions would lead during a rollout")
	}))

	// Deleting a story's NodeDrain ends its series, so read the metrics on both sides of that.
	currentMetrics := upgraded.scrape(t).names()
	play(t, stories, "finish", func(t *testing.T, s story) { s.finish(c.world(t, s, stored)) })
	t.Run("metrics", func(t *testing.T) {
		releasedMetrics.assertComplete(t, released)
		released.manual(t).assertNoneGone(t, releasedMetrics.names(), currentMetrics.Union(upgraded.scrape(t).names()))
	})
	upgraded.stop(t)
}

// storiesFor returns the stories that a release can store.
func storiesFor(t *testing.T, released version) (stories []story) {
	t.Helper()
	position := func(commit string) int {
		at := slices.Index(slices.Concat(releases, []string{unreleased}), commit)
		require.GreaterOrEqual(t, at, 0, "%s is not a release", commit)
		return at
	}
	for _, s := range allStories {
		if at := position(released.commit); position(cmp.Or(s.since, releases[0])) <= at && at <= position(cmp.Or(s.until, unreleased)) {
			stories = append(stories, s)
		}
	}
	return stories
}

// play runs one phase of all stories side by side, and reports whether it passed.
func play(t *testing.T, stories []story, phase string, run func(*testing.T, story)) bool {
	return t.Run(phase, func(t *testing.T) {
		for _, s := range stories {
			t.Run(s.name, func(t *testing.T) {
				t.Parallel()
				run(t, s)
			})
		}
	})
}
