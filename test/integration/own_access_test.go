package integration

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	. "sheaf.dev/sheaf/test/kit"
)

// grant is two resources that give the account "deployer" every right: in a namespace, or with none in the cluster.
func grant(name, namespace string) []string {
	role, metadata := "Role", fmt.Sprintf("metadata: {name: %s, namespace: %s}", name, namespace)
	if namespace == "" {
		role, metadata = "ClusterRole", "metadata: {name: "+name+"}"
	}
	return []string{
		fmt.Sprintf(`{%s, kind: %s, %s, rules: [{apiGroups: ["*"], resources: ["*"], verbs: ["*"]}]}`, RBAC, role, metadata),
		fmt.Sprintf(`{%s, kind: %sBinding, %s, roleRef: {apiGroup: rbac.authorization.k8s.io, kind: %[2]s, name: %[4]s},
			subjects: [{kind: ServiceAccount, name: deployer, namespace: $NS}]}`, RBAC, role, metadata, name),
	}
}

func TestABundleThatDeclaresItsOwnAccessIsDeletedWhole(t *testing.T) {
	for _, scope := range []string{"Role", "ClusterRole"} {
		subtest(t, scope, func(t *testing.T) {
			w, there := running(t), newWorld(t)
			deployer := w.Account("deployer")
			manifests := grant(w.NS, "")
			if scope == "Role" {
				manifests = append(grant(w.NS, w.NS), grant(w.NS, there.NS)...)
			}
			resources := []string{Having(ServiceAccount("deployer"), Adopt), ConfigMap("slow"), ConfigMapIn(there.NS, "far")}
			for i, manifest := range manifests {
				owner := w
				if w.Parse(manifest).GetNamespace() == there.NS {
					owner = there
				}
				owner.Apply(strings.ReplaceAll(manifest, "$NS", w.NS))
				resources = append(resources, Having(Resource(fmt.Sprint("access", i), manifest), Adopt))
			}
			there.AwaitAccess(deployer, "patch", w.Kinds["ConfigMap"].GroupResource(), true)
			w.BundleWith("app", AsDeployer, resources...)
			w.AwaitReady("app")

			release := w.Hold("ConfigMap/slow")
			w.Remove("Bundle/app")
			w.AwaitState("app", "deployer", v1.StateDeleting, v1.ReasonDependenciesNotReady, "deleted last")
			there.AwaitGone("ConfigMap/far")
			// While the watch lags, the held object's deletion meets a conflict, before or after the other's.
			assert.Equal(t, []string{"far", "slow"}, slices.Compact(slices.Sorted(slices.Values(w.Deletions()))))
			release()
			w.AwaitGone("Bundle/app")
			w.AwaitGone("ServiceAccount/deployer")
			for _, each := range []*world{w, there} {
				each.AwaitGone(scope + "/" + w.NS)
				each.AwaitGone(scope + "Binding/" + w.NS)
			}
		})
	}
}

func TestCleanupActsAsTheLastAccountThatWorked(t *testing.T) {
	for _, mistake := range []string{"serviceAccountName: depolyer", "serviceAccountName: default", ""} {
		subtest(t, mistake, func(t *testing.T) {
			w, there := overNamespaces(t, "ConfigMap")
			w.BundleWith("app", AsDeployer, ConfigMapIn(there.NS, "far"))
			w.AwaitReady("app")
			w.BundleWith("app", mistake, ConfigMapIn(there.NS, "far"))
			w.AwaitStalled("app", v1.ReasonForbidden)
			w.RemoveBundle("app")
			assert.False(t, there.Exists("ConfigMap/far"))
		})
	}
}

func TestARestoredCopyOfABundleDoesNotOwnTheOriginalsObjects(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w, there := overNamespaces(t, "ConfigMap")
		w.BundleWith("app", AsDeployer, ConfigMapIn(there.NS, "shared"))
		original := w.AwaitReady("app")
		version := there.Get("ConfigMap/shared").GetResourceVersion()

		restored := newWorld(t)
		there.Permit(restored.Account("deployer"), "ConfigMap")
		restored.BundleWith("app", AsDeployer, ConfigMapIn(there.NS, "shared"))
		restored.Report("Bundle/app", Inline(original.BundleStatus))
		restored.start()
		restored.AwaitStalled("app", v1.ReasonNotOwned, w.NS+"/app")
		restored.RemoveBundle("app")
		assert.Equal(t, version, there.Get("ConfigMap/shared").GetResourceVersion())
	})
}
