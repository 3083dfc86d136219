package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"

	. "sheaf.dev/sheaf/test/kit"
)

func TestTheRulesOfAnAggregatedClusterRoleAreLeftToTheControlPlane(t *testing.T) {
	t.Parallel()
	w := running(t)
	deployer := w.Account("deployer")
	w.Bind("ClusterRoleBinding", w.NS, "ClusterRole", "cluster-admin", deployer)
	w.AwaitAccess(deployer, "patch", w.Kinds["ClusterRole"].GroupResource(), true)
	w.BundleWith("app", AsDeployer, Resource("role", `{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: $NS}, rules: [],
		aggregationRule: {clusterRoleSelectors: [{matchLabels: {rbac.authorization.k8s.io/aggregate-to-view: "true"}}]}}`))
	w.AwaitReady("app")
	w.AwaitField("ClusterRole/"+w.NS, ".rules[0].verbs[0]", "get")
	w.settle()
	assert.Len(t, w.Requests().On("clusterroles").Writes().Succeeded(), 1)
}
