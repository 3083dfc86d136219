//go:build cluster

package cluster

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	release = "sheaf-test"
	shard   = "sheaf-test-shard"
)

// TestTheChartFromInstallToRemoval follows docs/install.md. Each step builds on those before it.
func TestTheChartFromInstallToRemoval(t *testing.T) {
	claimCluster(t)
	for _, step := range []struct {
		name string
		run  func(*testing.T)
	}{
		{"two restricted replicas run, and one leads", installs},
		{"the example is Ready, serves, and has its budget", runsTheExample},
		{"editors write Bundles but not their status", aggregatesUserRoles},
		{"a Bundle writes as its service account", impersonates},
		{"an upgrade hands over, and replaces no object", upgrades},
		{"a lone pod is drained, and no call to it fails", surges},
		{"a shard confined to one namespace runs beside it", shards},
		{"deleting a Bundle deletes its objects", deletes},
		{"uninstalling leaves the CRD and the application", uninstalls},
		{"Bundles and the CRD can go with no controller, and the application stays", removes},
	} {
		if !t.Run(step.name, step.run) {
			return
		}
	}
}

func installs(t *testing.T) {
	install(t, release)
	assert.Equal(t, "2", field(t, system, "deployment/"+release, ".status.readyReplicas"))
	eventually(t, func(c *assert.CollectT) {
		assert.Equal(c, release, field(c, system, "pod/"+leader(c), ".spec.serviceAccountName"))
		assert.Equal(c, "1", field(c, system, "pdb/"+release, ".status.disruptionsAllowed"))
	})
	assert.Regexp(t, `^sheaf \S+ \(go`, kubectl(t, "-n", system, "exec", leader(t), "--", "/sheaf", "version"))
}

func runsTheExample(t *testing.T) {
	kubectl(t, "apply", "-f", "examples/webapp/crd.yaml", "-f", "examples/webapp/rbac.yaml")
	kubectl(t, "annotate", databaseCRD, "sheaf.dev/enabled=true")
	kubectl(t, "wait", databaseCRD, "--for=condition=Established", timeout)
	apply(t, apps, edited(t, "test/cluster/testdata/operator.yaml", map[string]string{`OPERATOR_IMAGE`: *operatorImage}))
	apply(t, apps, shop(t))
	awaitReady(t, apps, "shop")

	eventually(t, func(c *assert.CollectT) {
		assert.Equal(c, "EUR postgres://shop."+apps+".db.example.com:5432/shop",
			kubectl(c, "get", "--raw", "/api/v1/namespaces/"+apps+"/services/shop:http/proxy/"))
		assert.Equal(c, "2", field(c, apps, "pdb/shop-pdb", ".status.currentHealthy"))
		assert.Equal(c, "1", field(c, apps, "pdb/shop-pdb", ".status.disruptionsAllowed"))

		// The series that the alerts read.
		metrics := kubectl(c, "get", "--raw", "/api/v1/namespaces/"+system+"/pods/"+leader(c)+":8080/proxy/metrics")
		assert.Contains(c, metrics, `sheaf_bundles{state="ready"} 1`)
		assert.Contains(c, metrics, `sheaf_bundles{state="stalled"} 0`)
		assert.Contains(c, metrics, `sheaf_informers{kind="Database.db.example.com",state="synced"}`)
	})
}

func aggregatesUserRoles(t *testing.T) {
	for _, role := range []string{"view", "edit", "admin"} {
		kubectl(t, "-n", apps, "create", "rolebinding", role, "--clusterrole", role, "--user", role)
		eventually(t, func(c *assert.CollectT) {
			assert.True(c, may(c, role, apps, "list", "pods"), role)
			assert.Equal(c, role != "view", may(c, role, apps, "list", "bundles"), role)
			assert.Equal(c, role != "view", may(c, role, apps, "create", "bundles"), role)
			assert.Equal(c, role != "view", may(c, role, apps, "create", "databases.db.example.com"), role)
		})
		for _, verb := range []string{"update", "patch"} {
			assert.False(t, may(t, role, apps, verb, "bundles", "--subresource=status"), role)
		}
	}
}

