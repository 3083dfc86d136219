package integration

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	. "sheaf.dev/sheaf/test/kit"
)

func TestAnObjectThatSmithTiedToItsDependencyCanBeRetained(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		ownedBy := func(id string) string {
			owner := w.Get(id)
			return fmt.Sprintf("{apiVersion: v1, kind: %s, name: %s, uid: %s, blockOwnerDeletion: true}", owner.GetKind(), owner.GetName(), owner.GetUID())
		}
		w.Apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: base}}`)
		w.Apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: kept, ownerReferences: [` + ownedBy("ConfigMap/base") + `]}}`)
		w.Apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: shared, ownerReferences: [` + ownedBy("ConfigMap/base") + `, ` + ownedBy("ServiceAccount/default") + `]}}`)

		// The migration is given up while the retained object still waits its turn.
		w.Bundle("app", Having(ConfigMap("base"), Adopt, `readyWhen: "false"`), Having(ConfigMap("kept", "base"), Adopt, Retain), Having(ConfigMap("shared"), Adopt))
		w.AwaitState("app", "shared", v1.StateReady, "")
		w.AwaitState("app", "kept", v1.StateBlocked, v1.ReasonDependenciesNotReady)
		assert.ElementsMatch(t, []string{"default", "app"}, strings.Fields(w.Field("ConfigMap/shared", ".metadata.ownerReferences[*].name")))
		assert.Empty(t, w.cost(func() { w.Nudge("app") }))
		w.RemoveBundle("app")
		w.AssertLetGo("ConfigMap/kept")
	})
}

func TestAdoptionRefusesWhatAControllerOrALiveBundleHolds(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		w.Bundle("first", ConfigMap("tied"), Having(ConfigMap("retained"), Retain))
		w.AwaitReady("first")
		w.Apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: child, ownerReferences: [
		{apiVersion: v1, kind: ServiceAccount, name: default, controller: true, uid: ` + string(w.UID("ServiceAccount/default")) + `}]}}`)
		w.Apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: frozen}, immutable: true, data: {key: theirs}}`)
		retained := w.UID("ConfigMap/retained")

		claim := func(name string) string { return Having(ConfigMapOf(name, "second"), Adopt) }
		w.Bundle("second", claim("tied"), claim("retained"), claim("child"), Having(claim("frozen"), "updatePolicy: Recreate"))
		w.AwaitState("second", "tied", v1.StateError, v1.ReasonNotOwned, "Bundle first")
		w.AwaitState("second", "retained", v1.StateError, v1.ReasonNotOwned, "Bundle "+w.NS+"/first")
		w.AwaitState("second", "child", v1.StateError, v1.ReasonNotOwned, "ServiceAccount default")
		w.AwaitState("second", "frozen", v1.StateError, v1.ReasonInvalid, "immutable")
		assert.Equal(t, "declared", w.Field("ConfigMap/retained", ".data.key"))

		w.Bundle("second", claim("retained"))
		w.AwaitStalled("second", v1.ReasonNotOwned)
		w.Bundle("first", ConfigMap("tied"))
		w.AwaitReady("second")
		assert.Equal(t, retained, w.UID("ConfigMap/retained"), "once let go of, it passes to the second")
		assert.Equal(t, "second", w.Field("ConfigMap/retained", ".data.key"))
		assert.Empty(t, w.Deletions(), "what was refused is neither replaced nor pruned")
	})
}
