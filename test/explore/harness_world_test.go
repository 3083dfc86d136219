package explore

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/jsonpath"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"sheaf.dev/sheaf/internal/server"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

const (
	namespace = metav1.NamespaceDefault
	// moment is longer than the controller puts off any write for the sake of fewer requests.
	moment = 4 * time.Second
)

var (
	bundles    = v1.GroupVersion.WithResource("bundles")
	templates  = v1.GroupVersion.WithResource("bundletemplates")
	revisions  = v1.GroupVersion.WithResource("bundletemplaterevisions")
	crds       = schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"}
	configMaps = schema.GroupVersionResource{Version: "v1", Resource: "configmaps"}
	secrets    = schema.GroupVersionResource{Version: "v1", Resource: "secrets"}
	claims     = schema.GroupVersionResource{Version: "v1", Resource: "persistentvolumeclaims"}
	jobs       = schema.GroupVersionResource{Group: "batch", Version: "v1", Resource: "jobs"}
	// apps and parts are the kinds of templates. Their CRDs outlive each test, because the server is slow to accept objects of a new kind.
	apps  = schema.GroupVersionResource{Group: "apps.sheaf.dev", Version: "v1", Resource: "apps"}
	parts = schema.GroupVersionResource{Group: "apps.sheaf.dev", Version: "v1", Resource: "parts"}
)

// world is the server during one test. Its methods fail the test on any error.
type world struct {
	*journal
	t       *testing.T
	clients map[actor]dynamic.Interface
	// controller is nil while it is down.
	controller *controller
	// seen counts the changes that the stand-ins have acted on.
	seen int
	// served is the generation of the CRD of apps that the server is known to use.
	served int64
}

type controller struct {
	gate   *gate
	cancel context.CancelFunc
	ended  chan error
}

// inWorld runs a test with a running controller, and then empties the server.
func inWorld(t *testing.T, test func(w *world)) {
	t.Helper()
	now := time.Now()
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(now)) // The server's timestamps must not be in the controller's future.
		w := &world{journal: newJournal(), t: t, clients: map[actor]dynamic.Interface{}}
		for _, a := range []actor{person, standIn} {
			w.clients[a] = dynamic.NewForConfigOrDie(configOf(&gate{journal: w.journal, actor: a}))
		}
		defer w.empty()
		w.start()
		test(w)
	})
}

func configOf(g *gate) *rest.Config {
	return &rest.Config{Host: "http://server.invalid", Transport: g, QPS: -1, WarningHandler: rest.NoWarnings{}}
}

// start runs the controller unless it is running.
func (w *world) start() {
	if w.controller != nil {
		return
	}
	ctx, cancel := context.WithCancel(context.Background())
	c := &controller{&gate{journal: w.journal, actor: sheaf}, cancel, make(chan error, 1)}
	go func() {
		c.ended <- server.Run(ctx, configOf(c.gate), server.Options{BundleSelector: labels.Everything(), EnableTemplates: true, MetricsAddress: "0", PprofAddress: "0"})
	}()
	w.controller = c
	w.advance(time.Second) // It polls until its caches have synced.
}

// stop kills the controller.
func (w *world) stop() {
	if c := w.controller; c != nil {
		w.mu.Lock()
		c.gate.crashed, w.controller = true, nil
		w.mu.Unlock()
		c.cancel()
		require.NoError(w.t, <-c.ended)
	}
}

// crashAfter makes the controller's nth write from now its last. advance then starts another controller.
func (w *world) crashAfter(n int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.controller != nil {
		w.controller.gate.writesLeft = n
	}
}

// settle returns when every watch that is not held has caught up, and no work is due. It takes no time.
func (w *world) settle() {
	for synctest.Wait(); len(w.since(w.seen)) > 0; synctest.Wait() {
		w.seen += len(w.since(w.seen))
		w.playKubernetes()
	}
}

// advance moves the clock, and settles on the way.
func (w *world) advance(d time.Duration) {
	const step = 500 * time.Millisecond
	for w.settle(); d > 0; d -= step {
		if w.controller != nil && w.controller.gate.hasCrashed() {
			w.stop()
			w.start()
		}
		time.Sleep(step)
		w.settle()
	}
}

