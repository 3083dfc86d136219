package integration

import (
	"fmt"
	"net/http"
	"path"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	"sheaf.dev/sheaf/test/bubble"
	. "sheaf.dev/sheaf/test/kit"
)

// ownedBy is a field of metadata that gives an object these owners.
func (w *world) ownedBy(ids ...string) string {
	var refs []string
	for _, id := range ids {
		owner := w.AwaitObject(id)
		refs = append(refs, fmt.Sprintf(`{apiVersion: %s, kind: %s, name: %s, uid: %s, controller: true}`, owner.GetAPIVersion(), owner.GetKind(), owner.GetName(), owner.GetUID()))
	}
	return "ownerReferences: [" + strings.Join(refs, ", ") + "]"
}

// ownedClaim creates a claim, as an operator would for its object.
func (w *world) ownedClaim(name, class string, owners ...string) {
	w.Apply(fmt.Sprintf(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: %s, %s},
		spec: {storageClassName: %s, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`, name, w.ownedBy(owners...), class))
}

func TestAnObjectOfAnUnknownKindIsDataOnceItOwnsAClaim(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		w.Define("Widget")
		class := w.LateClass()
		w.Bundle("app", Widget("direct"), Widget("indirect"), Widget("empty"))
		w.AwaitReady("app")
		w.ownedClaim("first", class, "Widget/direct")
		w.Apply(`{apiVersion: $GROUP/v1, kind: Widget, metadata: {name: between, ` + w.ownedBy("Widget/indirect") + `}}`)
		w.ownedClaim("second", class, "Widget/between")
		w.AwaitField("Widget/direct", ".metadata.ownerReferences", "")
		w.AwaitField("Widget/indirect", ".metadata.ownerReferences", "")

		w.RemoveBundle("app")
		w.AssertLeft("Widget/direct")
		w.AssertLeft("Widget/indirect")
		assert.Equal(t, []string{"empty"}, w.Deletions())
	})
}

func TestAnObjectOfAnUnknownKindIsKeptWhileClaimsCannotBeListed(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := newWorld(t)
		w.Define("Widget")
		w.rewrite(func(r *http.Request, _ *http.Response) *http.Response {
			if path.Base(r.URL.Path) != "persistentvolumeclaims" {
				return nil
			}
			return bubble.Respond(http.StatusForbidden, []byte(`{"apiVersion": "v1", "kind": "Status", "status": "Failure", "reason": "Forbidden", "code": 403, "message": "no claims for you"}`))
		})
		w.start()
		w.Bundle("app", Widget("db"), Widget("empty"), ConfigMapOf("settings", "1"))
		w.AwaitReady("app")
		w.ownedClaim("data", w.LateClass(), "Widget/db")

		w.Bundle("app", ConfigMapOf("settings", "1"))
		w.AwaitPruning("app", "db", v1.ReasonForbidden, "whether it owns a claim", "no claims for you")
		assert.Empty(t, w.Deletions())

		cluster.Intercept(w.ControllerUser, nil)
		w.AwaitReady("app")
		w.AssertLeft("Widget/db")
		assert.Equal(t, []string{"empty"}, w.Deletions())
	})
}

func TestARollbackDeletesNoDatabaseOfAnOperator(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		w.Define("Widget")
		w.BundleWith("app", AutoRollback, ConfigMapOf("settings", "1"))
		w.AwaitRevision("app", 1)
		second := []string{ConfigMapOf("settings", "2"), Having(Widget("db"), Discard), Widget("unknown"), Having(Widget("route"), "rollbackPolicy: Revert")}
		w.BundleWith("app", AutoRollback, append(second, FailingCheck("db", "unknown", "route"))...)
		w.AwaitRolledBack("app", 1)
		w.AwaitGone("Widget/route")
		w.AwaitPruning("app", "db", v1.ReasonRolledBack, "may hold data")

		w.BundleWith("app", AutoRollback, second...)
		w.AwaitRevision("app", 2)
		w.ownedClaim("data", w.LateClass(), "Widget/db")
		w.AwaitStatus("app", func(c *assert.CollectT, s Status) { assert.True(c, s.Of("db").HoldsData) })
		AssertSays(t, w.Diff(1, BundleManifest("app", AutoRollback, ConfigMapOf("settings", "1"))).Stdout, "prune Widget db", "DATA LOSS")
		AssertSays(t, w.Sheaf(0, "rollback", "app", "--dry-run").Stdout, "a rollback does not delete it")
		w.Sheaf(0, "rollback", "app")
		w.AwaitRolledBack("app", 1)
		w.AwaitPruning("app", "db", v1.ReasonRolledBack, "data could be lost")
		w.AwaitPruning("app", "unknown", v1.ReasonRolledBack)
		w.AwaitGone("Widget/route")
		assert.NotContains(t, w.Deletions(), "db")
		assert.True(t, w.Exists(DataClaim))
	})
}

func TestAPackedOperatorLeavesItsCRDAndTheObjectsOfItsKind(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w, admins := newWorld(t), running(t)
		definition := w.Define("Widget")
		w.Apply(`{apiVersion: $GROUP/v1, kind: Widget, metadata: {name: db}}`)
		manifests := w.stream(Inline(w.NewCRD("Widget", NotOptedIn)), `{apiVersion: v1, kind: ConfigMap, metadata: {name: operator}}`)
		pack := func(flags ...string) {
			packed := w.Offline(0, manifests, append([]string{"pack", "app", "-n", w.NS, "-f", "-", "--adopt", "--service-account", "op", "--bundle-namespace", admins.NS}, flags...)...).Stdout
			assert.NotContains(t, packed, "Retain")
			w.ApplyAll(packed)
		}
		pack()
		assert.Len(t, admins.AwaitReady("app").Resources, 2)
		admins.RemoveBundle("app")
		w.AssertLeft(definition)

		pack()
		admins.AwaitReady("app")
		pack("--crds=separate")
		assert.Len(t, admins.AwaitReady("app").Resources, 1)
		admins.RemoveBundle("app")
		w.AssertLetGo(definition)
		w.AssertLetGo("Widget/db")
	})
}

func TestLostDataStallsTheBundleUntilItIsRestoredOrGivenUp(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		definition, class := w.Define("Widget", holdsData), w.LateClass()
		w.Bundle("app", Widget("db"), Claim("data", class), Having(Claim("scratch", class), Discard))
		scratch := w.AwaitReady("app").Of("scratch").UID

		w.Remove("PersistentVolumeClaim/scratch")
		w.AwaitReplaced("PersistentVolumeClaim/scratch", scratch)
		w.AwaitWarning(v1.ReasonDataLost, "scratch")

		w.Remove(DataClaim)
		w.AwaitStalled("app", v1.ReasonDataLost, "PersistentVolumeClaim data held data, and is gone")
		w.ownedClaim("data", class)
		assert.Equal(t, w.UID(DataClaim), w.AwaitReady("app").Of("data").UID)

		w.Annotate("Bundle/app", v1.AnnotationRetry, "too early")
		w.Remove(definition)
		w.AwaitGone(definition)
		w.Define("Widget", holdsData)
		w.AwaitStalled("app", v1.ReasonDataLost, "Widget db", v1.AnnotationRetry)
		w.settle()
		assert.False(t, w.Exists("Widget/db"))
		w.Annotate("Bundle/app", v1.AnnotationRetry, "start empty")
		w.AwaitReady("app")
	})
}
