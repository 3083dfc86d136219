//go:build cluster

package cluster

import (
	"bytes"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var (
	image         = flag.String("image", "", "the controller's image, as name:tag")
	operatorImage = flag.String("operator-image", "", "the image of examples/webapp/operator")
	webImage      = flag.String("web-image", "", "the image of test/cluster/web")
)

const (
	root     = "../.."
	helm     = "bin/tools/helm"
	patience = 3 * time.Minute

	// The controller's namespace, and two for Bundles.
	system = "sheaf-test-system"
	apps   = "sheaf-test-apps"
	other  = "sheaf-test-other"

	bundleCRD   = "crd/bundles.sheaf.dev"
	databaseCRD = "crd/databases.db.example.com"
)

var timeout = "--timeout=" + patience.String()

// try runs a program from the repository's root. An error includes all that it printed.
func try(stdin, program string, args ...string) (string, error) {
	var stderr bytes.Buffer
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Stdin, cmd.Stderr = root, strings.NewReader(stdin), &stderr
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%s: %w\n%s%s", cmd, err, out, &stderr)
	}
	return strings.TrimSpace(string(out)), err
}

func run(t require.TestingT, program string, args ...string) string {
	out, err := try("", program, args...)
	require.NoError(t, err)
	return out
}

func kubectl(t require.TestingT, args ...string) string { return run(t, "kubectl", args...) }

func apply(t *testing.T, namespace, manifest string) {
	t.Helper()
	_, err := try(manifest, "kubectl", "-n", namespace, "apply", "-f", "-")
	require.NoError(t, err)
}

func field(t require.TestingT, namespace, object, path string) string {
	return kubectl(t, "-n", namespace, "get", object, "-o", "jsonpath={"+path+"}")
}

func eventually(t *testing.T, check func(*assert.CollectT)) {
	t.Helper()
	require.EventuallyWithT(t, check, patience, 500*time.Millisecond)
}

func awaitReady(t *testing.T, namespace, bundle string) {
	t.Helper()
	kubectl(t, "-n", namespace, "wait", "bundle/"+bundle, "--for=condition=Ready", timeout)
}

// may asks the server what a user is allowed.
func may(t require.TestingT, user, namespace string, request ...string) bool {
	// A "no" comes with exit status 1.
	answer, err := try("", "kubectl", append([]string{"auth", "can-i", "--as", user, "-n", namespace}, request...)...)
	if strings.HasPrefix(answer, "no") {
		return false
	}
	require.NoError(t, err)
	return true
}

func account(release string) string { return "system:serviceaccount:" + system + ":" + release }

// install installs or upgrades a release, and returns once all its replicas are new and ready.
func install(t *testing.T, release string, values ...string) {
	t.Helper()
	colon := strings.LastIndex(*image, ":")
	require.Positive(t, colon, "-image must be name:tag")
	args := []string{"upgrade", "--install", release, "deploy/chart", "-n", system,
		"--set-string", "image.repository=" + (*image)[:colon], "--set-string", "image.tag=" + (*image)[colon+1:]}
	for _, v := range values {
		args = append(args, "--set", v)
	}
	run(t, helm, args...)
	kubectl(t, "-n", system, "rollout", "status", "deployment/"+release, timeout)
}

// uninstall returns once the release's pods are gone.
func uninstall(t *testing.T, release string) {
	t.Helper()
	run(t, helm, "uninstall", release, "-n", system)
	eventually(t, func(c *assert.CollectT) {
		assert.Empty(c, kubectl(c, "-n", system, "get", "pods", "-l", "app.kubernetes.io/instance="+release, "-o", "name"))
	})
}

// claimCluster makes the namespaces, and undoes everything when the test ends.
// That deletes CRDs, so it refuses a cluster where they might be someone's.
func claimCluster(t *testing.T) {
	t.Helper()
	require.NotEmpty(t, os.Getenv("KUBECONFIG"), "set KUBECONFIG to the cluster to test on: the default one is never used")
	ours := []string{
		bundleCRD, "crd/podmoves.sheaf.dev", databaseCRD, "namespace/" + system, "namespace/" + apps, "namespace/" + other,
		"clusterrole/sheaf-databases", "clusterrole/sheaf-test-operator", "clusterrolebinding/sheaf-test-operator",
	}
	require.Empty(t, kubectl(t, append([]string{"get", "--ignore-not-found", "-o", "name"}, ours...)...),
		"this test creates and deletes these, so it needs a cluster that has none of them")

	t.Cleanup(func() {
		if t.Failed() {
			diagnose(t)
		}
		for release := range strings.FieldsSeq(run(t, helm, "list", "--short", "-n", system)) {
			uninstall(t, release)
		}
		if kubectl(t, "get", bundleCRD, "--ignore-not-found", "-o", "name") != "" {
			liftFinalizers(t)
		}
		kubectl(t, append([]string{"delete", "--ignore-not-found", timeout}, ours...)...)
	})
	for _, namespace := range []string{system, apps, other} {
		kubectl(t, "create", "namespace", namespace)
	}
	kubectl(t, "label", "namespace", system, "pod-security.kubernetes.io/enforce=restricted")
}

// liftFinalizers is the fix in docs/install.md for Bundles that have outlived their controller.
func liftFinalizers(t *testing.T) {
	t.Helper()
	bundles := kubectl(t, "get", "bundles", "-A", "--no-headers", "-o", "custom-columns=:metadata.namespace,:metadata.name")
	for line := range strings.Lines(bundles) {
		b := strings.Fields(line)
		kubectl(t, "patch", "bundle", b[1], "-n", b[0], "--type=merge", "-p", `{"metadata":{"finalizers":null}}`)
	}
}

func diagnose(t *testing.T) {
	for _, args := range [][]string{
		{"get", "bundles", "-A", "-o", "wide"},
		{"get", "pods,events", "-n", system},
		{"get", "pods,events", "-n", apps},
		{"logs", "-n", system, "-l", "app.kubernetes.io/name=sheaf", "--prefix", "--tail=40"},
	} {
		if out, err := try("", "kubectl", args...); err != nil {
			t.Log(err)
		} else {
			t.Log("\n" + out)
		}
	}
}
