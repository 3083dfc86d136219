package kit

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// Bundle applies a Bundle. Each of resources is one or more items of spec.resources, unindented.
func (w *World) Bundle(name string, resources ...string) {
	w.T.Helper()
	w.BundleWith(name, "", resources...)
}

// BundleWith also takes the other fields of the spec, unindented.
func (w *World) BundleWith(name, settings string, resources ...string) {
	w.T.Helper()
	w.Apply(BundleManifest(name, settings, resources...))
}

func BundleManifest(name, settings string, resources ...string) string {
	spec := settings + "\nresources:\n" + strings.Join(resources, "\n")
	if len(resources) == 0 {
		spec += " []"
	}
	return "apiVersion: sheaf.dev/v1\nkind: Bundle\nmetadata: {name: " + name + "}\nspec:" + strings.ReplaceAll("\n"+spec, "\n", "\n  ")
}

// Inline writes a value as one line of YAML.
func Inline[T any](value T) string {
	text, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return string(text)
}

type reader interface {
	Read(id string) (*unstructured.Unstructured, error)
}

// ReadInto reads an object as a Go type.
func ReadInto[T any](t require.TestingT, w reader, id string) *T {
	obj, err := w.Read(id)
	require.NoError(t, err)
	typed := new(T)
	require.NoError(t, json.Unmarshal([]byte(Inline(obj.Object)), typed))
	return typed
}

// Status is a Bundle's status.
type Status struct{ v1.BundleStatus }

func (s Status) Is(condition string) bool { return meta.IsStatusConditionTrue(s.Conditions, condition) }

func (s Status) ReadyCondition() metav1.Condition {
	return *meta.FindStatusCondition(s.Conditions, v1.ConditionReady)
}

// Of returns the record of a resource, or the zero record.
func (s Status) Of(name string) v1.ResourceStatus {
	if i := slices.IndexFunc(s.Resources, func(r v1.ResourceStatus) bool { return r.Name == name }); i >= 0 {
		return s.Resources[i]
	}
	return v1.ResourceStatus{}
}

// AwaitStatus waits for a status that is about the Bundle's present generation and passes check.
func (w *World) AwaitStatus(bundle string, check func(*assert.CollectT, Status)) (s Status) {
	w.T.Helper()
	w.Eventually(func(c *assert.CollectT) {
		b := ReadInto[v1.Bundle](c, w, "Bundle/"+bundle)
		s = Status{b.Status}
		require.Equal(c, b.Generation, s.ObservedGeneration, "the observed generation")
		require.Len(c, s.Conditions, 3, "Ready, Reconciling and Stalled are always present")
		check(c, s)
	})
	return s
}

func (w *World) AwaitReady(bundle string) Status {
	w.T.Helper()
	return w.AwaitStatus(bundle, func(c *assert.CollectT, s Status) {
		assert.True(c, s.Is(v1.ConditionReady), "%s is not Ready: %s", bundle, s.ReadyCondition().Message)
		assert.False(c, s.Is(v1.ConditionReconciling) || s.Is(v1.ConditionStalled), "%v", s.Conditions)
	})
}

// AwaitUnready waits for Ready=False with the reason, and all the words in its message.
func (w *World) AwaitUnready(bundle string, reason v1.Reason, words ...string) Status {
	w.T.Helper()
	return w.AwaitStatus(bundle, func(c *assert.CollectT, s Status) {
		assert.Equal(c, metav1.ConditionFalse, s.ReadyCondition().Status)
		assert.EqualValues(c, reason, s.ReadyCondition().Reason)
		AssertSays(c, s.ReadyCondition().Message, words...)
	})
}

// AwaitStalled is awaitUnready for a Bundle that is also Stalled.
func (w *World) AwaitStalled(bundle string, reason v1.Reason, words ...string) Status {
	w.T.Helper()
	s := w.AwaitUnready(bundle, reason, words...)
	assert.True(w.T, s.Is(v1.ConditionStalled), "%s is Stalled", bundle)
	return s
}

// AwaitState waits for a resource's state and reason, with all the words in its message.
func (w *World) AwaitState(bundle, name string, state v1.State, reason v1.Reason, words ...string) Status {
	w.T.Helper()
	return w.AwaitStatus(bundle, func(c *assert.CollectT, s Status) {
		r := s.Of(name)
		assert.Equal(c, state, r.State, "the state of %s: %s", name, r.Message)
		assert.Equal(c, reason, r.Reason, "the reason of %s", name)
		AssertSays(c, r.Message, words...)
	})
}

func (w *World) AwaitProgressing(bundle, name string, words ...string) Status {
	w.T.Helper()
	return w.AwaitState(bundle, name, v1.StateInProgress, v1.ReasonProgressing, words...)
}

func AssertSays(t assert.TestingT, message string, words ...string) {
	for _, word := range words {
		assert.Contains(t, message, word)
	}
}

// Events returns the events on a Bundle.
func (w *World) Events(t require.TestingT, bundle string) []corev1.Event {
	list, err := w.Client.CoreV1().Events(w.NS).List(w.Ctx, metav1.ListOptions{FieldSelector: "involvedObject.kind=Bundle,involvedObject.name=" + bundle})
	require.NoError(t, err)
	return list.Items
}

func (w *World) LogBundles() {
	client, _ := w.Locate("Bundle")
	list, err := client.List(w.Ctx, metav1.ListOptions{Limit: 5})
	if err != nil {
		w.T.Logf("Cannot list the Bundles: %v", err)
		return
	}
	for _, b := range list.Items {
		text, _ := yaml.Marshal(b.Object["status"]) // It came from JSON.
		w.T.Logf("Bundle %s, at generation %d, has status:\n%.4000s", b.GetName(), b.GetGeneration(), text)
	}
}

// RemoveBundle deletes a Bundle and waits until it is gone.
func (w *World) RemoveBundle(name string) {
	w.T.Helper()
	w.RemoveAndAwait("Bundle/" + name)
}

// DropResources empties a Bundle. An apply cannot: the server takes away a list that it has emptied.
func (w *World) DropResources(bundle string) {
	w.T.Helper()
	w.Patch("Bundle/"+bundle, "spec: {resources: []}")
}

// AwaitPruning waits until an undeclared object has the reason, with all the words in its message.
func (w *World) AwaitPruning(bundle, object string, reason v1.Reason, words ...string) Status {
	w.T.Helper()
	return w.AwaitStatus(bundle, func(c *assert.CollectT, s Status) {
		at := slices.IndexFunc(s.Pruning, func(r v1.ResourceStatus) bool { return r.ObjectName == object })
		require.GreaterOrEqual(c, at, 0, "%s is not being pruned", object)
		assert.Equal(c, reason, s.Pruning[at].Reason)
		AssertSays(c, s.Pruning[at].Message, words...)
	})
}

// AwaitWarning waits for an event on the Bundle app with the reason, and all the words in its message.
func (w *World) AwaitWarning(reason v1.Reason, words ...string) {
	w.T.Helper()
	w.AwaitEvent(corev1.EventTypeWarning, reason, words...)
}

func (w *World) AwaitEvent(eventType string, reason v1.Reason, words ...string) {
	w.T.Helper()
	w.Eventually(func(c *assert.CollectT) {
		var said []string
		for _, e := range w.Events(c, "app") {
			if e.Reason == string(reason) && e.Type == eventType {
				said = append(said, e.Message)
			}
		}
		require.NotEmpty(c, said)
		AssertSays(c, strings.Join(said, "\n"), words...)
	})
}
