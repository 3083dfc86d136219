//go:build cluster

package cluster

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func surges(t *testing.T) {
	install(t, release, "bundleSelector=!shard", "surge.enabled=true")
	apply(t, other, edited(t, "test/cluster/testdata/lone.yaml", map[string]string{`WEB_IMAGE`: *webImage}))
	kubectl(t, "-n", other, "rollout", "status", "deployment/lone", timeout)
	address := "http://" + field(t, other, "service/lone", ".spec.clusterIP")
	eventually(t, func(c *assert.CollectT) {
		kubectl(c, "get", "--raw", "/api/v1/namespaces/"+other+"/services/lone:http/proxy/")
	})
	kubectl(t, "-n", other, "run", "client", "--image", *webImage, "--image-pull-policy=IfNotPresent", "--", address)
	calls := func(t require.TestingT) (succeeded, failed int) {
		_, err := fmt.Sscan(kubectl(t, "get", "--raw", "/api/v1/namespaces/"+other+"/pods/client:8080/proxy/"), &succeeded, &failed)
		require.NoError(t, err)
		return succeeded, failed
	}
	awaitCalls := func() (failed int) {
		eventually(t, func(c *assert.CollectT) { calls(c) })
		before, _ := calls(t)
		eventually(t, func(c *assert.CollectT) {
			succeeded, _ := calls(c)
			assert.Greater(c, succeeded, before+100)
		})
		_, failed = calls(t)
		return failed
	}
	require.Zero(t, awaitCalls())

	old := kubectl(t, "-n", other, "get", "pods", "-l", "app=lone", "-o", "jsonpath={.items[0].metadata.name}")
	node := field(t, other, "pod/"+old, ".spec.nodeName")
	t.Cleanup(func() { kubectl(t, "uncordon", node) })
	drained := make(chan error, 1)
	go func() {
		_, err := try("", "kubectl", "drain", node, "--pod-selector=app=lone", timeout)
		drained <- err
	}()
	// The cluster may have no other node, so this one takes the replacement.
	eventually(t, func(c *assert.CollectT) {
		assert.Contains(c, kubectl(c, "-n", other, "get", "events", "--field-selector=reason=Moving", "-o", "name"), old)
	})
	kubectl(t, "uncordon", node)
	require.NoError(t, <-drained)
	assert.Zero(t, awaitCalls(), "failed calls")
	succeeded, _ := calls(t)
	t.Logf("%d calls succeeded", succeeded)
	assert.Empty(t, kubectl(t, "-n", other, "get", "podmoves", "-o", "name"))
	kubectl(t, "-n", other, "delete", "deployment/lone", "service/lone", "pod/client", timeout)
}
