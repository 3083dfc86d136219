package e2e

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// bundle applies a Bundle. Each of resources is one or more items of spec.resources, unindented.
func (w *world) bundle(name string, resources ...string) {
	w.t.Helper()
	w.bundleWith(name, "", resources...)
}

// bundleWith also takes the other fields of the spec, unindented.
func (w *world) bundleWith(name, settings string, resources ...string) {
	w.t.Helper()
	w.apply(bundleManifest(name, settings, resources...))
}

func bundleManifest(name, settings string, resources ...string) string {
	spec := settings + "\nresources:\n" + strings.Join(resources, "\n")
	if len(resources) == 0 {
		spec += " []"
	}
	return "apiVersion: sheaf.dev/v1\nkind: Bundle\nmetadata: {name: " + name + "}\nspec:" + strings.ReplaceAll("\n"+spec, "\n", "\n  ")
}

// inline writes a value as one line of YAML.
func inline[T any](value T) string {
	text, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return string(text)
}

// readInto reads an object as a Go type.
func readInto[T any](t require.TestingT, w *world, id string) *T {
	obj, err := w.read(id)
	require.NoError(t, err)
	typed := new(T)
	require.NoError(t, json.Unmarshal([]byte(inline(obj.Object)), typed))
	return typed
}

// status is a Bundle's status.
type status struct{ v1.BundleStatus }

func (s status) is(condition string) bool { return meta.IsStatusConditionTrue(s.Conditions, condition) }

// ready returns the Ready condition.
func (s status) ready() metav1.Condition {
	return *meta.FindStatusCondition(s.Conditions, v1.ConditionReady)
}

// of returns the record of a resource, or the zero record.
func (s status) of(name string) v1.ResourceStatus {
	if i := slices.IndexFunc(s.Resources, func(r v1.ResourceStatus) bool { return r.Name == name }); i >= 0 {
		return s.Resources[i]
	}
	return v1.ResourceStatus{}
}

// awaitStatus waits for a status that is about the Bundle's present generation and passes check.
func (w *world) awaitStatus(bundle string, check func(*assert.CollectT, status)) (s status) {
	w.t.Helper()
	w.eventually(func(c *assert.CollectT) {
		b := readInto[v1.Bundle](c, w, "Bundle/"+bundle)
		s = status{b.Status}
		require.Equal(c, b.Generation, s.ObservedGeneration, "the observed generation")
		require.Len(c, s.Conditions, 3, "Ready, Reconciling and Stalled are always present")
		check(c, s)
	})
	return s
}

func (w *world) awaitReady(bundle string) status {
	w.t.Helper()
	return w.awaitStatus(bundle, func(c *assert.CollectT, s status) {
		assert.True(c, s.is(v1.ConditionReady), "%s is not Ready: %s", bundle, s.ready().Message)
		assert.False(c, s.is(v1.ConditionReconciling) || s.is(v1.ConditionStalled), "%v", s.Conditions)
	})
}

// awaitUnready waits for Ready=False with the reason, and all the words in its message.
func (w *world) awaitUnready(bundle string, reason v1.Reason, words ...string) status {
	w.t.Helper()
	return w.awaitStatus(bundle, func(c *assert.CollectT, s status) {
		assert.Equal(c, metav1.ConditionFalse, s.ready().Status)
		assert.EqualValues(c, reason, s.ready().Reason)
		assertSays(c, s.ready().Message, words...)
	})
}

// awaitStalled is awaitUnready for a Bundle that is also Stalled.
func (w *world) awaitStalled(bundle string, reason v1.Reason, words ...string) status {
	w.t.Helper()
	s := w.awaitUnready(bundle, reason, words...)
	assert.True(w.t, s.is(v1.ConditionStalled), "%s is Stalled", bundle)
	return s
}

// awaitState waits for a resource's state and reason, with all the words in its message.
func (w *world) awaitState(bundle, name string, state v1.State, reason v1.Reason, words ...string) status {
	w.t.Helper()
	return w.awaitStatus(bundle, func(c *assert.CollectT, s status) {
		r := s.of(name)
		assert.Equal(c, state, r.State, "the state of %s: %s", name, r.Message)
		assert.Equal(c, reason, r.Reason, "the reason of %s", name)
		assertSays(c, r.Message, words...)
	})
}

func (w *world) awaitProgressing(bundle, name string, words ...string) status {
	w.t.Helper()
	return w.awaitState(bundle, name, v1.StateInProgress, v1.ReasonProgressing, words...)
}

func assertSays(t assert.TestingT, message string, words ...string) {
	for _, word := range words {
		assert.Contains(t, message, word)
	}
}

// events returns the events on a Bundle.
func (w *world) events(t require.TestingT, bundle string) []corev1.Event {
	list, err := w.client.CoreV1().Events(w.ns).List(w.ctx, metav1.ListOptions{FieldSelector: "involvedObject.kind=Bundle,involvedObject.name=" + bundle})
	require.NoError(t, err)
	return list.Items
}

func (w *world) logBundles() {
	client, _ := w.locate("Bundle")
	list, err := client.List(w.ctx, metav1.ListOptions{Limit: 5})
	if err != nil {
		w.t.Logf("Cannot list the Bundles: %v", err)
		return
	}
	for _, b := range list.Items {
		text, _ := yaml.Marshal(b.Object["status"]) // It came from JSON.
		w.t.Logf("Bundle %s, at generation %d, has status:\n%.4000s", b.GetName(), b.GetGeneration(), text)
	}
}

// removeBundle deletes a Bundle and waits until it is gone.
func (w *world) removeBundle(name string) {
	w.t.Helper()
	w.remove("Bundle/" + name)
	w.awaitGone("Bundle/" + name)
}

// dropResources empties a Bundle. An apply cannot: the server takes away a list that it has emptied.
func (w *world) dropResources(bundle string) {
	w.t.Helper()
	w.patch("Bundle/"+bundle, "spec: {resources: []}")
}

// awaitPruning waits until an undeclared object has the reason, with all the words in its message.
func (w *world) awaitPruning(bundle, object string, reason v1.Reason, words ...string) status {
	w.t.Helper()
	return w.awaitStatus(bundle, func(c *assert.CollectT, s status) {
		at := slices.IndexFunc(s.Pruning, func(r v1.ResourceStatus) bool { return r.ObjectName == object })
		require.GreaterOrEqual(c, at, 0, "%s is not being pruned", object)
		assert.Equal(c, reason, s.Pruning[at].Reason)
		assertSays(c, s.Pruning[at].Message, words...)
	})
}

// awaitWarning waits for an event on the Bundle app with the reason, and all the words in its message.
func (w *world) awaitWarning(reason v1.Reason, words ...string) {
	w.t.Helper()
	w.awaitEvent(corev1.EventTypeWarning, reason, words...)
}

func (w *world) awaitEvent(eventType string, reason v1.Reason, words ...string) {
	w.t.Helper()
	w.eventually(func(c *assert.CollectT) {
		var said []string
		for _, e := range w.events(c, "app") {
			if e.Reason == string(reason) && e.Type == eventType {
				said = append(said, e.Message)
			}
		}
		require.NotEmpty(c, said)
		assertSays(c, strings.Join(said, "\n"), words...)
	})
}
