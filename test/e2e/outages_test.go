package e2e

import (
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	. "sheaf.dev/sheaf/test/kit"
)

func TestALeaderThatWakesAfterATakeoverWritesNothingAndExits(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	reached, frozen := make(chan struct{}, 1), make(chan struct{})
	w.Webhook(func(r *AdmissionRequest) AdmissionResponse {
		if r.Name == "slow" && r.Operation == "CREATE" {
			reached <- struct{}{}
			<-frozen
		}
		return Allow()
	})
	leader, standby := w.leaderAndStandby()
	claim := Having(Claim("data", w.LateClass()), Discard)
	w.Bundle("app", claim)
	uid := w.AwaitReady("app").Of("data").UID

	w.Bundle("app", ConfigMap("slow"), ConfigMap("withdrawn", "slow"))
	<-reached
	require.NoError(t, leader.cmd.Process.Signal(syscall.SIGSTOP))
	close(frozen)
	w.AwaitObject("ConfigMap/slow")
	w.Bundle("app", claim, ConfigMap("later"))
	w.AwaitStatus("app", func(c *assert.CollectT, s Status) {
		assert.True(c, s.Is(v1.ConditionReady))
		assert.Empty(c, s.Pruning)
	})
	standby.stop()
	before := len(w.Requests())

	require.NoError(t, leader.cmd.Process.Signal(syscall.SIGCONT))
	assert.Equal(t, 1, leader.wait())
	assert.Contains(t, leader.log(), "the Lease has not been renewed")
	assert.Empty(t, w.Requests()[before:].On("bundles", "configmaps", "persistentvolumeclaims").Writes())
	assert.False(t, w.Exists("ConfigMap/withdrawn"))
	assert.Equal(t, uid, w.UID(DataClaim))
}

func TestAControllerExitsWhenEtcdIsRestoredAndAppliesNoErasedSpec(t *testing.T) {
	t.Parallel()
	w := newWorldOn(t, privateCluster(t))
	first := w.start()
	w.Bundle("app", ConfigMapOf("settings", "saved"))
	w.AwaitReady("app")
	require.NoError(t, w.cluster.SaveEtcd(w.Ctx))
	// The server writes as it starts, so a restore must lose more than that.
	for range 500 {
		_, err := w.cluster.Revision(w.Ctx)
		require.NoError(t, err)
	}
	w.Bundle("app", ConfigMapOf("settings", "erased"), ConfigMap("erased"))
	w.AwaitReady("app")
	require.False(t, first.hasExited(), "a restart of the API server is no restore")

	require.NoError(t, w.cluster.RestoreEtcd(w.Ctx))
	assert.Equal(t, 1, first.wait())
	assert.Contains(t, first.log(), "resource versions have gone backwards")
	assert.False(t, w.Exists("ConfigMap/erased"))
	assert.Equal(t, "saved", w.Field("ConfigMap/settings", ".data.key"))

	w.start()
	w.Bundle("new", ConfigMap("new"))
	w.AwaitState("new", "new", v1.StateReady, "")
}
