package kit

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/util/jsonpath"
	"sigs.k8s.io/yaml"
)

func (w *World) JSON(text string) []byte {
	w.T.Helper()
	data, err := yaml.YAMLToJSON([]byte(strings.NewReplacer("$NS", w.NS, "$GROUP", w.Group).Replace(text)))
	require.NoError(w.T, err, text)
	return data
}

func (w *World) Parse(manifest string) *unstructured.Unstructured {
	w.T.Helper()
	obj := &unstructured.Unstructured{}
	require.NoError(w.T, obj.UnmarshalJSON(w.JSON(manifest)))
	return obj
}

// Locate returns the client and the name for "Kind/name", or the client for "Kind".
func (w *World) Locate(id string) (dynamic.ResourceInterface, string) {
	kindName, name, _ := strings.Cut(id, "/")
	k, ok := w.Kinds[kindName]
	if !ok {
		panic("the world knows no kind " + kindName)
	}
	if !k.Namespaced {
		return w.Dynamic.Resource(k.GroupVersionResource), name
	}
	return w.Dynamic.Resource(k.GroupVersionResource).Namespace(w.NS), name
}

func (w *World) TryApply(manager string, obj *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	client, _ := w.Locate(obj.GetKind())
	return client.Apply(w.Ctx, obj.GetName(), obj, metav1.ApplyOptions{FieldManager: manager, Force: true})
}

// Apply creates or updates an object.
func (w *World) Apply(manifest string) *unstructured.Unstructured {
	w.T.Helper()
	obj, err := w.TryApply(Tester, w.Parse(manifest))
	require.NoError(w.T, err)
	return obj
}

// Patch sends YAML as a merge patch.
func (w *World) Patch(id, patch string, subresource ...string) {
	w.T.Helper()
	client, name := w.Locate(id)
	_, err := client.Patch(w.Ctx, name, types.MergePatchType, w.JSON(patch), metav1.PatchOptions{FieldManager: Tester}, subresource...)
	require.NoError(w.T, err)
}

// Report merges YAML into an object's status, as its operator would.
func (w *World) Report(id, status string) {
	w.T.Helper()
	w.Patch(id, "status: "+status, "status")
}

// ReportReady waits for an object, then sets its Ready condition for its present generation.
func (w *World) ReportReady(id string, status metav1.ConditionStatus) {
	w.T.Helper()
	w.Report(id, fmt.Sprintf(`{conditions: [{type: Ready, status: %q, observedGeneration: %d}]}`, status, w.AwaitObject(id).GetGeneration()))
}

// Hold puts a finalizer on an object that has none, and returns what takes it off.
func (w *World) Hold(id string) (release func()) {
	w.T.Helper()
	w.Patch(id, `metadata: {finalizers: [test.sheaf.dev/hold]}`)
	return func() { w.T.Helper(); w.Patch(id, `metadata: {finalizers: null}`) }
}

// Remove asks for a deletion in the background, and does not wait for it.
func (w *World) Remove(id string) {
	w.T.Helper()
	w.RemoveWith(id, metav1.DeletePropagationBackground)
}

func (w *World) RemoveWith(id string, policy metav1.DeletionPropagation) {
	w.T.Helper()
	client, name := w.Locate(id)
	require.NoError(w.T, client.Delete(w.Ctx, name, metav1.DeleteOptions{PropagationPolicy: &policy}))
}

func (w *World) Read(id string) (*unstructured.Unstructured, error) {
	client, name := w.Locate(id)
	return client.Get(w.Ctx, name, metav1.GetOptions{})
}

func (w *World) Get(id string) *unstructured.Unstructured {
	w.T.Helper()
	obj, err := w.Read(id)
	require.NoError(w.T, err)
	return obj
}

func (w *World) Exists(id string) bool {
	w.T.Helper()
	_, err := w.Read(id)
	if !apierrors.IsNotFound(err) {
		require.NoError(w.T, err)
	}
	return err == nil
}

// Field prints what a JSONPath such as ".data.key" selects, which is "" if nothing.
func (w *World) Field(id, path string) string {
	w.T.Helper()
	return PrintPath(w.T, w.Get(id), path)
}

func PrintPath(t require.TestingT, obj *unstructured.Unstructured, path string) string {
	query := jsonpath.New("").AllowMissingKeys(true)
	require.NoError(t, query.Parse("{"+path+"}"))
	var out strings.Builder
	require.NoError(t, query.Execute(&out, obj.Object))
	return out.String()
}

func (w *World) UID(id string) types.UID {
	w.T.Helper()
	return w.Get(id).GetUID()
}

// list returns the objects of a kind that match a label selector, in the order of their names.
func (w *World) list(kindName, selector string) []unstructured.Unstructured {
	w.T.Helper()
	client, _ := w.Locate(kindName)
	list, err := client.List(w.Ctx, metav1.ListOptions{LabelSelector: selector})
	require.NoError(w.T, err)
	return list.Items
}

// Names joins the names of what list returns.
func (w *World) Names(kindName, selector string) string {
	w.T.Helper()
	var names []string
	for _, obj := range w.list(kindName, selector) {
		names = append(names, obj.GetName())
	}
	return strings.Join(names, " ")
}

// UIDs returns the UIDs of all objects of some kinds, and says which of them are being deleted.
func (w *World) UIDs(kindNames ...string) (uids []string) {
	w.T.Helper()
	for _, kindName := range kindNames {
		for _, obj := range w.list(kindName, "") {
			uids = append(uids, fmt.Sprint(obj.GetUID(), " ", obj.GetDeletionTimestamp()))
		}
	}
	return uids
}

// Create creates an object as another field manager.
func (w *World) Create(manager string, obj *unstructured.Unstructured) {
	w.T.Helper()
	client, _ := w.Locate(obj.GetKind())
	_, err := client.Create(w.Ctx, obj, metav1.CreateOptions{FieldManager: manager})
	require.NoError(w.T, err)
}

// ApplyAll applies a stream of manifests as "kubectl apply --server-side" does: each in its own namespace, and with no force.
func (w *World) ApplyAll(manifests string) {
	w.T.Helper()
	for documents := utilyaml.NewYAMLToJSONDecoder(strings.NewReader(manifests)); ; {
		obj, there := &unstructured.Unstructured{}, *w
		err := documents.Decode(&obj.Object)
		if errors.Is(err, io.EOF) {
			return
		}
		require.NoError(w.T, err)
		if obj.Object == nil {
			continue
		}
		there.NS = cmp.Or(obj.GetNamespace(), w.NS)
		client, _ := there.Locate(obj.GetKind())
		_, err = client.Apply(w.Ctx, obj.GetName(), obj, metav1.ApplyOptions{FieldManager: "kubectl"})
		require.NoError(w.T, err)
	}
}

// RemoveAndAwait deletes an object, and waits until it is gone.
func (w *World) RemoveAndAwait(id string) {
	w.T.Helper()
	w.Remove(id)
	w.AwaitGone(id)
}

// CreateRaw sends JSON as it is, as "kubectl create --raw" does. The response may be too deep to decode.
func (w *World) CreateRaw(kindName, body string) {
	w.T.Helper()
	k := w.Kinds[kindName]
	_, err := w.Client.Discovery().RESTClient().Post().AbsPath("/apis", k.Group, k.Version, "namespaces", w.NS, k.Resource).
		SetHeader("Content-Type", "application/json").Body([]byte(body)).DoRaw(w.Ctx)
	require.NoError(w.T, err)
}