func impersonates(t *testing.T) {
	kubectl(t, "-n", apps, "create", "serviceaccount", "deployer")
	kubectl(t, "-n", apps, "create", "rolebinding", "deployer", "--clusterrole=admin", "--serviceaccount", apps+":deployer")
	require.False(t, may(t, account(release), apps, "create", "roles"))
	apply(t, apps, `
apiVersion: sheaf.dev/v1
kind: Bundle
metadata: {name: rights}
spec:
  serviceAccountName: deployer
  resources:
  - name: role
    spec:
      object:
        apiVersion: rbac.authorization.k8s.io/v1
        kind: Role
        metadata: {name: reader}
        rules: [{apiGroups: [""], resources: [pods], verbs: [get]}]`)
	awaitReady(t, apps, "rights")
	assert.Equal(t, "rights", field(t, apps, "role/reader", ".metadata.ownerReferences[0].name"))
}

func upgrades(t *testing.T) {
	old, uid := leader(t), field(t, apps, "deployment/shop", ".metadata.uid")
	install(t, release, "bundleSelector=!shard", `crds.annotations.note=Prune=false\,Delete=false`)
	kubectl(t, "-n", system, "wait", "pod/"+old, "--for=delete", timeout)
	assert.Equal(t, "Prune=false,Delete=false", field(t, system, bundleCRD, ".metadata.annotations.note"))

	kubectl(t, "-n", apps, "delete", "service", "shop")
	eventually(t, func(c *assert.CollectT) { kubectl(c, "-n", apps, "get", "service", "shop") })
	assert.Equal(t, uid, field(t, apps, "deployment/shop", ".metadata.uid"))
}

func shards(t *testing.T) {
	install(t, shard, "watchNamespace="+other, "bundleSelector=shard=a", "replicas=1", "crds.install=false", "rbac.userRoles=false")
	apply(t, other, strings.Replace(shop(t), "metadata:\n", "metadata:\n  labels: {shard: a}\n", 1))
	awaitReady(t, other, "shop")

	for _, resource := range []string{"secrets", "databases", "bundles"} {
		assert.True(t, may(t, account(shard), other, "list", resource), resource)
		assert.False(t, may(t, account(shard), apps, "list", resource), resource)
	}
	assert.False(t, may(t, account(shard), apps, "impersonate", "serviceaccounts"))
}

func deletes(t *testing.T) {
	kubectl(t, "-n", other, "delete", "bundles", "--all", timeout)
	assert.Equal(t, "Database", kubectl(t, "-n", other, "get", "databases,deployments,services,pdb", "-o", "jsonpath={.items[*].kind}"))
	uninstall(t, shard)
}

func uninstalls(t *testing.T) {
	uninstall(t, release)
	assert.Empty(t, kubectl(t, "get", "clusterroles,clusterrolebindings,validatingwebhookconfigurations", "-l", "app.kubernetes.io/instance="+release, "-o", "name"))
	assert.Empty(t, field(t, apps, "bundle/shop", ".metadata.deletionTimestamp"))
	assert.Equal(t, "2", field(t, apps, "deployment/shop", ".status.readyReplicas"))
}

func removes(t *testing.T) {
	liftFinalizers(t)
	kubectl(t, "delete", "bundles", "--all", "-A", "--cascade=orphan", timeout)
	kubectl(t, "delete", bundleCRD, timeout)
	for _, object := range []string{"database/shop", "configmap/shop", "deployment/shop", "service/shop"} {
		assert.Empty(t, field(t, apps, object, ".metadata.ownerReferences"), object)
	}
	kubectl(t, "-n", apps, "get", "pdb/shop-pdb")
}

// leader returns the pod that holds the Lease of the unsharded controller.
func leader(t require.TestingT) string {
	pod, _, found := strings.Cut(field(t, system, "lease/sheaf", ".spec.holderIdentity"), "_")
	require.True(t, found, "no pod holds the Lease")
	return pod
}

// shop is the example's Bundle with our web server, which may not bind port 80.
func shop(t *testing.T) string {
	return edited(t, "examples/webapp/bundle.yaml", map[string]string{
		`image: \S+`:        fmt.Sprintf("image: %q", *webImage),
		`containerPort: 80`: "containerPort: 8080",
	})
}

// edited returns a file with each pattern replaced. Every pattern must match.
func edited(t *testing.T, file string, edits map[string]string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(root, file))
	require.NoError(t, err)
	text := string(data)
	for pattern, replacement := range edits {
		require.Regexp(t, pattern, text)
		text = regexp.MustCompile(pattern).ReplaceAllLiteralString(text, replacement)
	}
	return text
}
