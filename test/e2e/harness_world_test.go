package e2e

import (
	"context"
	"fmt"
	"maps"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/util/jsonpath"
	"sigs.k8s.io/yaml"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

const (
	// patience bounds each wait. It is no measure of speed.
	patience = time.Minute
	tick     = 100 * time.Millisecond

	// tester is the field manager of a test's own writes.
	tester = "tester"
	// labelWorld on a namespace holds its name, which old servers put in no label.
	labelWorld = "test.sheaf.dev/world"
)

var worlds atomic.Int32

// world is one test's share of a cluster. Its methods act as the administrator
// and fail the test on any error.
//
// They name an object of the world's namespace as "Kind/name". In YAML text,
// $NS stands for that namespace and $GROUP for the world's API group.
type world struct {
	*cluster
	t *testing.T
	// ctx outlives the test's own, so that cleanups can use the world.
	ctx context.Context

	ns, group string
	// user is who the world's controllers run as, with kubeconfig.
	user, kubeconfig string
	kinds            map[string]kind
	barriers         int
	deniesKinds      bool
	// large turns the cache mutation detector off. Every second it compares each version of each
	// cached object with a copy, which takes a whole core if those are many or large.
	large bool
	// controllers are all that were launched. Copies of the world share the list.
	controllers *[]*controller
}

// newWorld returns a world on the shared cluster, with no controller yet.
func newWorld(t *testing.T) *world {
	t.Helper()
	return newWorldOn(t, shared)
}

// running returns a world whose controller is ready.
func running(t *testing.T) *world {
	t.Helper()
	w := newWorld(t)
	w.start()
	return w
}

// runningLarge is running for a test of many or large objects.
func runningLarge(t *testing.T) *world {
	t.Helper()
	w := newWorld(t)
	w.large = true
	w.start()
	return w
}

func newWorldOn(t *testing.T, c *cluster) *world {
	t.Helper()
	ns := fmt.Sprintf("world-%d", worlds.Add(1))
	w := &world{
		cluster: c, t: t, ctx: context.WithoutCancel(t.Context()),
		ns: ns, group: ns + ".example.com", user: "sheaf-" + ns, kinds: maps.Clone(c.builtin),
		controllers: new([]*controller),
	}
	w.apply(`{apiVersion: v1, kind: Namespace, metadata: {name: $NS, labels: {` + labelWorld + `: $NS}}}`)
	w.admit()
	w.awaitObject("ServiceAccount/default") // No pod is admitted before it.
	return w
}

// in returns the world for use in a subtest that is not parallel.
func (w *world) in(t *testing.T) *world {
	sub := *w
	sub.t = t
	t.Cleanup(func() {
		if w.barriers = sub.barriers; t.Failed() {
			sub.logBundles()
		}
	})
	return &sub
}

func (w *world) json(text string) []byte {
	w.t.Helper()
	data, err := yaml.YAMLToJSON([]byte(strings.NewReplacer("$NS", w.ns, "$GROUP", w.group).Replace(text)))
	require.NoError(w.t, err, text)
	return data
}

func (w *world) parse(manifest string) *unstructured.Unstructured {
	w.t.Helper()
	obj := &unstructured.Unstructured{}
	require.NoError(w.t, obj.UnmarshalJSON(w.json(manifest)))
	return obj
}

// locate returns the client and the name for "Kind/name", or the client for "Kind".
func (w *world) locate(id string) (dynamic.ResourceInterface, string) {
	kindName, name, _ := strings.Cut(id, "/")
	k, ok := w.kinds[kindName]
	if !ok {
		panic("the world knows no kind " + kindName)
	}
	if !k.namespaced {
		return w.dynamic.Resource(k.GroupVersionResource), name
	}
	return w.dynamic.Resource(k.GroupVersionResource).Namespace(w.ns), name
}

func (w *world) tryApply(manager string, obj *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	client, _ := w.locate(obj.GetKind())
	return client.Apply(w.ctx, obj.GetName(), obj, metav1.ApplyOptions{FieldManager: manager, Force: true})
}

// apply creates or updates an object.
func (w *world) apply(manifest string) *unstructured.Unstructured {
	w.t.Helper()
	obj, err := w.tryApply(tester, w.parse(manifest))
	require.NoError(w.t, err)
	return obj
}

// patch sends YAML as a merge patch.
func (w *world) patch(id, patch string, subresource ...string) {
	w.t.Helper()
	client, name := w.locate(id)
	_, err := client.Patch(w.ctx, name, types.MergePatchType, w.json(patch), metav1.PatchOptions{FieldManager: tester}, subresource...)
	require.NoError(w.t, err)
}

// report merges YAML into an object's status, as its operator would.
func (w *world) report(id, status string) {
	w.t.Helper()
	w.patch(id, "status: "+status, "status")
}

// reportReady waits for an object, then sets its Ready condition for its present generation.
func (w *world) reportReady(id string, status metav1.ConditionStatus) {
	w.t.Helper()
	w.report(id, fmt.Sprintf(`{conditions: [{type: Ready, status: %q, observedGeneration: %d}]}`, status, w.awaitObject(id).GetGeneration()))
}

// hold puts a finalizer on an object that has none, and returns what takes it off.
func (w *world) hold(id string) (release func()) {
	w.t.Helper()
	w.patch(id, `metadata: {finalizers: [test.sheaf.dev/hold]}`)
	return func() { w.t.Helper(); w.patch(id, `metadata: {finalizers: null}`) }
}

// remove asks for a deletion in the background, and does not wait for it.
func (w *world) remove(id string) {
	w.t.Helper()
	w.removeWith(id, metav1.DeletePropagationBackground)
}

func (w *world) removeWith(id string, policy metav1.DeletionPropagation) {
	w.t.Helper()
	client, name := w.locate(id)
	require.NoError(w.t, client.Delete(w.ctx, name, metav1.DeleteOptions{PropagationPolicy: &policy}))
}

func (w *world) read(id string) (*unstructured.Unstructured, error) {
	client, name := w.locate(id)
	return client.Get(w.ctx, name, metav1.GetOptions{})
}

func (w *world) get(id string) *unstructured.Unstructured {
	w.t.Helper()
	obj, err := w.read(id)
	require.NoError(w.t, err)
	return obj
}

func (w *world) exists(id string) bool {
	w.t.Helper()
	_, err := w.read(id)
	if !apierrors.IsNotFound(err) {
		require.NoError(w.t, err)
	}
	return err == nil
}

// field prints what a JSONPath such as ".data.key" selects, which is "" if nothing.
func (w *world) field(id, path string) string {
	w.t.Helper()
	return printPath(w.t, w.get(id), path)
}

func printPath(t require.TestingT, obj *unstructured.Unstructured, path string) string {
	query := jsonpath.New("").AllowMissingKeys(true)
	require.NoError(t, query.Parse("{"+path+"}"))
	var out strings.Builder
	require.NoError(t, query.Execute(&out, obj.Object))
	return out.String()
}

// eventually repeats check until its assertions hold. It checks less often in a
// long wait, to leave the processor to what it is waiting for.
func (w *world) eventually(check func(*assert.CollectT)) {
	w.t.Helper()
	start, rest := time.Now(), time.Duration(0)
	require.EventuallyWithT(w.t, func(c *assert.CollectT) {
		time.Sleep(max(min(time.Since(start)/5, 5*tick), rest))
		// Reading a large object without a rest would take a whole core.
		if w.large {
			defer func(began time.Time) { rest = min(2*time.Since(began), 30*tick) }(time.Now())
		}
		check(c)
	}, patience, tick)
}

func (w *world) awaitObject(id string) (obj *unstructured.Unstructured) {
	w.t.Helper()
	w.eventually(func(c *assert.CollectT) {
		var err error
		obj, err = w.read(id)
		require.NoError(c, err)
	})
	return obj
}

func (w *world) awaitField(id, path, want string) {
	w.t.Helper()
	w.eventually(func(c *assert.CollectT) {
		obj, err := w.read(id)
		require.NoError(c, err)
		assert.Equal(c, want, printPath(c, obj, path), "%s of %s", path, id)
	})
}

func (w *world) awaitGone(id string) {
	w.t.Helper()
	w.eventually(func(c *assert.CollectT) {
		_, err := w.read(id)
		assert.True(c, apierrors.IsNotFound(err), "%s is not gone (error: %v)", id, err)
	})
}

// awaitCollector waits until the garbage collector knows of Bundles.
func (w *world) awaitCollector() {
	w.t.Helper()
	w.bundle(barrierName + "-collector")
	w.removeWith("Bundle/"+barrierName+"-collector", metav1.DeletePropagationOrphan)
	w.awaitGone("Bundle/" + barrierName + "-collector")
}

func (w *world) uid(id string) types.UID {
	w.t.Helper()
	return w.get(id).GetUID()
}

// awaitReplaced waits until the name belongs to another object than old.
func (w *world) awaitReplaced(id string, old types.UID) (obj *unstructured.Unstructured) {
	w.t.Helper()
	w.eventually(func(c *assert.CollectT) {
		var err error
		obj, err = w.read(id)
		require.NoError(c, err)
		assert.NotEqual(c, old, obj.GetUID(), "%s is not replaced", id)
	})
	return obj
}

// assertLetGo checks that an object is there, and that the garbage collector has no reason to take it.
func (w *world) assertLetGo(id string) {
	w.t.Helper()
	obj := w.get(id)
	assert.Nil(w.t, obj.GetDeletionTimestamp(), id)
	assert.Empty(w.t, obj.GetOwnerReferences(), id)
}

// assertLeft is assertLetGo for an object that has left its Bundle.
func (w *world) assertLeft(id string) {
	w.t.Helper()
	w.assertLetGo(id)
	assert.Equal(w.t, "true", w.get(id).GetLabels()[v1.LabelRetained], id)
}
