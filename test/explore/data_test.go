package explore

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

func TestGoingBackKeepsAChildThatALaterRevisionAdded(t *testing.T) {
	for child, claim := range map[string]string{"instance": "shop-part-data", "bundle": "shop-child-data"} {
		inWorld(t, func(w *world) {
			w.withParts()
			w.release(shape{history: "Stall"}, v1.ReasonReady)
			w.release(shape{history: "Stall", child: child}, v1.ReasonReady)
			w.rollBack(shop, 1, "")
			w.expect(shop, v1.ReasonRolledBack, "Revision 1 is running")
			w.assertUntouched(claimOf(claim))
		})
	}
}

func TestAnInputThatIsRemovedFromTheCRDIsPutBackFirst(t *testing.T) {
	inWorld(t, func(w *world) {
		w.withTenants(shape{}, "storage: true")
		require.True(t, w.narrow())
		w.expect(tenantA, v1.ReasonReady)
		w.assertUntouched(claimOf("a-extra"))

		w.annotate(tenantA, v1.AnnotationRetry, "1") // The answer shows what the server has stored.
		assert.Equal(t, "true", w.field(tenantA, ".spec.storage"))
		w.publish(shape{code: "2"}, "", v1.ReasonReady)
		w.assertUntouched(claimOf("b-extra"))
	})
}

func TestTheBundlesOfADeletedCRDStayWhileItsWatchLags(t *testing.T) {
	inWorld(t, func(w *world) {
		w.withTenants(shape{claim: "data", policy: "Delete"}, "")
		w.Hold(crds.Resource)
		w.remove(appCRD)
		w.advance(moment)
		w.Hold()
		w.advance(moment)
		assert.Nil(t, w.get(tenantA))
		w.assertUntouched(key{bundles, "a"})
		w.assertUntouched(claimOf("a-data"))
	})
}

func TestGoingBackDoesNotEndARetention(t *testing.T) {
	inWorld(t, func(w *world) {
		w.release(shape{history: "Stall", claim: "data", policy: "Delete"}, v1.ReasonReady)
		w.release(shape{history: "Stall", claim: "data", policy: "Retain"}, v1.ReasonReady)
		w.release(shape{history: "Stall"}, v1.ReasonReady)
		w.rollBack(shop, 1, "")
		w.expect(shop, v1.ReasonRolledBack, "Revision 1 is running")
		w.annotate(shop, v1.AnnotationRetry, "1")
		w.expect(shop, v1.ReasonReady)
		w.assertUntouched(claimOf("shop-data"))
		assert.Empty(t, w.get(claimOf("shop-data")).GetOwnerReferences())
	})
}

func withSecret(name, fields, content string) string {
	secret := resource("login", fields, fmt.Sprintf("{apiVersion: v1, kind: Secret, metadata: {name: %s}, %s}", name, content))
	return bundleManifest("shop", shape{history: "Stall"}.spec("shop", secret))
}

const generated = "generate: [{key: password}],"

func TestGoingBackToALiteralKeepsAGeneratedValue(t *testing.T) {
	inWorld(t, func(w *world) {
		login := key{secrets, "login"}
		w.apply(shop, withSecret("login", "", "stringData: {password: literal}"))
		w.expect(shop, v1.ReasonReady)
		w.apply(shop, withSecret("login", generated, ""))
		w.expect(shop, v1.ReasonReady)
		w.patch(login, "stringData: {password: rotated}")
		rotated := w.field(login, ".data.password")

		w.rollBack(shop, 1, "")
		w.expect(shop, v1.ReasonRolledBack, "Revision 1 is running")
		assert.Equal(t, rotated, w.field(login, ".data.password"))
		w.annotate(shop, v1.AnnotationRetry, "1")
		w.expect(shop, v1.ReasonReady)
		assert.Equal(t, rotated, w.field(login, ".data.password"))
	})
}

func TestGoingBackDrawsNoNewPassword(t *testing.T) {
	inWorld(t, func(w *world) {
		w.apply(shop, withSecret("old", generated, ""))
		w.expect(shop, v1.ReasonReady)
		w.apply(shop, withSecret("new", generated, ""))
		w.expect(shop, v1.ReasonReady)
		w.remove(key{secrets, "old"})
		w.rollBack(shop, 1, "")
		w.expect(shop, v1.ReasonRollbackBlocked, "generated key password of Secret old", "apply that revision as a new spec")
		assert.Nil(t, w.get(key{secrets, "old"}))
	})
}

func TestGoingBackCreatesNoEmptyClaimInPlaceOfOneThatWasLeft(t *testing.T) {
	inWorld(t, func(w *world) {
		w.release(shape{history: "Stall", claim: "data"}, v1.ReasonReady)
		w.release(shape{history: "Stall"}, v1.ReasonReady)
		w.remove(claimOf("shop-data"))
		w.Settle()
		w.rollBack(shop, 1, "")
		w.expect(shop, v1.ReasonRollbackBlocked, "PersistentVolumeClaim shop-data, which holds data and is gone")
		assert.Nil(t, w.get(claimOf("shop-data")))
	})
}

func TestAClaimThatBecomesAReferenceIsNotCalledLeftBehind(t *testing.T) {
	inWorld(t, func(w *world) {
		w.release(shape{claim: "data", policy: "Delete"}, v1.ReasonReady)
		w.apply(shop, bundleManifest("shop", shape{}.spec("shop", "{name: data, spec: {reference: {apiVersion: v1, kind: PersistentVolumeClaim, name: shop-data}}}")))
		w.expect(shop, v1.ReasonReady)
		assert.Empty(t, w.field(shop, ".status.retained}{.status.pruning"))
		assert.NotContains(t, w.get(claimOf("shop-data")).GetLabels(), v1.LabelRetained)
		w.remove(shop)
		w.advance(moment)
		w.assertUntouched(claimOf("shop-data"))
	})
}
