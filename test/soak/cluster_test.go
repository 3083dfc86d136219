package soak

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/yaml"

	"sheaf.dev/sheaf/internal/server/crdinstall"
	"sheaf.dev/sheaf/internal/testcluster"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

const (
	group = "soak.example.com"
	// otherClient is the field manager of the test's own writes.
	otherClient = "other-client"
	account     = "deployer"
)

type kind struct {
	apiVersion, name string
	// home is the dotted path of the map that holds the model's fields.
	home string
	// namespace is where the kind's objects are. Empty means default.
	namespace string
}

var (
	configMaps  = kind{apiVersion: "v1", name: "ConfigMap", home: "data"}
	deployments = kind{apiVersion: "apps/v1", name: "Deployment", home: "metadata.annotations"}
	widgets     = kind{apiVersion: group + "/v1", name: "Widget", home: "spec"}
	// Gadgets are the kind whose CRD is deleted and created again.
	gadgets = kind{apiVersion: group + "/v1", name: "Gadget", home: "spec"}
	claims  = kind{apiVersion: "v1", name: "PersistentVolumeClaim", home: "metadata.annotations"}
	// Only a Bundle with a service account can have farMaps. Restored copies of Bundles are in a third namespace.
	farMaps   = kind{apiVersion: "v1", name: "ConfigMap", home: "data", namespace: "far"}
	copies    = kind{apiVersion: v1.GroupVersion.String(), name: v1.BundleKind.Kind, namespace: "restored"}
	budgets   = kind{apiVersion: "policy/v1", name: "PodDisruptionBudget"}
	secrets   = kind{apiVersion: "v1", name: "Secret"}
	pods      = kind{apiVersion: "v1", name: "Pod"}
	bundles   = kind{apiVersion: v1.GroupVersion.String(), name: v1.BundleKind.Kind}
	leases    = kind{apiVersion: "coordination.k8s.io/v1", name: "Lease", namespace: "sheaf-system"}
	moves     = kind{apiVersion: v1.GroupVersion.String(), name: v1.PodMoveKind.Kind}
	templates = kind{apiVersion: v1.GroupVersion.String(), name: v1.BundleTemplateKind.Kind}
	instances = kind{apiVersion: "apps.sheaf.dev/v1", name: "Member"}
	crds      = kind{apiVersion: "apiextensions.k8s.io/v1", name: "CustomResourceDefinition"}
)

func (k kind) plural() string { return strings.ToLower(k.name) + "s" }
func (k kind) crd() string    { return k.plural() + "." + group }

func (k kind) field(name string) []string { return strings.Split(k.home+"."+name, ".") }

// cluster acts as the administrator, past the proxy, and fails the test on an error that lasts.
type cluster struct {
	*testcluster.Cluster
	t       *testing.T
	dynamic dynamic.Interface
	// versions are those that each custom kind serves, by its name. The first is stored, and declared.
	versions versions
}

type versions map[string][]string

func (v versions) of(k kind) schema.GroupVersion {
	if served := v[k.name]; served != nil {
		return schema.GroupVersion{Group: group, Version: served[0]}
	}
	return schema.FromAPIVersionAndKind(k.apiVersion, k.name).GroupVersion()
}

func startCluster(t *testing.T) *cluster {
	started, err := testcluster.Start(t.Context(), testcluster.Options{Version: os.Getenv("SHEAF_KUBE_VERSION"), Nodes: 1, Progress: os.Stderr})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, started.Stop()) })
	c := &cluster{started, t, dynamic.NewForConfigOrDie(started.Config), versions{widgets.name: {"v1"}, gadgets.name: {"v1"}}}
	require.NoError(t, crdinstall.Ensure(t.Context(), c.Config, crdinstall.Options{Kinds: []string{bundles.name, moves.name, templates.name, v1.BundleTemplateRevisionKind.Kind}}))
	c.prepare()
	c.define(widgets, true)
	c.define(gadgets, true)
	c.awaitKinds()
	return c
}

// prepare creates the namespaces, the service accounts and the StorageClass.
func (c *cluster) prepare() {
	log.SetLogger(logr.Discard()) // Without a logger, the client prints a stack trace.
	admin, err := client.New(c.Config, client.Options{})
	require.NoError(c.t, err)
	binding := &rbacv1.ClusterRoleBinding{ObjectMeta: metav1.ObjectMeta{Name: account}, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: "cluster-admin"}}
	objects := []client.Object{
		&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: farMaps.namespace}},
		&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: copies.namespace}},
		&storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{Name: "late"}, Provisioner: group + "/none", VolumeBindingMode: new(storagev1.VolumeBindingWaitForFirstConsumer)},
	}
	for _, namespace := range []string{metav1.NamespaceDefault, copies.namespace} {
		objects = append(objects, &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: account, Namespace: namespace}})
		binding.Subjects = append(binding.Subjects, rbacv1.Subject{Kind: rbacv1.ServiceAccountKind, Name: account, Namespace: namespace})
	}
	for _, obj := range append(objects, binding) {
		require.NoError(c.t, admin.Create(c.t.Context(), obj))
	}
}

