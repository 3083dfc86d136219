package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"sheaf.dev/sheaf/internal/testcluster"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	. "sheaf.dev/sheaf/test/kit"
)

func holderOf(l coordinationv1.Lease) string { return ptr.Deref(l.Spec.HolderIdentity, "") }

// awaitLeases waits until the world has that many Leases, each with a holder.
func (w *world) awaitLeases(count int) (leases *coordinationv1.LeaseList) {
	w.T.Helper()
	w.Eventually(func(c *assert.CollectT) {
		var err error
		leases, err = w.Client.CoordinationV1().Leases(w.NS).List(w.Ctx, metav1.ListOptions{})
		require.NoError(c, err)
		require.Len(c, leases.Items, count)
		for _, l := range leases.Items {
			assert.NotEmpty(c, holderOf(l))
		}
	})
	return leases
}

func (w *world) leaderAndStandby() (leader, standby *controller) {
	w.T.Helper()
	leader = w.start("--leader-elect")
	w.awaitLeases(1)
	return leader, w.start("--leader-elect")
}

// It runs alone, since its burst of work would starve the other tests.
func TestAStandbyFinishesAHundredBundlesThatTheLeaderDiedOn(t *testing.T) {
	const bundles, beforeCrash = 100, 75
	w := newWorld(t)
	w.large = true

	// The leader gets so many objects through, and hangs on the rest. The gate stays shut
	// until the takeover: a write that outlives its client is stored, but not logged as a 201.
	var mu sync.Mutex
	admitted, takenOver := sets.New[string](), make(chan struct{})
	w.Webhook(func(r *AdmissionRequest) AdmissionResponse {
		mu.Lock()
		if admitted.Len() < beforeCrash {
			admitted.Insert(r.Name)
		}
		through := admitted.Has(r.Name)
		mu.Unlock()
		if !through {
			select {
			case <-takenOver:
			case <-t.Context().Done():
			}
		}
		return Allow()
	})
	var objects []string
	for i := range bundles {
		first, second := fmt.Sprint("first-", i), fmt.Sprint("second-", i)
		objects = append(objects, first, second)
		w.Bundle(fmt.Sprint("app-", i), ConfigMap(first), Consumer(second, first, "metadata.uid"))
	}
	leader, standby := w.leaderAndStandby()
	w.Eventually(func(c *assert.CollectT) { assert.Len(c, w.Requests().On("configmaps").Created(), beforeCrash) })
	assert.NotContains(t, standby.log(), "Starting workers", "the standby works beside the leader")
	caches := slices.DeleteFunc(w.Requests().On("bundles").Only("watch"), func(r testcluster.Request) bool {
		return r.Code != http.StatusOK || strings.Contains(r.URI, "bundle-uid")
	})
	assert.Len(t, caches, 1, "a standby's cache could be out of date when it takes over")
	dead := holderOf(w.awaitLeases(1).Items[0])
	leader.kill()
	w.Eventually(func(c *assert.CollectT) { assert.NotEqual(c, dead, holderOf(w.awaitLeases(1).Items[0])) })
	close(takenOver)

	for i := range bundles {
		s := w.AwaitReady(fmt.Sprint("app-", i))
		for _, r := range s.Resources {
			assert.Equal(t, w.Get("ConfigMap/"+r.Name).GetUID(), r.UID, "the inventory's UID of %s", r.Name)
		}
		assert.EqualValues(t, s.Of(objects[2*i]).UID, w.Field("ConfigMap/"+objects[2*i+1], ".data.key"))
	}
	assert.Contains(t, standby.log(), "Starting workers")
	assert.ElementsMatch(t, objects, w.Requests().On("configmaps").Created().Names())
	assert.Empty(t, w.Requests().Only("delete"))
}

func TestALeaderThatIsToldToStopHandsTheLeaseOver(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	leader, _ := w.leaderAndStandby()
	before := w.awaitLeases(1)
	first := holderOf(before.Items[0])
	changes, err := w.Client.CoordinationV1().Leases(w.NS).Watch(w.Ctx,
		metav1.ListOptions{ResourceVersion: before.ResourceVersion, TimeoutSeconds: new(int64(patience.Seconds()))})
	require.NoError(t, err)
	defer changes.Stop()

	leader.stop()
	// A Lease that expires passes straight from one holder to the next; only a release empties it.
	holders := []string{first}
	for change := range changes.ResultChan() {
		lease, ok := change.Object.(*coordinationv1.Lease)
		require.True(t, ok, "%v", change)
		holder := holderOf(*lease)
		if holders = slices.Compact(append(holders, holder)); holder != first && holder != "" {
			break
		}
	}
	require.Len(t, holders, 3, "the holders in turn")
	assert.Empty(t, holders[1])

	w.Bundle("app", ConfigMap("a"))
	w.AwaitState("app", "a", v1.StateReady, "")
}
