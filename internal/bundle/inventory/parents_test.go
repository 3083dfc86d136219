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

func TestANamespaceOrCRDGoesAfterItsContents(t *testing.T) {
	var order []int
	knowingParents().RemovalOrder(entries(namespace, definition, database)).Walk(1, func(i int) { order = append(order, i) })
	assert.Equal(t, []int{2, 0, 1}, order)
}

func entries(all ...v1.ResourceStatus) []*Entry {
	return Load(Identity{}, v1.BundleStatus{Resources: all}).Resources
}
