package integration

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	. "sheaf.dev/sheaf/test/kit"
)

const gateSchema = `{type: object, properties: {spec: {type: object, properties: {port: {type: string}, note: {type: string}, %s}}}}`

// upgrade replaces the CRD of Widgets as kubectl does, so with no opt-in unless it is given. The last version is stored, and only v2 has a default.
func (w *world) upgrade(optedIn bool, versions ...string) {
	w.T.Helper()
	next := w.NewCRD("Widget")
	next.Spec.Versions = nil
	for i, name := range versions {
		more := map[string]string{"v2": "mode: {type: string, default: deny}"}[name]
		v := w.NewCRD("Widget", WithSchema(fmt.Sprintf(gateSchema, more))).Spec.Versions[0]
		v.Name, v.Storage, v.Deprecated = name, i == len(versions)-1, i < len(versions)-1
		next.Spec.Versions = append(next.Spec.Versions, v)
	}
	if !optedIn {
		NotOptedIn(next)
	}
	id := "CustomResourceDefinition/" + next.Name
	if len(versions) == 1 {
		w.Report(id, "{storedVersions: ["+versions[0]+"]}")
	}
	crds, _ := w.Locate(id)
	next.ResourceVersion = w.Get(id).GetResourceVersion()
	_, err := crds.Update(w.Ctx, w.Parse(Inline(next)), metav1.UpdateOptions{})
	require.NoError(w.T, err)
	kind := w.Kinds["Widget"]
	kind.Version = versions[len(versions)-1]
	w.Kinds["Widget"] = kind
	w.AwaitServed("Widget")
}

func gate(version, port string) string {
	return Resource("gate", fmt.Sprintf(`{apiVersion: $GROUP/%s, kind: Widget, metadata: {name: gate}, spec: {port: %s}}`, version, port))
}

func TestAnOperatorIsUpgradedUnderARunningBundle(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		definition := w.Define("Widget", WithSchema(fmt.Sprintf(gateSchema, "")))
		w.Bundle("app", gate("v1", "a"))
		uid := w.AwaitReady("app").Of("gate").UID

		w.upgrade(true, "v1", "v2")
		w.AwaitState("app", "gate", v1.StateReady, "", w.Group+"/v1 Widget is deprecated")
		assert.Contains(t, w.Diff(0, BundleManifest("app", "", gate("v1", "a"))).Stdout, "is deprecated")
		AssertSays(t, w.Sheaf(0, "kinds").Stderr, "is deprecated", w.NS+"/app")

		w.upgrade(false, "v1", "v2")
		w.AwaitStalled("app", v1.ReasonKindNotEnabled, "sheaf enable", "upgrade")
		w.Annotate(definition, v1.AnnotationEnabled, "true")
		w.AwaitReady("app")

		// The operator migrates the stored object, and then drops the old version.
		w.Patch("Widget/gate", "{}")
		w.upgrade(true, "v2")
		w.AwaitStalled("app", v1.ReasonKindNotFound, "it serves [v2]", "declare an apiVersion")
		assert.Contains(t, w.Diff(1, BundleManifest("app", "", gate("v2", "b"))).Stdout, "+  port: b")
		w.Bundle("app", gate("v2", "b"))
		s := w.AwaitReady("app")
		assert.Equal(t, uid, s.Of("gate").UID)
		assert.Empty(t, s.Of("gate").Message)
		assert.Equal(t, "b", w.Field("Widget/gate", ".spec.port"))
		assert.Empty(t, w.Deletions())
	})
}

func TestAnObjectMovesToAVersionWithADefaultThatTheOldOneLacks(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		w.Define("Widget", WithSchema(fmt.Sprintf(gateSchema, "")))
		w.upgrade(true, "v1", "v2")
		w.Bundle("app", strings.Replace(gate("v1", "a"), "port:", "note: dropped, port:", 1))
		uid := w.AwaitReady("app").Of("gate").UID

		AssertSays(t, w.Diff(1, BundleManifest("app", "", gate("v2", "b"))).Stdout, "+  port: b", "-  note: dropped")
		w.Bundle("app", gate("v2", "b"))
		assert.Equal(t, uid, w.AwaitReady("app").Of("gate").UID)
		assert.JSONEq(t, `{"port": "b", "mode": "deny"}`, w.Field("Widget/gate", ".spec"))
	})
}

func TestAnotherClientsEntryAtARemovedVersionHoldsBackNoUpdate(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		w.Define("Widget", WithSchema(fmt.Sprintf(gateSchema, "")))
		old, _ := w.Locate("Widget")
		w.upgrade(true, "v1", "v3")
		w.Bundle("app", gate("v3", "a"))
		w.AwaitReady("app")
		_, err := old.Patch(w.Ctx, "gate", types.MergePatchType, w.JSON("spec: {note: theirs}"), metav1.PatchOptions{FieldManager: "operator"})
		require.NoError(t, err)

		w.upgrade(true, "v3")
		w.Bundle("app", gate("v3", "b"))
		w.AwaitReady("app")
		assert.JSONEq(t, `{"port": "b", "note": "theirs"}`, w.Field("Widget/gate", ".spec"))
	})
}

func TestAnUnmanagedObjectWithAnEntryAtARemovedVersionIsNotOwnedAndCanBeAdopted(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		w.Define("Widget", WithSchema(fmt.Sprintf(gateSchema, "")))
		old, _ := w.Locate("Widget")
		w.upgrade(true, "v1", "v3")
		theirs := w.Parse(`{apiVersion: $GROUP/v1, kind: Widget, metadata: {name: gate}, spec: {note: theirs}}`)
		_, err := old.Create(w.Ctx, theirs, metav1.CreateOptions{FieldManager: "operator"})
		require.NoError(t, err)

		w.upgrade(true, "v3")
		w.Bundle("app", gate("v3", "a"))
		w.AwaitStalled("app", v1.ReasonNotOwned)
		w.BundleWith("app", "adopt: true", gate("v3", "a"))
		w.AwaitReady("app")
	})
}

func TestALostOptInStallsAnOptionalResourceAndHoldsBackNoFix(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		definition := w.Define("Widget")
		release := func(size, value string) []string {
			return []string{Having(WidgetOf("db", "{size: "+size+"}"), "optional: true"), ConfigMapOf("web", value, "db"), Consumer("reader", "db", "metadata.name")}
		}
		w.Bundle("app", release("1", "first")...)
		w.AwaitReady("app")

		w.Patch(definition, "metadata: {annotations: null}")
		w.AwaitStalled("app", v1.ReasonKindNotEnabled, `"db"`, "sheaf enable")
		AssertSays(t, w.Diff(2, BundleManifest("app", "", release("1", "fix")...)).Stdout, "fail Widget db", "change ConfigMap web")
		w.Bundle("app", release("1", "fix")...)
		w.AwaitField("ConfigMap/web", ".data.key", "fix")
		assert.Equal(t, "2/3", w.AwaitStalled("app", v1.ReasonKindNotEnabled).Ready)

		w.Bundle("app", release("2", "needs size 2")...)
		w.AwaitState("app", "web", v1.StateBlocked, v1.ReasonDependenciesNotReady, "db")
		assert.Equal(t, "1", w.Field("Widget/db", ".spec.size"))
		w.Annotate(definition, v1.AnnotationEnabled, "true")
		w.AwaitReady("app")
		assert.Equal(t, "needs size 2", w.Field("ConfigMap/web", ".data.key"))
	})
}
