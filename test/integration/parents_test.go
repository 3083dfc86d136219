package integration

import (
	"net/http"
	"path"
	"testing"

	"github.com/stretchr/testify/assert"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	"sheaf.dev/sheaf/test/bubble"
	. "sheaf.dev/sheaf/test/kit"
)

func TestANamespaceOrCRDIsNeverDeletedWithAnObjectThatIsToStay(t *testing.T) {
	for name, change := range map[string]func(w *world, holders []string, db string){
		"the object is retained, and the Bundle deleted": func(w *world, holders []string, db string) {
			w.BundleWith("app", Discarding, append(holders, Having(db, Retain))...)
			w.RemoveBundle("app")
		},
		"the object is still declared, and they are not": func(w *world, _ []string, db string) {
			AssertSays(w.T, w.Diff(1, BundleManifest("app", Discarding, db)).Stdout, "it is kept, because it holds Widget db", "everything in it is deleted with it")
			w.BundleWith("app", Discarding, db)
			w.AwaitGone("Namespace/" + w.NS + "-empty")
			w.AwaitPruning("app", "widgets."+w.Group, v1.ReasonInUse, "Widget db")
			w.AwaitReady("app")
		},
	} {
		subtest(t, name, func(t *testing.T) {
			w, there := running(t), newWorld(t)
			deployer := w.Account("deployer")
			w.Define("Widget")
			there.Kinds["Widget"] = w.Kinds["Widget"]
			there.Permit(deployer, "Widget")
			w.Permit(deployer, "Namespace")
			w.Permit(deployer, "CustomResourceDefinition")
			holders := []string{NamespaceOf(there.NS), NamespaceOf("$NS-empty"), Having(Resource("crd", Inline(w.NewCRD("Widget"))), Adopt)}
			db := Resource("db", `{apiVersion: $GROUP/v1, kind: Widget, metadata: {name: db, namespace: `+there.NS+`}}`)
			w.BundleWith("app", Discarding, append(holders, db)...)
			uid := w.AwaitReady("app").Of("db").UID

			change(w, holders, db)
			assert.Equal(t, []string{w.NS + "-empty"}, w.Deletions())
			assert.Equal(t, uid, there.UID("Widget/db"))
		})
	}
}

// afterRetaining returns the worlds of a Bundle that declares a Namespace, and has retained and dropped the ConfigMap "data" in it.
func afterRetaining(t *testing.T) (w, there *world) {
	t.Helper()
	w, there = overNamespaces(t, "ConfigMap")
	w.BundleWith("app", Discarding, NamespaceOf(there.NS), Having(ConfigMapIn(there.NS, "data"), Retain))
	w.AwaitReady("app")
	w.BundleWith("app", Discarding, NamespaceOf(there.NS))
	w.AwaitStatus("app", func(c *assert.CollectT, s Status) {
		assert.Empty(c, s.Pruning)
		assert.Len(c, s.Retained, 1)
		assert.Empty(c, s.Resources[0].DeletionPolicy, "while the object is being released, its Namespace is retained outright")
	})
	return w, there
}

func TestANamespaceStaysForAnObjectThatWasRetainedEarlier(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w, there := afterRetaining(t)
		w.RemoveBundle("app")
		w.AwaitWarning(v1.ReasonRetained, "Namespace "+there.NS+" is retained", "ConfigMap data")
		w.AssertLetGo("Namespace/" + there.NS)
		there.AssertLetGo("ConfigMap/data")
	})
}

func TestANamespaceIsPrunedOnceTheRetainedObjectInItIsGone(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w, there := afterRetaining(t)
		w.DropResources("app")
		w.AwaitPruning("app", there.NS, v1.ReasonInUse, "ConfigMap data")
		w.AwaitReady("app")

		there.Remove("ConfigMap/data")
		w.AwaitGone("Namespace/" + there.NS)
	})
}

func TestANamespaceThatIsDroppedWhileAnObjectInItIsBeingReleasedIsPrunedOnceEmpty(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w, there := overNamespaces(t, "ConfigMap")
		namespace := Having(NamespaceOf(there.NS), Discard)
		w.BundleWith("app", Discarding, namespace, Having(ConfigMapIn(there.NS, "data"), Retain))
		w.AwaitReady("app")
		// The release lasts for as long as the object cannot be labelled.
		cluster.Intercept(w.ControllerUser, func(r *http.Request, send func() (*http.Response, error)) (*http.Response, error) {
			if r.Method == http.MethodPatch && path.Base(r.URL.Path) == "data" {
				return bubble.Respond(http.StatusInternalServerError, []byte(`{"apiVersion":"v1","kind":"Status","status":"Failure","code":500}`)), nil
			}
			return send()
		})
		w.BundleWith("app", Discarding, namespace)
		w.AwaitStatus("app", func(c *assert.CollectT, s Status) { assert.Len(c, s.Pruning, 1) })
		w.DropResources("app")
		w.AwaitStatus("app", func(c *assert.CollectT, s Status) { assert.Len(c, s.Pruning, 2, "the release is not over") })

		cluster.Intercept(w.ControllerUser, nil)
		w.AwaitStatus("app", func(c *assert.CollectT, s Status) { assert.NotEmpty(c, s.Retained) })
		w.AwaitPruning("app", there.NS, v1.ReasonInUse, "ConfigMap data")
		there.Remove("ConfigMap/data")
		w.AwaitGone("Namespace/" + there.NS)
	})
}

func TestABundleNeverDeletesItsOwnNamespace(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w, _ := overNamespaces(t)
		w.Apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: unmanaged}}`)
		w.BundleWith("app", Discarding, NamespaceOf(w.NS))
		w.AwaitReady("app")
		w.RemoveBundle("app")
		w.AwaitWarning(v1.ReasonRetained, "it holds this Bundle")
		w.AssertLetGo("Namespace/" + w.NS)
		assert.True(t, w.Exists("ConfigMap/unmanaged"))
	})
}

func TestANamespaceOrCRDStaysForAnotherBundle(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w, there := overNamespaces(t)
		w.Permit(w.Account("deployer"), "CustomResourceDefinition")
		definition := w.Define("Widget")
		w.BundleWith("platform", Discarding, NamespaceOf(there.NS), Having(Resource("crd", Inline(w.NewCRD("Widget"))), Adopt))
		w.Bundle("app", Widget("db"))
		there.Bundle("tenant")
		w.AwaitReady("platform")
		w.AwaitReady("app")

		w.DropResources("platform")
		w.AwaitPruning("platform", there.NS, v1.ReasonInUse, "Bundle "+there.NS+"/tenant")
		w.AwaitPruning("platform", "widgets."+w.Group, v1.ReasonInUse, "Widget db of Bundle "+w.NS+"/app")
		w.RemoveBundle("platform")
		w.AssertLetGo(definition)
		w.AssertLetGo("Namespace/" + there.NS)
	})
}