// installChart applies the chart's RBAC, and returns the configuration of the controller's service account.
func (c *cluster) installChart() *rest.Config {
	run := func(stdin, program string, args ...string) string {
		var stderr strings.Builder
		cmd := exec.CommandContext(c.t.Context(), program, args...)
		cmd.Stdin, cmd.Stderr = strings.NewReader(stdin), &stderr
		out, err := cmd.Output()
		require.NoError(c.t, err, stderr.String())
		return string(out)
	}
	run("", "make", "-C", "../..", "bin/tools/helm")
	roles := run("", "../../bin/tools/helm", "template", "sheaf", "../../deploy/chart", "--namespace", leases.namespace, "--kube-version", "1.34.0",
		"--set", "templates.enabled=true,surge.enabled=true", "--show-only", "templates/rbac-*.yaml")
	// The custom kinds need their role. Outside a cluster, the webhook also registers itself.
	run(`apiVersion: v1
kind: Namespace
metadata: {name: `+leases.namespace+`}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: soak, labels: {`+v1.LabelAggregate+`: "true"}}
rules:
- {apiGroups: [`+group+`], resources: [widgets, gadgets], verbs: [get, list, watch, create, patch, delete]}
- {apiGroups: [admissionregistration.k8s.io], resources: [validatingwebhookconfigurations], verbs: [get, create, update]}
`+roles, c.Kubectl, "--kubeconfig", c.Kubeconfig, "--cache-dir", c.t.TempDir(), "apply", "-f", "-")
	_, cfg, err := c.User(serviceaccount.MakeUsername(leases.namespace, "sheaf"))
	require.NoError(c.t, err)
	c.await("the controller's roles", func(ctx context.Context) error {
		_, err := dynamic.NewForConfigOrDie(cfg).Resource(schema.GroupVersionResource{Group: group, Version: "v1", Resource: widgets.plural()}).List(ctx, metav1.ListOptions{})
		return err
	})
	return cfg
}

func (c *cluster) await(what string, try func(context.Context) error) {
	c.t.Helper()
	ctx, cancel := context.WithTimeout(c.t.Context(), patience)
	defer cancel()
	require.NoError(c.t, c.Await(ctx, what, try))
}

func (c *cluster) client(k kind) dynamic.ResourceInterface {
	objects := c.dynamic.Resource(c.versions.of(k).WithResource(k.plural()))
	if k == crds || k == templates {
		return objects
	}
	return objects.Namespace(cmp.Or(k.namespace, metav1.NamespaceDefault))
}

func (c *cluster) apply(k kind, obj *unstructured.Unstructured) (answer *unstructured.Unstructured) {
	obj.SetAPIVersion(c.versions.of(k).String())
	c.await("an apply of "+obj.GetName(), func(ctx context.Context) (err error) {
		answer, err = c.client(k).Apply(ctx, obj.GetName(), obj, metav1.ApplyOptions{FieldManager: otherClient, Force: true})
		return err
	})
	return answer
}

// set changes one field, or with nil removes it, if the object exists.
func (c *cluster) set(k kind, name string, value any, field ...string) (answer *unstructured.Unstructured) {
	patch := unstructured.Unstructured{Object: map[string]any{}}
	require.NoError(c.t, unstructured.SetNestedField(patch.Object, value, field...))
	body, err := patch.MarshalJSON()
	require.NoError(c.t, err)
	c.await("a patch of "+name, func(ctx context.Context) (err error) {
		answer, err = c.client(k).Patch(ctx, name, types.MergePatchType, body, metav1.PatchOptions{FieldManager: otherClient})
		return client.IgnoreNotFound(err)
	})
	return answer
}

func (c *cluster) remove(k kind, name string) {
	c.await("a deletion of "+name, func(ctx context.Context) error {
		return client.IgnoreNotFound(c.client(k).Delete(ctx, name, metav1.DeleteOptions{}))
	})
}

func (c *cluster) list(k kind) (items []unstructured.Unstructured) {
	c.await("a list of "+k.plural(), func(ctx context.Context) error {
		list, err := c.client(k).List(ctx, metav1.ListOptions{})
		if err == nil {
			items = list.Items
		}
		return err
	})
	return items
}

func (c *cluster) define(k kind, optedIn bool) {
	// A retained Gadget is created again after its CRD is, which Sheaf does only for a kind that holds no data.
	annotations := fmt.Sprintf(`annotations: {%s: "%t", %s: "false"}`, v1.AnnotationEnabled, optedIn, v1.AnnotationHoldsData)
	var served string
	for i, name := range c.versions[k.name] {
		served += fmt.Sprintf("{name: %s, served: true, storage: %t, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}},", name, i == 0)
	}
	c.apply(crds, manifest(crds, k.crd(), annotations, fmt.Sprintf(`spec: {group: %s, scope: Namespaced, names: {kind: %s, plural: %s}, versions: [%s]}`, group, k.name, k.plural(), served)))
}

func (c *cluster) undefine(k kind) {
	c.remove(crds, k.crd())
	c.await("the CRD to go", func(ctx context.Context) error {
		if _, err := c.client(crds).Get(ctx, k.crd(), metav1.GetOptions{}); !apierrors.IsNotFound(err) {
			return errors.Join(errors.New("it is still there"), err)
		}
		return nil
	})
}

func (c *cluster) awaitKinds() {
	for _, k := range []kind{bundles, widgets, gadgets} {
		c.list(k)
	}
}

// manifest takes the other fields of the metadata and of the object in flow style, without braces.
func manifest(k kind, name, metadata, fields string) *unstructured.Unstructured {
	text := fmt.Sprintf(`{apiVersion: %s, kind: %s, metadata: {name: %s, %s}, %s}`, k.apiVersion, k.name, name, metadata, fields)
	obj := &unstructured.Unstructured{}
	must(yaml.Unmarshal([]byte(strings.Join(strings.Fields(text), " ")), obj))
	obj.SetNamespace(k.namespace)
	return obj
}

func convert[T any](obj map[string]any) *T {
	typed := new(T)
	must(runtime.DefaultUnstructuredConverter.FromUnstructured(obj, typed))
	return typed
}

// must is for errors that only a mistake in this package can cause.
func must(err error) {
	if err != nil {
		panic(err)
	}
}
