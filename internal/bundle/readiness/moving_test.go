package readiness

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"sheaf.dev/sheaf/internal/bundle/limit"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

func TestADeploymentStopsBeingReadyWhenItsMovingPodIsGone(t *testing.T) {
	s := subject(t, `{apiVersion: apps/v1, kind: Deployment, metadata: {uid: u, resourceVersion: "7", generation: 1},
		spec: {replicas: 1}, status: {observedGeneration: 1, replicas: 1, updatedReplicas: 1, readyReplicas: 0}}`)
	// The loops make the rule costly enough for its result to be remembered.
	s.Rules.Ready = "[1, 2, 3, 4, 5, 6, 7, 8].all(i, [1, 2, 3, 4, 5, 6, 7, 8].all(j, self.status.readyReplicas > 0))"
	s.Meter = limit.Alone(t.Context())
	moving := s
	moving.Object = WithMovingPods(s.Object, 1)
	assert.Equal(t, v1.StateReady, Judge(moving).State)
	assert.Equal(t, v1.StateInProgress, Judge(s).State)
}
