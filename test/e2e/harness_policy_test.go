package e2e

import (
	"fmt"
	"strings"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
)

const (
	retain    = "deletionPolicy: Retain"
	adopt     = "adopt: true"
	noBudgets = "disruptionBudget: {disabled: true}"

	firstImage = ".spec.template.spec.containers[0].image"
)

// having adds fields, in flow style, to what resource returns.
func having(item string, fields ...string) string {
	return strings.Replace(item, "- {", "- {"+strings.Join(fields, ", ")+", ", 1)
}

// outside is a resource that reads the object of the same name.
func outside(apiVersion, kind, name string) string {
	return fmt.Sprintf("- {name: %s, spec: {reference: {apiVersion: %s, kind: %s, name: %[1]s}}}", name, apiVersion, kind)
}

// released gives the pods of a workload or a job another image.
func released(item, tag string) string {
	return strings.Replace(item, "example.invalid/app", "example.invalid/app:"+tag, 1)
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
