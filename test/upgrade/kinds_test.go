//go:build upgrade

package upgrade

import (
	"github.com/stretchr/testify/assert"
	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// widgetKind is the story's custom kind. An object of it is ready when it exists.
func (w *world) widgetKind() schema.GroupVersionKind {
	return schema.GroupVersionKind{Group: w.ns + ".example.com", Version: "v1", Kind: "Widget"}
}

// widget is a resource of the story's custom kind.
var widget = resource("widget", `{apiVersion: $NS.example.com/v1, kind: Widget, metadata: {name: widget}, spec: {size: 3, ratio: 0.5, tags: [a, b]}}`)

const widgetCRD = `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition,
	metadata: {name: widgets.$NS.example.com, annotations: {sheaf.dev/enabled: "true"}},
	spec: {group: $NS.example.com, names: {kind: Widget, plural: widgets}, scope: Namespaced,
		versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`

// defineWidgets creates the CRD, opted in, and waits until it is served.
func (w *world) defineWidgets() {
	w.t.Helper()
	w.apply(widgetCRD)
	w.awaitServed(w.widgetKind())
}

func (w *world) awaitServed(kind schema.GroupVersionKind) {
	w.t.Helper()
	eventually(w.t, func(c *assert.CollectT) {
		_, err := w.cluster.client.RESTMapper().RESTMapping(kind.GroupKind(), kind.Version)
		assert.NoError(c, err)
	})
}

// grantWidgets gives the controller its rights to the kind, through role aggregation.
func (w *world) grantWidgets() {
	w.t.Helper()
	w.apply(`
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: $NS, labels: {sheaf.dev/aggregate-to-controller: "true"}}
rules: [{apiGroups: [$NS.example.com], resources: [widgets], verbs: [get, list, watch, create, patch, delete]}]`)
	w.cluster.awaitAccess(w.t, sheafUser, authorizationv1.ResourceAttributes{Verb: "list", Group: w.widgetKind().Group, Resource: "widgets"})
}
