package e2e

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"sheaf.dev/sheaf/internal/bundle/access"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

func TestAnExistingObjectIsLeftAloneAndTakenUpWhenItGoes(t *testing.T) {
	t.Parallel()
	w := running(t)
	theirs := w.apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {key: theirs}}`)
	w.bundle("app", configMap("a"), configMap("after", "a"), configMap("apart"))
	w.awaitStalled("app", v1.ReasonNotOwned, `"a"`)
	w.awaitState("app", "apart", v1.StateReady, "")
	assert.Empty(t, w.cost(func() { w.nudge("app") }))
	assert.Equal(t, theirs, w.get("ConfigMap/a"))
	assert.False(t, w.exists("ConfigMap/after"))

	w.remove("ConfigMap/a")
	w.awaitReady("app")
	assert.Equal(t, "declared", w.field("ConfigMap/a", ".data.key"))
	owner := metav1.GetControllerOf(w.get("ConfigMap/a"))
	require.NotNil(t, owner)
	assert.Equal(t, w.get("Bundle/app").GetUID(), owner.UID)
}

func TestALabelIsNoProofOfOwnership(t *testing.T) {
	t.Parallel()
	w := running(t)
	w.bundle("app")
	copied := w.apply(fmt.Sprintf(`{apiVersion: v1, kind: ConfigMap, metadata: {name: a, labels: {%s: %q, %s: app}}}`,
		v1.LabelBundleUID, w.get("Bundle/app").GetUID(), v1.LabelBundle))
	w.bundle("app", configMap("a"))
	w.awaitStalled("app", v1.ReasonNotOwned)

	w.remove("Bundle/app")
	w.awaitGone("Bundle/app")
	assert.Equal(t, copied, w.get("ConfigMap/a"))
}

func TestTheSecondBundleToDeclareAnObjectNamesTheFirst(t *testing.T) {
	t.Parallel()
	w := running(t)
	w.bundle("first", configMapOf("a", "first's"))
	w.awaitReady("first")
	w.bundle("second", configMapOf("a", "second's"))
	w.awaitStalled("second", v1.ReasonNotOwned, "Bundle first", "deletionPolicy: Retain there")
	assert.Equal(t, "first's", w.field("ConfigMap/a", ".data.key"))

	w.bundle("second", configMap("b"))
	w.awaitReady("second")
	assert.True(t, w.exists("ConfigMap/a"), "pruning took another Bundle's object")

	w.bundle("second", configMapOf("a", "second's"))
	w.awaitStalled("second", v1.ReasonNotOwned)
	w.remove("Bundle/first")
	w.awaitReady("second")
	assert.Equal(t, "second's", w.field("ConfigMap/a", ".data.key"))
}

func TestABundleReachesOnlyItsNamespaceAndTheAllowedKinds(t *testing.T) {
	t.Parallel()
	w := running(t)
	w.define("Widget", clusterScoped)
	beyond := map[string]string{
		"elsewhere": `{apiVersion: v1, kind: ConfigMap, metadata: {name: $NS, namespace: default}}`,
		"namespace": `{apiVersion: v1, kind: Namespace, metadata: {name: $NS-child}}`,
		"role":      `{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: a}}`,
		"quota":     `{apiVersion: v1, kind: ResourceQuota, metadata: {name: a}}`,
		"custom":    `{apiVersion: $GROUP/v1, kind: Widget, metadata: {name: a}}`,
	}
	resources := []string{resource("home", `{apiVersion: v1, kind: ConfigMap, metadata: {name: home, namespace: $NS}}`)}
	for name, object := range beyond {
		resources = append(resources, resource(name, object))
	}
	w.bundle("app", resources...)

	for name := range beyond {
		w.awaitState("app", name, v1.StateError, v1.ReasonForbidden)
	}
	w.awaitState("app", "home", v1.StateReady, "")
	w.awaitStalled("app", v1.ReasonForbidden)
	w.remove("Bundle/app")
	w.awaitGone("Bundle/app")
	assert.Empty(t, w.requests().on("namespaces", "roles", "resourcequotas"))
	assert.Empty(t, w.requests().on("widgets").writes())
	assert.Equal(t, []string{"home", "home"}, w.requests().on("configmaps").writes().names())
}

func TestTheEditRoleMayWriteEveryAllowedKind(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.apply(`
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: editor}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: edit}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: User, name: editor}]`)

	require.NotEmpty(t, access.Allowed)
	for allowed := range access.Allowed {
		for _, verb := range []string{"get", "create", "patch", "delete"} {
			w.awaitAccess("editor", verb, allowed, true)
		}
	}
}
