package bubble

import (
	"context"
	"fmt"
	"slices"
	"testing/synctest"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// collect stands in for the garbage collector, and reports whether the object is on its way out.
func (c *Cluster) collect(k Key, obj *Object) bool {
	if obj.GetDeletionTimestamp() == nil {
		owners := obj.GetOwnerReferences()
		garbage := len(owners) > 0 && !slices.ContainsFunc(owners, func(ref metav1.OwnerReference) bool { return !c.isGone(ref.UID) })
		if garbage {
			c.remove(k)
		}
		return garbage
	}
	dependents := func() []Key {
		return c.keysWhere(func(_ Key, other *Object) bool {
			return slices.ContainsFunc(other.GetOwnerReferences(), func(ref metav1.OwnerReference) bool { return ref.UID == obj.GetUID() })
		})
	}
	for _, name := range obj.GetFinalizers() {
		switch name {
		case metav1.FinalizerOrphanDependents:
			for _, dependent := range dependents() {
				c.patch(dependent, "metadata: {ownerReferences: null}")
			}
		case metav1.FinalizerDeleteDependents:
			for _, dependent := range dependents() {
				c.remove(dependent)
			}
		case "kubernetes.io/pvc-protection":
		default:
			continue
		}
		c.removeFinalizer(k, name)
	}
	if k.Resource == namespaces {
		c.emptyNamespace(k, obj)
	}
	return true
}

func (c *Cluster) removeFinalizer(k Key, name string) {
	synctest.Wait() // The controller may be removing its own.
	if obj := c.Stored(k); obj != nil {
		c.patch(k, fmt.Sprintf("metadata: {finalizers: %s}", c.inline(slices.DeleteFunc(obj.GetFinalizers(), func(other string) bool { return other == name }))))
	}
}

// emptyNamespace deletes what is in a deleted namespace, and then lets that go.
func (c *Cluster) emptyNamespace(k Key, obj *Object) {
	contents := c.keysWhere(func(other Key, _ *Object) bool { return other.Namespace == k.Name })
	for _, other := range contents {
		c.remove(other)
	}
	if len(contents) == 0 {
		obj = obj.DeepCopy()
		unstructured.RemoveNestedField(obj.Object, "spec", "finalizers")
		_, err := c.client(k, "v1").Update(context.Background(), obj, metav1.UpdateOptions{}, "finalize")
		require.NoError(c.T, err)
	}
}
