package inventory

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"sheaf.dev/sheaf/internal/kube"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

type records = []v1.ResourceStatus

var (
	namespace  = v1.ResourceStatus{Name: "namespace", APIVersion: "v1", Kind: "Namespace", ObjectName: "away"}
	definition = v1.ResourceStatus{Name: "crd", APIVersion: "apiextensions.k8s.io/v1", Kind: "CustomResourceDefinition", ObjectName: "dbs.g"}
	database   = v1.ResourceStatus{Name: "db", APIVersion: "g/v1", Kind: "DB", Namespace: "away", ObjectName: "db"}
)

func knowingParents() Identity {
	id := NewIdentity("home")
	id.Learn(kube.Kind{GroupVersionKind: namespaceKind.WithVersion("v1"), Resource: "namespaces"})
	id.Learn(kube.Kind{GroupVersionKind: crdKind.WithVersion("v1"), Resource: "customresourcedefinitions"})
	id.Learn(kube.Kind{GroupVersionKind: schema.GroupVersionKind{Group: "g", Kind: "DB"}, Resource: "dbs", Namespaced: true, CRD: "dbs.g"})
	return id
}

func TestANamespaceOrCRDIsRetainedOnlyForAnObjectThatIsToStay(t *testing.T) {
	kept, read, moved := database, database, database
	kept.DeletionPolicy, read.External, moved.Namespace = v1.DeletionRetain, true, ""
	for name, c := range map[string]struct {
		before, declared records
		want             []string
	}{
		"all declared":          {records{namespace, definition, database}, records{namespace, definition, database}, nil},
		"all dropped":           {records{namespace, definition, database}, nil, nil},
		"retained":              {nil, records{namespace, definition, kept}, []string{"namespace", "crd", "db"}},
		"retained, all dropped": {records{namespace, definition, kept}, nil, []string{"namespace", "crd", "db"}},
		"no longer retained":    {records{namespace, definition, kept}, records{namespace, definition, database}, nil},
		"still declared":        {records{namespace, definition, database}, records{database}, []string{"namespace", "crd"}},
		"still read":            {records{namespace, definition, read}, records{read}, []string{"namespace", "crd"}},
		"moved home":            {records{namespace, definition, database}, records{moved}, []string{"crd"}},
	} {
		resources, pruning := knowingParents().Merge(v1.BundleStatus{Resources: c.before}, c.declared)
		var got []string
		for _, r := range retained(append(resources, pruning...)) {
			got = append(got, r.Name)
		}
		assert.Equal(t, c.want, got, name)
	}
}

func TestANamespaceOrCRDGoesAfterItsContents(t *testing.T) {
	var order []int
	knowingParents().RemovalOrder(entries(namespace, definition, database)).Walk(1, func(i int) { order = append(order, i) })
	assert.Equal(t, []int{2, 0, 1}, order)
}

func entries(all ...v1.ResourceStatus) []*Entry {
	return Load(Identity{}, v1.BundleStatus{Resources: all}).Resources
}
