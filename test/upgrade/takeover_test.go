//go:build upgrade

package upgrade

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"sheaf.dev/sheaf/internal/testcluster"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// object names an object of a story. Its resource has the same name.
type object struct {
	kind schema.GroupVersionKind
	name string
}

// deletesData reports whether a version gives data an owner reference by default, which the takeover must remove.
func (v version) deletesData() bool { return v.commit == release1 || v.commit == release2 }

// takeover is what a new controller has done before anything was asked of it.
type takeover struct {
	before, after snapshot
	writes        []testcluster.Request
}

// check fails unless the stories' data has lost its owner references, and nothing else has happened.
func (o takeover) check(t *testing.T, c *cluster, released version, stories []story) {
	expected, writes := maps.Clone(o.before), slices.DeleteFunc(o.writes, allowedAtUpgrade)
	for _, s := range stories {
		w := c.world(t, s, o.before)
		for _, data := range slices.Concat(s.data, s.dropped) {
			data.kind.Group = w.expand(data.kind.Group)
			stored := w.stored(data.kind, data.name)
			k := keyOf(stored)
			require.Equal(t, released.deletesData(), metav1.GetControllerOf(stored) != nil, "whether the release gave %s an owner", k)
			if released.deletesData() {
				expected[k] = withoutOwner(stored)
				assertOnlyReleased(t, stored, o.after[k], slices.Contains(s.dropped, data))
				writes = withoutRelease(t, writes, stored)
				if bundle := w.stored(bundleKind, app); field(bundle, "spec.suspend") == "true" {
					expected[keyOf(bundle)] = withSuspendedRecord(bundle, data.name)
				}
			}
		}
		if len(s.dropped) > 0 {
			bundle := w.stored(bundleKind, app)
			expected[keyOf(bundle)] = withoutRecords(bundle, s.dropped)
		}
	}
	o.after.assertUnchanged(t, expected)
	for _, r := range writes {
		t.Errorf("the new controller sent %s %s", r.Verb, r.URI)
	}
}

func withoutOwner(obj *unstructured.Unstructured) *unstructured.Unstructured {
	obj = obj.DeepCopy()
	obj.SetOwnerReferences(nil)
	return obj
}

// withSuspendedRecord returns a suspended Bundle whose object is released, and still waits for its new digest.
func withSuspendedRecord(bundle *unstructured.Unstructured, name string) *unstructured.Unstructured {
	bundle = bundle.DeepCopy()
	for _, item := range bundle.Object["status"].(map[string]any)["resources"].([]any) {
		if record := item.(map[string]any); record["name"] == name {
			record["state"], record["reason"] = string(v1.StateBlocked), string(v1.ReasonSuspended)
		}
	}
	return bundle
}

// withoutRecords returns a Bundle whose status no longer has the objects in its inventory.
func withoutRecords(bundle *unstructured.Unstructured, dropped []object) *unstructured.Unstructured {
	bundle = bundle.DeepCopy()
	status := bundle.Object["status"].(map[string]any)
	for _, list := range []string{"resources", "pruning"} {
		records, _ := status[list].([]any)
		status[list] = slices.DeleteFunc(records, func(record any) bool {
			return slices.ContainsFunc(dropped, func(o object) bool { return o.name == record.(map[string]any)["name"] })
		})
	}
	return bundle
}

// assertOnlyReleased checks that an annotation names the Bundle in place of the owner reference, that
// only an object which has left its Bundle is labelled so, and that the rest is as it was.
func assertOnlyReleased(t *testing.T, before, after *unstructured.Unstructured, left bool) {
	t.Helper()
	require.NotNil(t, after, "%s was deleted", keyOf(before))
	want, got := withoutOwner(before), after.DeepCopy()
	require.NoError(t, unstructured.SetNestedField(want.Object, before.GetNamespace()+"/"+app, "metadata", "annotations", v1.AnnotationOwner))
	if left {
		require.NoError(t, unstructured.SetNestedField(want.Object, "true", "metadata", "labels", v1.LabelRetained))
	}
	for _, obj := range []*unstructured.Unstructured{want, got} {
		obj.SetResourceVersion("")
		obj.SetManagedFields(nil)
		for _, tracking := range []string{v1.AnnotationDigest, v1.AnnotationRevision} {
			unstructured.RemoveNestedField(obj.Object, "metadata", "annotations", tracking)
		}
	}
	assert.Equal(t, want.Object, got.Object, "%s", keyOf(before))
}

// withoutRelease takes the requests that release an object out of writes: one patch that removes the owner reference and,
// since the digest of a manifest covers its owner, at most one apply that stores the new digest.
func withoutRelease(t *testing.T, writes []testcluster.Request, obj *unstructured.Unstructured) []testcluster.Request {
	t.Helper()
	resource, _ := meta.UnsafeGuessKindToResource(obj.GroupVersionKind())
	for _, isApply := range []bool{false, true} {
		at := slices.IndexFunc(writes, func(r testcluster.Request) bool {
			return r.Verb == "patch" && strings.Contains(r.URI, "force=true") == isApply &&
				r.Resource == resource.Resource && r.Namespace == obj.GetNamespace() && r.Name == obj.GetName()
		})
		if at >= 0 {
			writes = slices.Delete(writes, at, at+1)
		} else if !isApply {
			t.Errorf("no patch released %s", keyOf(obj))
		}
	}
	return writes
}
