//go:build upgrade

package upgrade

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// storyPrefix starts the name of each namespace of a story, and is in that of each cluster-scoped object.
const storyPrefix = "story-"

var (
	bundleKind      = v1.BundleKind
	nodeDrainKind   = v1.NodeDrainKind
	configMapKind   = corev1.SchemeGroupVersion.WithKind("ConfigMap")
	nodeKind        = corev1.SchemeGroupVersion.WithKind("Node")
	podKind         = corev1.SchemeGroupVersion.WithKind("Pod")
	secretKind      = corev1.SchemeGroupVersion.WithKind("Secret")
	deploymentKind  = appsv1.SchemeGroupVersion.WithKind("Deployment")
	statefulSetKind = appsv1.SchemeGroupVersion.WithKind("StatefulSet")
	jobKind         = batchv1.SchemeGroupVersion.WithKind("Job")
	pdbKind         = policyv1.SchemeGroupVersion.WithKind("PodDisruptionBudget")
)

// world is one story's part of the cluster: a namespace, and nodes that only its
// pods select. In a manifest, $NS stands for the namespace.
type world struct {
	t       *testing.T
	cluster *cluster
	ns      string
	// before is what the release left. It is nil during store.
	before snapshot
}

func (c *cluster) world(t *testing.T, s story, before snapshot) *world {
	return &world{t: t, cluster: c, ns: storyPrefix + s.name, before: before}
}

// create makes the namespace and the first node.
func (w *world) create() {
	w.t.Helper()
	w.createNamespace()
	w.addNode(1)
}

func (w *world) createNamespace() {
	w.t.Helper()
	w.apply(`{apiVersion: v1, kind: Namespace, metadata: {name: $NS}}`)
}

// other returns the story's second namespace.
func (w *world) other() *world {
	other := *w
	other.ns += "-other"
	return &other
}

func (w *world) node(number int) string { return fmt.Sprintf("%s-%d", w.ns, number) }

func (w *world) addNode(number int) {
	w.t.Helper()
	require.NoError(w.t, w.cluster.AddNodes(w.t.Context(), w.node(number)))
	w.patch(nodeKind, w.node(number), `metadata: {labels: {story: $NS}}`)
}

func (w *world) expand(text string) string { return strings.ReplaceAll(text, "$NS", w.ns) }

// apply applies YAML documents, in the namespace of the world.
func (w *world) apply(manifests string) {
	w.t.Helper()
	for _, obj := range parse(w.t, w.expand(manifests)) {
		obj.SetNamespace(w.ref(obj.GroupVersionKind(), obj.GetName()).GetNamespace())
		w.cluster.apply(w.t, obj)
	}
}

// ref returns an object that has only a kind, a name and, if the kind has one, the world's namespace.
func (w *world) ref(kind schema.GroupVersionKind, name string) *unstructured.Unstructured {
	obj := &unstructured.Unstructured{}
	obj.SetGroupVersionKind(kind)
	obj.SetName(name)
	namespaced, err := w.cluster.client.IsObjectNamespaced(obj)
	if namespaced || err != nil { // The request for an unknown kind reports the error.
		obj.SetNamespace(w.ns)
	}
	return obj
}

func (w *world) read(kind schema.GroupVersionKind, name string) (*unstructured.Unstructured, error) {
	obj := w.ref(kind, name)
	return obj, w.cluster.client.Get(w.t.Context(), client.ObjectKeyFromObject(obj), obj)
}

func (w *world) get(kind schema.GroupVersionKind, name string) *unstructured.Unstructured {
	w.t.Helper()
	obj, err := w.read(kind, name)
	require.NoError(w.t, err)
	return obj
}

// stored returns an object as the release left it.
func (w *world) stored(kind schema.GroupVersionKind, name string) *unstructured.Unstructured {
	w.t.Helper()
	k := keyOf(w.ref(kind, name))
	require.NotNil(w.t, w.before[k], "the release left no %s", k)
	return w.before[k]
}

// patch sends a merge patch, written in YAML.
func (w *world) patch(kind schema.GroupVersionKind, name, patch string) {
	w.t.Helper()
	require.NoError(w.t, w.cluster.client.Patch(w.t.Context(), w.ref(kind, name), w.mergePatch(patch)))
}

func (w *world) annotate(kind schema.GroupVersionKind, name, annotation, value string) {
	w.t.Helper()
	w.patch(kind, name, fmt.Sprintf("metadata: {annotations: {%s: %q}}", annotation, value))
}

func (w *world) mergePatch(patch string) client.Patch {
	w.t.Helper()
	body, err := yaml.YAMLToJSON([]byte(w.expand(patch)))
	require.NoError(w.t, err)
	return client.RawPatch(types.MergePatchType, body)
}