func (w *world) empty() {
	w.stop()
	if w.t.Failed() {
		w.t.Log(w.describe())
	}
	for _, k := range slices.DeleteFunc(w.keys(), func(k key) bool { return k.resource == crds }) {
		if len(w.get(k).GetFinalizers()) > 0 {
			w.patchAs(standIn, k, `metadata: {finalizers: null}`)
		}
		w.deleteAs(standIn, k, metav1.DeletePropagationBackground)
	}
	time.Sleep(time.Minute) // The controller's last goroutines end.
}

// describe lists the objects, with the verdicts of those that have one.
func (w *world) describe() string {
	var out strings.Builder
	for _, k := range w.keys() {
		fmt.Fprintf(&out, "\n%s %s %s", k, w.field(k, ".data.run"), w.field(k, readyPath+"['reason', 'message']"))
	}
	return out.String()
}

func (w *world) client(by actor, r schema.GroupVersionResource) dynamic.ResourceInterface {
	if r == templates || r == revisions || r == crds {
		return w.clients[by].Resource(r)
	}
	return w.clients[by].Resource(r).Namespace(namespace)
}

func (w *world) json(text string) []byte {
	data, err := yaml.YAMLToJSON([]byte(text))
	require.NoError(w.t, err, text)
	return data
}

// apply creates or updates an object from YAML.
func (w *world) apply(k key, manifest string) {
	w.t.Helper()
	_, err := w.client(person, k.resource).Patch(context.Background(), k.name, types.ApplyPatchType, w.json(manifest), metav1.PatchOptions{FieldManager: "person", Force: new(true)})
	require.NoError(w.t, err)
}

// patchAs sends YAML as a merge patch, if the object exists.
func (w *world) patchAs(by actor, k key, patch string, subresource ...string) {
	w.t.Helper()
	_, err := w.client(by, k.resource).Patch(context.Background(), k.name, types.MergePatchType, w.json(patch), metav1.PatchOptions{FieldManager: "editor"}, subresource...)
	require.NoError(w.t, client.IgnoreNotFound(err))
}

func (w *world) patch(k key, patch string) { w.t.Helper(); w.patchAs(person, k, patch) }

// annotate sets an annotation, or removes it if the value is empty.
func (w *world) annotate(k key, name, value string) {
	w.t.Helper()
	w.patch(k, fmt.Sprintf("metadata: {annotations: {%s: %s}}", name, map[bool]string{true: "null", false: fmt.Sprintf("%q", value)}[value == ""]))
}

func (w *world) deleteAs(by actor, k key, policy metav1.DeletionPropagation) {
	w.t.Helper()
	require.NoError(w.t, client.IgnoreNotFound(w.client(by, k.resource).Delete(context.Background(), k.name, metav1.DeleteOptions{PropagationPolicy: &policy})))
}

func (w *world) remove(k key) {
	w.t.Helper()
	w.deleteAs(person, k, metav1.DeletePropagationBackground)
}

const readyPath = `.status.conditions[?(@.type=="Ready")]`

// field prints what a JSONPath selects in an object, which is "" if nothing.
func (w *world) field(k key, path string) string { return field(w.get(k), path) }

func field(obj *object, path string) string {
	var out strings.Builder
	if query := jsonpath.New("").AllowMissingKeys(true); obj != nil && query.Parse("{"+path+"}") == nil {
		_ = query.Execute(&out, obj.Object) // A path that does not fit selects nothing.
	}
	return out.String()
}

// reason returns that of an object's Ready condition, or "" if its status is about another generation.
func reason(obj *object) v1.Reason {
	if field(obj, ".status.observedGeneration") != field(obj, ".metadata.generation") {
		return ""
	}
	return v1.Reason(field(obj, readyPath+".reason"))
}

// expect advances by a moment, and then requires the reason of an object, and the words in its message.
func (w *world) expect(k key, want v1.Reason, words ...string) {
	w.t.Helper()
	w.advance(moment)
	require.Equal(w.t, want, reason(w.get(k)), k)
	for _, word := range words {
		require.Contains(w.t, w.field(k, readyPath+".message"), word, k)
	}
}
