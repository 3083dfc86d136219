package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestANamespaceOrCRDIsNeverDeletedWithAnObjectThatIsToStay(t *testing.T) {
	t.Parallel()
	for name, change := range map[string]func(w *world, holders []string, db string){
		"the object is retained, and the Bundle deleted": func(w *world, holders []string, db string) {
			w.bundleWith("app", asDeployer, append(holders, having(db, retain))...)
			w.removeBundle("app")
		},
		"the object is still declared, and they are not": func(w *world, _ []string, db string) {
			assertSays(w.t, w.diff(1, bundleManifest("app", asDeployer, db)).stdout, "2 to release", "1 to prune", "everything in it is deleted with it")
			w.bundleWith("app", asDeployer, db)
			assert.Empty(w.t, w.awaitReady("app").Pruning)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w, there := running(t), newWorld(t)
			deployer := w.account("deployer")
			w.define("Widget")
			there.kinds["Widget"] = w.kinds["Widget"]
			there.permit(deployer, "Widget")
			w.permit(deployer, "Namespace")
			w.permit(deployer, "CustomResourceDefinition")
			namespace := func(name string) string {
				return having(resource(name, `{apiVersion: v1, kind: Namespace, metadata: {name: `+name+`}}`), adopt)
			}
			holders := []string{namespace(there.ns), namespace("$NS-empty"), having(resource("crd", inline(w.newCRD("Widget"))), adopt)}
			db := resource("db", `{apiVersion: $GROUP/v1, kind: Widget, metadata: {name: db, namespace: `+there.ns+`}}`)
			w.bundleWith("app", asDeployer, append(holders, db)...)
			uid := w.awaitReady("app").of("db").UID

			change(w, holders, db)
			assert.Equal(t, []string{w.ns + "-empty"}, w.deletions())
			assert.Equal(t, uid, there.uid("Widget/db"))
		})
	}
}
