package explore

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"sheaf.dev/sheaf/test/bubble"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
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
	// apps, parts and twins are the kinds of templates.
	apps  = schema.GroupVersionResource{Group: "apps.sheaf.dev", Version: "v1", Resource: "apps"}
	parts = schema.GroupVersionResource{Group: "apps.sheaf.dev", Version: "v1", Resource: "parts"}
	twins = schema.GroupVersionResource{Group: "apps.sheaf.dev", Version: "v1", Resource: "twins"}
)

// The users of a test. All may do anything.
const (
	person  = "person"
	sheaf   = "sheaf"
	standIn = bubble.Kubernetes
)

type object = bubble.Object

// key identifies an object. The tests use one namespace.
type key struct {
	resource schema.GroupVersionResource
	name     string
}

func keyOf(k bubble.Key) key { return key{k.Resource.WithVersion("v1"), k.Name} }

func (k key) String() string { return k.resource.Resource + "/" + k.name }

func (k key) full() bubble.Key {
	if k.resource == templates || k.resource == revisions || k.resource == crds {
		return bubble.Key{Resource: k.resource.GroupResource(), Name: k.name}
	}
	return bubble.Key{Resource: k.resource.GroupResource(), Namespace: namespace, Name: k.name}
}

// change is one write that has changed something. before is nil for a creation, and after for a deletion.
type change struct {
	key
	actor         string
	before, after *object
}

// world is the server during one test. Its methods read from the journal, and fail the test on any error.
type world struct {
	*bubble.Cluster
	t       *testing.T
	clients map[string]dynamic.Interface
	// controller is nil while it is down.
	controller *bubble.Controller
	design     design
}

// inWorld runs a test with a running controller.
func inWorld(t *testing.T, test func(w *world)) {
	t.Helper()
	bubble.Run(t, func(c *bubble.Cluster) {
		w := &world{Cluster: c, t: c.T, clients: map[string]dynamic.Interface{}}
		for _, user := range []string{person, standIn} {
			w.clients[user] = dynamic.NewForConfigOrDie(c.Config(user, bubble.Superusers))
		}
		defer func() {
			if w.t.Failed() {
				w.t.Log(w.describe())
			}
		}()
		w.start()
		test(w)
	})
}

// start runs the controller unless it is running.
func (w *world) start() {
	if w.controller == nil {
		w.controller = w.Start(server.Options{EnableTemplates: true}, sheaf, bubble.Superusers)
	}
}

// stop kills the controller.
func (w *world) stop() {
	if w.controller != nil {
		w.controller.Stop()
		w.controller = nil
	}
}

// advance moves the clock, and replaces a controller that has crashed.
func (w *world) advance(d time.Duration) {
	const step = 500 * time.Millisecond
	for w.Settle(); d > 0; d -= step {
		if w.controller != nil && w.controller.Crashed() {
			w.stop()
			w.start()
		}
		w.Advance(step)
	}
}

func (w *world) get(k key) *object { return w.Stored(k.full()) }

func (w *world) keys() (keys []key) {
	for _, k := range w.Keys() {
		keys = append(keys, keyOf(k))
	}
	return keys
}

// since returns the changes after the first n.
func (w *world) since(n int) (changes []change) {
	for _, c := range w.Since(n) {
		k := keyOf(c.Key)
		if k.resource == bundles {
			k.name = nameInModel(cmp.Or(c.After, c.Before))
		}
		changes = append(changes, change{k, c.User, c.Before, c.After})
	}
	return changes
}

// nameInModel is the name of a Bundle's instance, if it has one. The Bundle of a twin belongs to no owner.
func nameInModel(bundle *object) string {
	kind, name, _ := strings.Cut(bundle.GetAnnotations()[v1.AnnotationInstance], "/")
	if strings.HasPrefix(kind, "Twin.") {
		return "twin-" + name
	}
	return cmp.Or(name, bundle.GetName())
}

// describe lists the objects, with the verdicts of those that have one.
func (w *world) describe() string {
	var out strings.Builder
	for _, k := range w.keys() {
		fmt.Fprintf(&out, "\n%s %s %s", k, w.field(k, ".data.run"), w.field(k, readyPath+"['reason', 'message']"))
	}
	return out.String()
}

func (w *world) client(by string, r schema.GroupVersionResource) dynamic.ResourceInterface {
	return w.clients[by].Resource(r).Namespace(key{resource: r}.full().Namespace)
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
func (w *world) patchAs(by string, k key, patch string, subresource ...string) {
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

func (w *world) deleteAs(by string, k key, policy metav1.DeletionPropagation) {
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
