package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

const rbac = "apiVersion: rbac.authorization.k8s.io/v1"

// grant is two resources that give the account "deployer" every right: in a namespace, or with none in the cluster.
func grant(name, namespace string) []string {
	role, metadata := "Role", fmt.Sprintf("metadata: {name: %s, namespace: %s}", name, namespace)
	if namespace == "" {
		role, metadata = "ClusterRole", "metadata: {name: "+name+"}"
	}
	return []string{
		fmt.Sprintf(`{%s, kind: %s, %s, rules: [{apiGroups: ["*"], resources: ["*"], verbs: ["*"]}]}`, rbac, role, metadata),
		fmt.Sprintf(`{%s, kind: %sBinding, %s, roleRef: {apiGroup: rbac.authorization.k8s.io, kind: %[2]s, name: %[4]s},
			subjects: [{kind: ServiceAccount, name: deployer, namespace: $NS}]}`, rbac, role, metadata, name),
	}
}

func TestABundleThatDeclaresItsOwnAccessIsDeletedWhole(t *testing.T) {
	t.Parallel()
	for _, scope := range []string{"Role", "ClusterRole"} {
		t.Run(scope, func(t *testing.T) {
			t.Parallel()
			w, there := running(t), newWorld(t)
			w.awaitCollector()
			deployer := w.account("deployer")
			manifests := grant(w.ns, "")
			if scope == "Role" {
				manifests = append(grant(w.ns, w.ns), grant(w.ns, there.ns)...)
			}
			resources := []string{having(serviceAccount("deployer"), adopt), configMap("slow"), configMapIn(there, "far")}
			for i, manifest := range manifests {
				owner := w
				if w.parse(manifest).GetNamespace() == there.ns {
					owner = there
				}
				owner.apply(strings.ReplaceAll(manifest, "$NS", w.ns))
				resources = append(resources, having(resource(fmt.Sprint("access", i), manifest), adopt))
			}
			there.awaitAccess(deployer, "patch", w.kinds["ConfigMap"].GroupResource(), true)
			w.bundleWith("app", asDeployer, resources...)
			w.awaitReady("app")

			release := w.hold("ConfigMap/slow")
			w.remove("Bundle/app")
			w.awaitState("app", "deployer", v1.StateDeleting, v1.ReasonDependenciesNotReady, "deleted last")
			there.awaitGone("ConfigMap/far")
			// While the watch lags, the held object's deletion meets a conflict, before or after the other's.
			assert.Equal(t, []string{"far", "slow"}, slices.Compact(slices.Sorted(slices.Values(w.deletions()))))
			release()
			w.awaitGone("Bundle/app")
			w.awaitGone("ServiceAccount/deployer")
			for _, each := range []*world{w, there} {
				each.awaitGone(scope + "/" + w.ns)
				each.awaitGone(scope + "Binding/" + w.ns)
			}
		})
	}
}

func TestCleanupActsAsTheLastAccountThatWorked(t *testing.T) {
	t.Parallel()
	for _, mistake := range []string{"serviceAccountName: depolyer", "serviceAccountName: default", ""} {
		t.Run(mistake, func(t *testing.T) {
			t.Parallel()
			w, there := overNamespaces(t, "ConfigMap")
			w.bundleWith("app", asDeployer, configMapIn(there, "far"))
			w.awaitReady("app")
			w.bundleWith("app", mistake, configMapIn(there, "far"))
			w.awaitStalled("app", v1.ReasonForbidden)
			w.removeBundle("app")
			assert.False(t, there.exists("ConfigMap/far"))
		})
	}
}

func TestARestoredCopyOfABundleDoesNotOwnTheOriginalsObjects(t *testing.T) {
	t.Parallel()
	w, there := overNamespaces(t, "ConfigMap")
	w.bundleWith("app", asDeployer, configMapIn(there, "shared"))
	original := w.awaitReady("app")
	version := there.get("ConfigMap/shared").GetResourceVersion()

	restored := newWorld(t)
	there.permit(restored.account("deployer"), "ConfigMap")
	restored.bundleWith("app", asDeployer, configMapIn(there, "shared"))
	restored.report("Bundle/app", inline(original.BundleStatus))
	restored.start()
	restored.awaitStalled("app", v1.ReasonNotOwned, w.ns+"/app")
	restored.removeBundle("app")
	assert.Equal(t, version, there.get("ConfigMap/shared").GetResourceVersion())
}