func (w *world) delete(kind schema.GroupVersionKind, name string, options ...client.DeleteOption) {
	w.t.Helper()
	require.NoError(w.t, w.cluster.client.Delete(w.t.Context(), w.ref(kind, name), options...))
}

func (w *world) awaitGone(kind schema.GroupVersionKind, name string) {
	w.t.Helper()
	eventually(w.t, func(c *assert.CollectT) {
		_, err := w.read(kind, name)
		assert.True(c, apierrors.IsNotFound(err), "%s %s is not gone: %v", kind.Kind, name, err)
	})
}

// awaitField waits until the field at a dotted path prints as want. An absent field prints as "".
func (w *world) awaitField(kind schema.GroupVersionKind, name, path, want string) {
	w.t.Helper()
	eventually(w.t, func(c *assert.CollectT) {
		obj, err := w.read(kind, name)
		require.NoError(c, err)
		assert.Equal(c, want, field(obj, path), "%s of %s %s", path, kind.Kind, name)
	})
}

func field(obj *unstructured.Unstructured, path string) string {
	value, found, _ := unstructured.NestedFieldNoCopy(obj.Object, strings.Split(path, ".")...)
	if !found {
		return ""
	}
	return fmt.Sprint(value)
}

// statusOf decodes the status of an object.
func statusOf[Status any](t require.TestingT, obj *unstructured.Unstructured) (s Status) {
	status, _, err := unstructured.NestedMap(obj.Object, "status")
	require.NoError(t, err)
	require.NoError(t, runtime.DefaultUnstructuredConverter.FromUnstructured(status, &s))
	return s
}

// awaitReason waits until the Ready condition of a Bundle, a template or an instance has the reason at the present generation.
func (w *world) awaitReason(kind schema.GroupVersionKind, name string, reason v1.Reason) (obj *unstructured.Unstructured) {
	w.t.Helper()
	eventually(w.t, func(c *assert.CollectT) {
		var err error
		obj, err = w.read(kind, name)
		require.NoError(c, err)
		s := statusOf[commonStatus](c, obj)
		require.Equal(c, obj.GetGeneration(), s.ObservedGeneration, "the observed generation of %s %s", kind.Kind, name)
		ready := meta.FindStatusCondition(s.Conditions, v1.ConditionReady)
		require.NotNil(c, ready)
		assert.EqualValues(c, reason, ready.Reason, "%s %s: %s", kind.Kind, name, ready.Message)
	})
	return obj
}

// commonStatus is the part of a status that Bundles, templates and instances share.
type commonStatus struct {
	ObservedGeneration int64              `json:"observedGeneration"`
	Conditions         []metav1.Condition `json:"conditions"`
}

// assertKept checks that an object is still the one that the release left, and is not being deleted.
func (w *world) assertKept(kind schema.GroupVersionKind, name string) {
	w.t.Helper()
	obj := w.get(kind, name)
	assert.Equal(w.t, w.stored(kind, name).GetUID(), obj.GetUID(), "the UID of %s %s", kind.Kind, name)
	assert.Nil(w.t, obj.GetDeletionTimestamp(), "the deletion of %s %s", kind.Kind, name)
}

// pods returns the pods with the label app: name.
func (w *world) pods(t require.TestingT, name string) []corev1.Pod {
	var list corev1.PodList
	require.NoError(t, w.cluster.client.List(w.t.Context(), &list, client.InNamespace(w.ns), client.MatchingLabels{"app": name}))
	return list.Items
}

// awaitPods waits until there are that many pods with the label app: name, all Running.
func (w *world) awaitPods(name string, count int) (pods []corev1.Pod) {
	w.t.Helper()
	eventually(w.t, func(c *assert.CollectT) {
		pods = w.pods(c, name)
		require.Equal(c, count, len(pods), "the pods of %s", name)
		for _, pod := range pods {
			assert.Equal(c, corev1.PodRunning, pod.Status.Phase)
		}
	})
	return pods
}

// assertPodsKept checks that a workload has count pods, all of them left by the release.
func (w *world) assertPodsKept(name string, count int) {
	w.t.Helper()
	for _, pod := range w.awaitPods(name, count) {
		w.assertKept(podKind, pod.Name)
	}
}

// awaitPodsReplaced waits until a workload has count pods, none of them left by the release.
func (w *world) awaitPodsReplaced(name string, count int) {
	w.t.Helper()
	eventually(w.t, func(c *assert.CollectT) {
		pods := w.pods(c, name)
		require.Equal(c, count, len(pods), "the pods of %s", name)
		for _, pod := range pods {
			assert.Nil(c, w.before[keyOf(w.ref(podKind, pod.Name))], "pod %s was not replaced", pod.Name)
		}
	})
}
