//go:build upgrade

package upgrade

import (
	"fmt"

	"github.com/stretchr/testify/assert"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

var ownershipStories = []story{
	{name: "adopted", store: storeAdopted, finish: finishAdopted},
	{name: "keep-mark", since: release2, store: storeKeepMark, finish: finishKeepMark},
	{name: "not-owned", store: storeNotOwned, finish: finishNotOwned},
	{name: "retained", store: storeRetained, finish: finishRetained},
	{name: "two-namespaces", store: storeTwoNamespaces, finish: finishTwoNamespaces},
	{name: "two-namespaces-orphaned", store: storeTwoNamespaces, finish: finishTwoNamespacesOrphaned},
}

const (
	adopt      = "adopt: true"
	retain     = "deletionPolicy: Retain"
	asDeployer = "serviceAccountName: deployer"

	unmanagedConfigMap = `{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {key: "0"}}`
)

func storeAdopted(w *world) {
	w.apply(unmanagedConfigMap)
	w.apply(web(1).manifest())
	w.declare("", configMap("settings", "1", adopt), web(1).resource(adopt))
	w.awaitReady()
	w.awaitPods("web", 1)
}

func finishAdopted(w *world) {
	// The objects are the Bundle's, so it no longer needs to ask for them.
	w.declare("", configMap("settings", "2"), web(1).resource())
	w.awaitReady()
	assert.Equal(w.t, "2", field(w.get(configMapKind, "settings"), "data.key"))
	w.assertKept(configMapKind, "settings")
	w.assertPodsKept("web", 1)

	w.deleteBundle()
	w.awaitGone(configMapKind, "settings")
	w.awaitGone(deploymentKind, "web")
}

// storeKeepMark adopts an object that its last installer was told not to prune.
func storeKeepMark(w *world) {
	w.apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: marked, annotations: {helm.sh/resource-policy: keep}}}`)
	w.declare("adopt: true", configMap("marked", "1"))
	w.awaitReady()
}

func finishKeepMark(w *world) {
	w.deleteBundle()
	w.assertKept(configMapKind, "marked")
	assert.Empty(w.t, w.get(configMapKind, "marked").GetOwnerReferences())
}

func storeNotOwned(w *world) {
	w.apply(unmanagedConfigMap)
	w.declare("", configMap("settings", "1"))
	w.awaitCondition(v1.ConditionStalled, v1.ReasonNotOwned)
}

func finishNotOwned(w *world) {
	w.deleteBundle()
	w.assertKept(configMapKind, "settings")
	assert.Equal(w.t, "0", field(w.get(configMapKind, "settings"), "data.key"))
}

func storeRetained(w *world) {
	w.declare("", configMap("pruned", "1", retain), configMap("declared", "1", retain), configMap("deleted", "1"))
	w.awaitReady()
}

func finishRetained(w *world) {
	// Once the resource is dropped, only the stored status says that it is retained.
	w.declare("", configMap("declared", "1", retain), configMap("deleted", "1"))
	w.awaitStatus(func(c *assert.CollectT, s v1.BundleStatus) { assert.Empty(c, s.Pruning) })
	w.deleteBundle()
	w.awaitGone(configMapKind, "deleted")
	for _, name := range []string{"pruned", "declared"} {
		w.assertKept(configMapKind, name)
		assert.Empty(w.t, w.get(configMapKind, name).GetOwnerReferences(), name)
	}
}

// otherConfigMap is a resource, and a ConfigMap of the same name in the story's second namespace.
func otherConfigMap(name string) string {
	return resource(name, fmt.Sprintf(`{apiVersion: v1, kind: ConfigMap, metadata: {name: %s, namespace: $NS-other}, data: {key: "1"}}`, name))
}

func storeTwoNamespaces(w *world) {
	w.other().createNamespace()
	w.apply(`{apiVersion: v1, kind: ServiceAccount, metadata: {name: deployer}}`)
	deployer := serviceaccount.MakeUsername(w.ns, "deployer")
	for _, place := range []*world{w, w.other()} {
		place.apply(`
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: deployer}
rules: [{apiGroups: [""], resources: [configmaps], verbs: [get, create, patch, delete]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: deployer}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: deployer}
subjects: [{kind: ServiceAccount, name: deployer, namespace: ` + w.ns + `}]`)
		w.cluster.awaitAccess(w.t, deployer, authorizationv1.ResourceAttributes{Namespace: place.ns, Verb: "patch", Resource: "configmaps"})
	}
	w.declare(asDeployer, configMap("local", "1"), otherConfigMap("pruned"), otherConfigMap("declared"))
	w.awaitReady()
}

func finishTwoNamespaces(w *world) {
	other := w.other()
	other.patch(configMapKind, "declared", `data: {key: edited}`)
	other.awaitField(configMapKind, "declared", "data.key", "1")

	w.declare(asDeployer, configMap("local", "1"), otherConfigMap("declared"))
	other.awaitGone(configMapKind, "pruned")
	other.assertKept(configMapKind, "declared")

	w.deleteBundle()
	other.awaitGone(configMapKind, "declared")
	w.awaitGone(configMapKind, "local")
}

// The controller learns of an orphaning deletion from a ConfigMap that the release created.
func finishTwoNamespacesOrphaned(w *world) {
	w.delete(bundleKind, app, client.PropagationPolicy(metav1.DeletePropagationOrphan))
	w.awaitGone(bundleKind, app)
	w.assertKept(configMapKind, "local")
	w.other().assertKept(configMapKind, "declared")
}
