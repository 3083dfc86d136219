//go:build upgrade

package upgrade

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"sheaf.dev/sheaf/internal/testcluster"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

const (
	// The namespace and the service account of deploy/sheaf.yaml.
	sheafNamespace = "sheaf-system"
	sheafUser      = "system:serviceaccount:" + sheafNamespace + ":sheaf"

	// patience bounds each wait. The garbage collector alone takes up to 30 s to notice a new kind.
	patience = 2 * time.Minute
	tick     = 200 * time.Millisecond
)

// cluster is a control plane on which one version of Sheaf after another is installed.
type cluster struct {
	*testcluster.Cluster
	// config and client are the administrator's.
	config *rest.Config
	client client.Client
	// sheafKubeconfig is that of sheafUser.
	sheafKubeconfig string
	// installed is the version whose controller was started last.
	installed version
	// rbac is what the installed version came with.
	rbac []*unstructured.Unstructured
}

func startCluster(t *testing.T) *cluster {
	t.Helper()
	started, err := testcluster.Start(t.Context(), testcluster.Options{Version: os.Getenv("SHEAF_KUBE_VERSION"), Progress: os.Stderr})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, started.Stop()) })

	log.SetLogger(logr.Discard())
	c := &cluster{Cluster: started, config: rest.CopyConfig(started.Config)}
	c.config.WarningHandlerWithContext = rest.NoWarnings{}
	c.client, err = client.New(c.config, client.Options{})
	require.NoError(t, err)

	c.sheafKubeconfig, _, err = c.User(sheafUser)
	require.NoError(t, err)
	kubeconfig, err := clientcmd.LoadFromFile(c.sheafKubeconfig)
	require.NoError(t, err)
	kubeconfig.Contexts[kubeconfig.CurrentContext].Namespace = sheafNamespace // It holds the Lease.
	require.NoError(t, clientcmd.WriteToFile(*kubeconfig, c.sheafKubeconfig))
	return c
}

// installRBAC replaces the controller's rights with those of the version, as "helm upgrade" would.
func (c *cluster) installRBAC(t *testing.T, v version) {
	t.Helper()
	wanted := rbacOf(t, v)
	for _, obj := range wanted {
		c.apply(t, obj)
	}
	for _, old := range c.rbac {
		kept := slices.ContainsFunc(wanted, func(obj *unstructured.Unstructured) bool { return keyOf(obj) == keyOf(old) })
		if !kept {
			require.NoError(t, c.client.Delete(t.Context(), old))
		}
	}
	c.rbac = wanted
	c.awaitAccess(t, sheafUser, authorizationv1.ResourceAttributes{Verb: "list", Group: v1.GroupVersion.Group, Resource: "bundles"})
	c.awaitAccess(t, sheafUser, authorizationv1.ResourceAttributes{Verb: "patch", Resource: "nodes"})
}

// features returns the optional features of a version. Each has a role in the chart, a value and a flag.
func (v version) features() []string {
	return slices.DeleteFunc([]string{"drain", "surge", "templates"}, func(name string) bool {
		return !exists(filepath.Join(v.source, "deploy", "chart", roleOf(name)))
	})
}

func roleOf(feature string) string { return "templates/rbac-" + feature + ".yaml" }

// webhookRole lets a controller outside the cluster register its webhook.
const webhookRole = `
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: register}, rules: [
  {apiGroups: [admissionregistration.k8s.io], resources: [validatingwebhookconfigurations], verbs: [get, create, update, delete]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: register},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: register}, subjects: [{kind: User, name: "` + sheafUser + `"}]}`

// rbacOf returns the namespace and RBAC of deploy/sheaf.yaml, and the optional roles, which only the chart has.
func rbacOf(t *testing.T, v version) []*unstructured.Unstructured {
	t.Helper()
	manifest, err := os.ReadFile(filepath.Join(v.source, "deploy", "sheaf.yaml"))
	require.NoError(t, err)
	args := []string{"template", "sheaf", "deploy/chart", "--namespace", sheafNamespace, "--kube-version", "1.34.0"}
	for _, feature := range v.features() {
		args = append(args, "--set", feature+".enabled=true", "--show-only", roleOf(feature))
	}
	optional, err := output(v.source, tool(t, "helm"), args...)
	require.NoError(t, err)
	return slices.DeleteFunc(parse(t, strings.Join([]string{webhookRole, string(manifest), optional}, "\n---\n")), func(obj *unstructured.Unstructured) bool {
		return obj.GetKind() != "Namespace" && obj.GroupVersionKind().Group != rbacv1.GroupName
	})
}

func (c *cluster) apply(t *testing.T, obj *unstructured.Unstructured) {
	t.Helper()
	configuration := client.ApplyConfigurationFromUnstructured(obj.DeepCopy())
	require.NoError(t, c.client.Apply(t.Context(), configuration, client.FieldOwner("test"), client.ForceOwnership))
}

// awaitAccess waits until the authorizer, which reads roles from a cache, allows a request.
func (c *cluster) awaitAccess(t *testing.T, user string, request authorizationv1.ResourceAttributes) {
	t.Helper()
	eventually(t, func(collect *assert.CollectT) {
		review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{User: user, ResourceAttributes: &request}}
		require.NoError(collect, c.client.Create(t.Context(), review))
		assert.True(collect, review.Status.Allowed, "whether %s may %s %s", user, request.Verb, request.Resource)
	})
}

// parse reads a stream of YAML documents.
func parse(t *testing.T, manifests string) []*unstructured.Unstructured {
	t.Helper()
	var objects []*unstructured.Unstructured
	documents := yaml.NewYAMLToJSONDecoder(strings.NewReader(manifests))
	for {
		obj := &unstructured.Unstructured{}
		err := documents.Decode(&obj.Object)
		if errors.Is(err, io.EOF) {
			return objects
		}
		require.NoError(t, err, manifests)
		if len(obj.Object) > 0 {
			objects = append(objects, obj)
		}
	}
}

func eventually(t *testing.T, check func(*assert.CollectT)) {
	t.Helper()
	require.EventuallyWithT(t, check, patience, tick)
}
