package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// ownedBy is a field of metadata that gives an object these owners.
func (w *world) ownedBy(ids ...string) string {
	var refs []string
	for _, id := range ids {
		owner := w.awaitObject(id)
		refs = append(refs, fmt.Sprintf(`{apiVersion: %s, kind: %s, name: %s, uid: %s, controller: true}`, owner.GetAPIVersion(), owner.GetKind(), owner.GetName(), owner.GetUID()))
	}
	return "ownerReferences: [" + strings.Join(refs, ", ") + "]"
}

// ownedClaim creates a claim, as an operator would for its object.
func (w *world) ownedClaim(name, class string, owners ...string) {
	w.apply(fmt.Sprintf(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: %s, %s},
		spec: {storageClassName: %s, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`, name, w.ownedBy(owners...), class))
}

func TestAnObjectOfAnUnknownKindIsDataOnceItOwnsAClaim(t *testing.T) {
	t.Parallel()
	w := running(t)
	w.define("Widget")
	class := w.lateClass()
	w.bundle("app", widget("direct"), widget("indirect"), widget("empty"))
	w.awaitReady("app")
	w.ownedClaim("first", class, "Widget/direct")
	w.apply(`{apiVersion: $GROUP/v1, kind: Widget, metadata: {name: between, ` + w.ownedBy("Widget/indirect") + `}}`)
	w.ownedClaim("second", class, "Widget/between")
	w.awaitField("Widget/direct", ".metadata.ownerReferences", "")
	w.awaitField("Widget/indirect", ".metadata.ownerReferences", "")

	w.removeBundle("app")
	w.assertLeft("Widget/direct")
	w.assertLeft("Widget/indirect")
	assert.Equal(t, []string{"empty"}, w.deletions())
}

func TestARollbackDeletesNoDatabaseOfAnOperator(t *testing.T) {
	t.Parallel()
	w := running(t)
	w.define("Widget")
	w.bundleWith("app", autoRollback, configMapOf("settings", "1"))
	w.awaitRevision("app", 1)
	second := []string{configMapOf("settings", "2"), having(widget("db"), discard), widget("unknown"), having(widget("route"), "rollbackPolicy: Revert")}
	w.bundleWith("app", autoRollback, append(second, failingCheck("db", "unknown", "route"))...)
	w.awaitRolledBack("app", 1)
	w.awaitGone("Widget/route")
	w.awaitPruning("app", "db", v1.ReasonRolledBack, "may hold data")

	w.bundleWith("app", autoRollback, second...)
	w.awaitRevision("app", 2)
	w.ownedClaim("data", w.lateClass(), "Widget/db")
	w.awaitStatus("app", func(c *assert.CollectT, s status) { assert.True(c, s.of("db").HoldsData) })
	assertSays(t, w.diff(1, bundleManifest("app", autoRollback, configMapOf("settings", "1"))).stdout, "prune Widget db", "DATA LOSS")
	assertSays(t, w.sheaf(0, "rollback", "app", "--dry-run").stdout, "a rollback does not delete it")
	w.sheaf(0, "rollback", "app")
	w.awaitRolledBack("app", 1)
	w.awaitPruning("app", "db", v1.ReasonRolledBack, "data could be lost")
	w.awaitPruning("app", "unknown", v1.ReasonRolledBack)
	w.awaitGone("Widget/route")
	assert.NotContains(t, w.deletions(), "db")
	assert.True(t, w.exists(dataClaim))
}

func TestAPackedOperatorLeavesItsCRDAndTheObjectsOfItsKind(t *testing.T) {
	t.Parallel()
	w, admins := newWorld(t), running(t)
	definition := w.define("Widget")
	w.apply(`{apiVersion: $GROUP/v1, kind: Widget, metadata: {name: db}}`)
	manifests := w.stream(inline(w.newCRD("Widget", notOptedIn)), `{apiVersion: v1, kind: ConfigMap, metadata: {name: operator}}`)
	pack := func(flags ...string) {
		packed := w.offline(0, manifests, append([]string{"pack", "app", "-n", w.ns, "-f", "-", "--adopt", "--service-account", "op", "--bundle-namespace", admins.ns}, flags...)...).stdout
		assert.NotContains(t, packed, "Retain")
		w.applyAnywhere(packed)
	}
	pack()
	assert.Len(t, admins.awaitReady("app").Resources, 2)
	admins.removeBundle("app")
	w.assertLeft(definition)

	pack()
	admins.awaitReady("app")
	pack("--crds=separate")
	assert.Len(t, admins.awaitReady("app").Resources, 1)
	admins.removeBundle("app")
	w.assertLetGo(definition)
	w.assertLetGo("Widget/db")
}

func TestLostDataStallsTheBundleUntilItIsRestoredOrGivenUp(t *testing.T) {
	t.Parallel()
	w := running(t)
	definition, class := w.define("Widget", holdsData), w.lateClass()
	w.bundle("app", widget("db"), claim("data", class), having(claim("scratch", class), discard))
	scratch := w.awaitReady("app").of("scratch").UID

	w.remove("PersistentVolumeClaim/scratch")
	w.awaitReplaced("PersistentVolumeClaim/scratch", scratch)
	w.awaitWarning(v1.ReasonDataLost, "scratch")

	w.remove(dataClaim)
	w.awaitStalled("app", v1.ReasonDataLost, "PersistentVolumeClaim data held data, and is gone")
	w.ownedClaim("data", class)
	assert.Equal(t, w.uid(dataClaim), w.awaitReady("app").of("data").UID)

	w.annotate("Bundle/app", v1.AnnotationRetry, "too early")
	w.remove(definition)
	w.awaitGone(definition)
	w.define("Widget", holdsData)
	w.awaitStalled("app", v1.ReasonDataLost, "Widget db", v1.AnnotationRetry)
	w.barrier()
	assert.False(t, w.exists("Widget/db"))
	w.annotate("Bundle/app", v1.AnnotationRetry, "start empty")
	w.awaitReady("app")
}
