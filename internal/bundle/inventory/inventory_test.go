package inventory

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/yaml"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

func TestOnlyAnotherObjectMakesARecordDueForPruning(t *testing.T) {
	id := Identity{Namespace: "home", ClusterScoped: sets.New(schema.GroupKind{Group: "g", Kind: "Global"})}
	for name, c := range map[string]struct {
		kind   string
		change func(*v1.ResourceStatus)
		pruned bool
	}{
		"resource name":               {"Local", func(r *v1.ResourceStatus) { r.Name = "b" }, false},
		"version":                     {"Local", func(r *v1.ResourceStatus) { r.APIVersion = "g/v2" }, false},
		"namespace of a cluster kind": {"Global", func(r *v1.ResourceStatus) { r.Namespace = "away" }, false},
		"namespace":                   {"Local", func(r *v1.ResourceStatus) { r.Namespace = "away" }, true},
		"group":                       {"Local", func(r *v1.ResourceStatus) { r.APIVersion = "h/v1" }, true},
		"object name":                 {"Local", func(r *v1.ResourceStatus) { r.ObjectName = "y" }, true},
	} {
		old := v1.ResourceStatus{Name: "a", APIVersion: "g/v1", Kind: c.kind, ObjectName: "x"}
		declared := old
		c.change(&declared)
		old.UID = "u"

		resources, pruning := id.Merge(v1.BundleStatus{Resources: []v1.ResourceStatus{old}}, []v1.ResourceStatus{declared})
		assert.Equal(t, c.pruned, len(pruning) == 1, name)
		assert.Equal(t, c.pruned, resources[0].UID == "", name)

		// Putting it back finds it again.
		old.UID = ""
		resources, _ = id.Merge(v1.BundleStatus{Resources: resources, Pruning: pruning}, []v1.ResourceStatus{old})
		assert.EqualValues(t, "u", resources[0].UID, name)
	}
}

func TestWhatProvesOwnership(t *testing.T) {
	b := &v1.Bundle{ObjectMeta: metav1.ObjectMeta{UID: "bundle"}}
	const applied = `managedFields: [{manager: sheaf, operation: Apply, fieldsV1: {}}]`
	for metadata, want := range map[string]bool{
		`{uid: known}`: true,
		`{uid: new, ownerReferences: [{uid: bundle, controller: true}]}`:      true,
		`{uid: new, labels: {sheaf.dev/bundle-uid: bundle}, ` + applied + `}`: true,
		`{uid: new, labels: {sheaf.dev/bundle-uid: bundle}}`:                  false,
		`{uid: new, labels: {sheaf.dev/bundle-uid: other}, ` + applied + `}`:  false,
		`{uid: new, ownerReferences: [{uid: bundle}]}`:                        false,
		`{uid: known, ownerReferences: [{uid: other, controller: true}]}`:     false,
	} {
		live := &unstructured.Unstructured{}
		require.NoError(t, yaml.Unmarshal([]byte("metadata: "+metadata), &live.Object))
		assert.Equal(t, want, Owns(b, v1.ResourceStatus{UID: "known"}, live), metadata)
	}
}

func TestRemovalEndsEvenIfReusedNamesFormACycle(t *testing.T) {
	var order []int
	Identity{}.RemovalOrder(entries(records{
		{Name: "db"},
		{Name: "a", DependsOn: []string{"b", "db"}},
		{Name: "b", DependsOn: []string{"a"}},
	}...)).Walk(1, func(i int) { order = append(order, i) })
	assert.Equal(t, []int{2, 1, 0}, order)
}
