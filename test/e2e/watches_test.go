package e2e

import (
	"testing"

	"github.com/stretchr/testify/require"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	. "sheaf.dev/sheaf/test/kit"
)

func TestABuiltInKindThatAnUpgradeOfTheServerAddsIsTakenUpUnprompted(t *testing.T) {
	t.Parallel()
	w := newWorldOn(t, privateCluster(t))
	require.NoError(t, w.cluster.RestartAPIServer(w.Ctx, "--runtime-config=autoscaling/v1=false"))
	w.start()
	w.Bundle("app", Resource("scaler", `{apiVersion: autoscaling/v1, kind: HorizontalPodAutoscaler, metadata: {name: web},
		spec: {maxReplicas: 2, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}}}`))
	w.AwaitState("app", "scaler", v1.StateBlocked, v1.ReasonKindNotFound, "autoscaling/v1")
	w.settle()

	require.NoError(t, w.cluster.RestartAPIServer(w.Ctx))
	w.AwaitReady("app")
}
