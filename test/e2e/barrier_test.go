package e2e

import (
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	. "sheaf.dev/sheaf/test/kit"
)

func TestTheBarrierWaitsForAReconcileOnAnotherWorker(t *testing.T) {
	t.Parallel()
	w := running(t)
	var blocked atomic.Bool
	released := make(chan struct{})
	release := sync.OnceFunc(func() { close(released) })
	defer release()
	w.Webhook(func(*AdmissionRequest) AdmissionResponse {
		blocked.Store(true)
		<-released
		return Allow()
	})
	w.Bundle("app", ConfigMap("slow"))
	w.Eventually(func(c *assert.CollectT) { assert.True(c, blocked.Load()) })

	w.awaitBundleEvents()
	assert.False(t, w.Exists("ConfigMap/slow"), "a later Bundle overtakes the blocked one")
	assert.Positive(t, w.unfinished(t))

	// A barrier that ignored the blocked reconcile would return long before this.
	time.AfterFunc(3*time.Second, release)
	w.barrier()
	assert.True(t, w.Exists("ConfigMap/slow"))
}
