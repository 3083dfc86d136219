package integration

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"sheaf.dev/sheaf/internal/bundle/access"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	. "sheaf.dev/sheaf/test/kit"
)

func TestAnExistingObjectIsLeftAloneAndTakenUpWhenItGoes(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		theirs := w.Apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {key: theirs}}`)
		w.Bundle("app", ConfigMap("a"), ConfigMap("after", "a"), ConfigMap("apart"))
		w.AwaitStalled("app", v1.ReasonNotOwned, `"a"`)
		w.AwaitState("app", "apart", v1.StateReady, "")
		assert.Empty(t, w.cost(func() { w.Nudge("app") }))
		assert.Equal(t, theirs, w.Get("ConfigMap/a"))
		assert.False(t, w.Exists("ConfigMap/after"))

		w.Remove("ConfigMap/a")
		w.AwaitReady("app")
		assert.Equal(t, "declared", w.Field("ConfigMap/a", ".data.key"))
		owner := metav1.GetControllerOf(w.Get("ConfigMap/a"))
		require.NotNil(t, owner)
		assert.Equal(t, w.Get("Bundle/app").GetUID(), owner.UID)
	})
}

func TestALabelIsNoProofOfOwnership(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		w.Bundle("app")
		copied := w.Apply(fmt.Sprintf(`{apiVersion: v1, kind: ConfigMap, metadata: {name: a, labels: {%s: %q, %s: app}}}`,
			v1.LabelBundleUID, w.Get("Bundle/app").GetUID(), v1.LabelBundle))
		w.Bundle("app", ConfigMap("a"))
		w.AwaitStalled("app", v1.ReasonNotOwned)

		w.Remove("Bundle/app")
		w.AwaitGone("Bundle/app")
		assert.Equal(t, copied, w.Get("ConfigMap/a"))
	})
}

func TestTheSecondBundleToDeclareAnObjectNamesTheFirst(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		w.Bundle("first", ConfigMapOf("a", "first's"))
		w.AwaitReady("first")
		w.Bundle("second", ConfigMapOf("a", "second's"))
		w.AwaitStalled("second", v1.ReasonNotOwned, "Bundle first", "deletionPolicy: Retain there")
		assert.Equal(t, "first's", w.Field("ConfigMap/a", ".data.key"))

		w.Bundle("second", ConfigMap("b"))
		w.AwaitReady("second")
		assert.True(t, w.Exists("ConfigMap/a"), "pruning took another Bundle's object")

		w.Bundle("second", ConfigMapOf("a", "second's"))
		w.AwaitStalled("second", v1.ReasonNotOwned)
		w.Remove("Bundle/first")
		w.AwaitReady("second")
		assert.Equal(t, "second's", w.Field("ConfigMap/a", ".data.key"))
	})
}

func TestABundleReachesOnlyItsNamespaceAndTheAllowedKinds(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		w.Define("Widget", ClusterScoped)
		beyond := map[string]string{
			"elsewhere": `{apiVersion: v1, kind: ConfigMap, metadata: {name: $NS, namespace: default}}`,
			"namespace": `{apiVersion: v1, kind: Namespace, metadata: {name: $NS-child}}`,
			"role":      `{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: a}}`,
			"quota":     `{apiVersion: v1, kind: ResourceQuota, metadata: {name: a}}`,
			"custom":    `{apiVersion: $GROUP/v1, kind: Widget, metadata: {name: a}}`,
		}
		resources := []string{Resource("home", `{apiVersion: v1, kind: ConfigMap, metadata: {name: home, namespace: $NS}}`)}
		for name, object := range beyond {
			resources = append(resources, Resource(name, object))
		}
		w.Bundle("app", resources...)

		for name := range beyond {
			w.AwaitState("app", name, v1.StateError, v1.ReasonForbidden)
		}
		w.AwaitState("app", "home", v1.StateReady, "")
		w.AwaitStalled("app", v1.ReasonForbidden)
		w.Remove("Bundle/app")
		w.AwaitGone("Bundle/app")
		assert.Empty(t, w.Requests().On("namespaces", "roles", "resourcequotas"))
		assert.Empty(t, w.Requests().On("widgets").Writes())
		assert.Equal(t, []string{"home", "home"}, w.Requests().On("configmaps").Writes().Names())
	})
}

func TestTheEditRoleMayWriteEveryAllowedKind(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := newWorld(t)
		w.Apply(`
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: editor}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: edit}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: User, name: editor}]`)

		require.NotEmpty(t, access.Allowed)
		for allowed := range access.Allowed {
			for _, verb := range []string{"get", "create", "patch", "delete"} {
				w.AwaitAccess("editor", verb, allowed, true)
			}
		}
	})
}
