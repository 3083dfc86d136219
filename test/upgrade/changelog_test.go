//go:build upgrade

package upgrade

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// step is a command that CHANGELOG.md gives on a line of its own. NAME stands for the Bundle.
type step string

const (
	upgradeChart    step = "helm upgrade sheaf deploy/chart -n sheaf-system --reset-then-reuse-values"
	restoreView     step = upgradeChart + " --set rbac.viewBundles=true"
	restoreDeletion step = `kubectl patch bundle NAME --type=merge -p '{"spec": {"deletionPolicy": "Delete"}}'`
	awaitPolicy     step = "sheaf status NAME --watch"
)

// deleteData is the setting that the changelog gives for a template's bundle.
const deleteData = "deletionPolicy: Delete"

// The release is installed with Helm. The cluster has no node, so its controller runs beside the test, with the chart's RBAC.
func TestTheChangelogsStepsGiveTheOldBehaviour(t *testing.T) {
	t.Parallel()
	forEachRelease(t, func(t *testing.T, released, current version) {
		if !released.deletesData() {
			t.Skip("this release has the new defaults")
		}
		t.Parallel()
		c := startCluster(t)
		plain, templated := c.world(t, story{name: "plain"}, nil), c.world(t, story{name: "templated"}, nil)
		readers := map[*world]schema.GroupVersionKind{plain: bundleKind}

		install, features := "helm install sheaf deploy/chart -n sheaf-system --create-namespace", []string{}
		hasTemplates := slices.Contains(released.features(), "templates")
		if hasTemplates {
			install, features = install+" --set templates.enabled=true", append(features, "templates")
		}
		c.shell(t, released, install)
		c.awaitAccess(t, sheafUser, authorizationv1.ResourceAttributes{Verb: "list", Group: v1.GroupVersion.Group, Resource: "bundles"})
		old := c.start(t, released, features)
		plain.createNamespace()
		declareData(plain)
		if hasTemplates {
			templated.createNamespace()
			storeInstanceData(templated)
			readers[templated] = templated.instanceKind()
		}
		awaitView := func(reads bool) {
			t.Helper()
			for w, kind := range readers {
				w.awaitViewer(kind, reads)
			}
		}
		awaitView(true)
		old.stop(t)

		c.follow(t, upgradeChart, "")
		upgraded := c.start(t, current, features)
		awaitView(false)
		c.follow(t, restoreView, "")
		awaitView(true)

		plain.awaitField(claimKind, "data", "metadata.ownerReferences", "")
		plain.deleteWithData()
		plain.awaitGone(claimKind, "data")
		if hasTemplates {
			templated.awaitField(claimKind, "data", "metadata.ownerReferences", "")
			templated.deleteInstanceWithData()
		}
		upgraded.stop(t)
	})
}

// deleteWithData follows the changelog's steps to the old deletion, and deletes the Bundle.
func (w *world) deleteWithData() {
	w.t.Helper()
	w.cluster.follow(w.t, restoreDeletion, " -n "+w.ns)
	w.cluster.follow(w.t, awaitPolicy, " -n "+w.ns)
	w.deleteBundle()
}

// deleteInstanceWithData does the same for the instance of storeInstanceData, and waits until its claim is gone.
func (w *world) deleteInstanceWithData() {
	w.t.Helper()
	w.publish(template{version: "two", settings: deleteData, resources: []string{claim("data")}}, v1.ReasonReady)
	w.awaitInstance(w.instanceKind(), 2, "two")
	w.delete(w.instanceKind(), app)
	w.awaitGone(claimKind, "data")
}

// awaitViewer binds a user to the view role, and waits until that user can read the world's object of a kind, or is forbidden to.
func (w *world) awaitViewer(kind schema.GroupVersionKind, reads bool) {
	w.t.Helper()
	w.apply(`{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: viewer},
		roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: view}, subjects: [{kind: User, name: viewer}]}`)
	w.cluster.awaitAccess(w.t, "viewer", authorizationv1.ResourceAttributes{Namespace: w.ns, Verb: "get", Resource: "pods"})
	_, config, err := w.cluster.User("viewer")
	require.NoError(w.t, err)
	viewer, err := client.New(config, client.Options{Mapper: w.cluster.client.RESTMapper()})
	require.NoError(w.t, err)
	eventually(w.t, func(c *assert.CollectT) {
		obj := w.ref(kind, app)
		err := viewer.Get(w.t.Context(), client.ObjectKeyFromObject(obj), obj)
		if reads {
			assert.NoError(c, err)
		} else {
			assert.True(c, apierrors.IsForbidden(err), "view is not kept from %s: %v", kind.Kind, err)
		}
	})
}

// follow checks that the changelog has a step, and runs it in the work tree with further flags.
func (c *cluster) follow(t *testing.T, s step, flags string) {
	t.Helper()
	current, err := buildWorkTree()
	require.NoError(t, err)
	changelog, err := os.ReadFile(filepath.Join(current.source, "CHANGELOG.md"))
	require.NoError(t, err)
	require.True(t, slices.ContainsFunc(strings.Split(string(changelog), "\n"), func(line string) bool {
		command, _, _ := strings.Cut(line, " #")
		return step(strings.TrimSpace(command)) == s
	}), "CHANGELOG.md does not have the step: %s", s)
	c.shell(t, current, strings.ReplaceAll(string(s), "NAME", app)+flags)
}

// shell runs a command as the cluster's administrator, in the source of a version and with its binary.
func (c *cluster) shell(t *testing.T, v version, command string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	path := []string{filepath.Dir(v.binary), filepath.Dir(tool(t, "helm")), filepath.Dir(c.Kubectl)}
	cmd := exec.CommandContext(ctx, "sh", "-c", "exec "+command)
	cmd.Dir = v.source
	cmd.Env = append(cmd.Environ(), "KUBECONFIG="+c.Kubeconfig, "KUBECACHEDIR="+t.TempDir(), "PATH="+strings.Join(path, string(os.PathListSeparator)))
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s\n%s", command, out)
}
