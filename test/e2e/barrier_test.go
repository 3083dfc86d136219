package e2e

import (
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestTheBarrierWaitsForAReconcileOnAnotherWorker(t *testing.T) {
	t.Parallel()
	w := running(t)
	var blocked atomic.Bool
	released := make(chan struct{})
	release := sync.OnceFunc(func() { close(released) })
	defer release()
	w.webhook(func(*admissionRequest) admissionResponse {
		blocked.Store(true)
		<-released
		return allow()
	})
	w.bundle("app", configMap("slow"))
	w.eventually(func(c *assert.CollectT) { assert.True(c, blocked.Load()) })

	w.awaitBundleEvents()
	assert.False(t, w.exists("ConfigMap/slow"), "a later Bundle overtakes the blocked one")
	assert.Positive(t, w.unfinished(t))

	// A barrier that ignored the blocked reconcile would return long before this.
	time.AfterFunc(3*time.Second, release)
	w.barrier()
	assert.True(t, w.exists("ConfigMap/slow"))
}
