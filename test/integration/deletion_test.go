package integration

import (
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	. "sheaf.dev/sheaf/test/kit"
)

func TestPruningGoesDependentsFirstAndNamesWhatHangs(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		w.Bundle("app", append(Chain(), ConfigMap("kept"))...)
		w.AwaitReady("app")
		release := w.Hold("ConfigMap/top")

		w.Bundle("app", ConfigMap("kept"))
		s := w.AwaitUnready("app", v1.ReasonPruning, "top", "test.sheaf.dev/hold")
		assert.Len(t, s.Pruning, 3)
		assert.Equal(t, []string{"top"}, w.Deletions())

		release()
		assert.Empty(t, w.AwaitReady("app").Pruning)
		assert.Equal(t, []string{"top", "middle", "base"}, w.Deletions())
	})
}

func TestPruningWaitsUntilWhatIsDeclaredIsReady(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		w.Define("Widget", WithStatus)
		w.Bundle("app", ConfigMap("old"))
		w.AwaitReady("app")

		w.Bundle("app", Widget("new"))
		assert.Len(t, w.AwaitProgressing("app", "new", "Ready condition").Pruning, 1)
		assert.True(t, w.Exists("ConfigMap/old"))

		w.ReportReady("Widget/new", metav1.ConditionTrue)
		w.AwaitReady("app")
		assert.False(t, w.Exists("ConfigMap/old"))
	})
}

func TestARenamedResourceOrANewAPIVersionDeletesNothing(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		w.Define("Widget", WithVersion("v2", true))
		w.Bundle("app", Resource("before", `{apiVersion: $GROUP/v1, kind: Widget, metadata: {name: a}, spec: {size: 1}}`))
		uid := w.AwaitReady("app").Of("before").UID

		for _, version := range []string{"v1", "v2"} {
			w.Bundle("app", Resource("after", `{apiVersion: $GROUP/`+version+`, kind: Widget, metadata: {name: a}, spec: {size: 1}}`))
			s := w.AwaitReady("app")
			assert.Equal(t, uid, s.Of("after").UID)
			assert.Empty(t, s.Pruning)
		}
		w.Patch("Widget/a", "spec: {size: 9}")
		w.AwaitField("Widget/a", ".spec.size", "1")
		assert.Empty(t, w.Deletions())
	})
}

func TestDeletingABundleGoesDependentsFirstAndSurvivesACrash(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := newWorld(t)
		c := w.start()
		w.Bundle("app", Chain()...)
		w.AwaitReady("app")
		release := w.Hold("ConfigMap/middle")

		w.Remove("Bundle/app")
		s := w.AwaitUnready("app", v1.ReasonDeleting, "middle", "test.sheaf.dev/hold")
		assert.Equal(t, v1.StateDeleting, s.Of("base").State)
		assert.Equal(t, []string{"top", "middle"}, w.Deletions())

		c.Stop()
		release()
		w.start()
		w.AwaitGone("Bundle/app")
		assert.Equal(t, []string{"top", "middle", "base"}, w.Deletions())
	})
}

func TestADeleteThatIsRefusedStaysInTheInventoryAndIsNamed(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := newWorld(t)
		var lifted atomic.Bool
		w.Webhook(func(r *AdmissionRequest) AdmissionResponse {
			if r.Operation == admissionv1.Delete && !lifted.Load() {
				return Refuse(http.StatusForbidden, metav1.StatusReasonForbidden, "under legal hold")
			}
			return Allow()
		})
		w.start()
		w.Bundle("app", ConfigMap("evidence"), ConfigMap("kept"))
		w.AwaitReady("app")

		w.Bundle("app", ConfigMap("kept"))
		s := w.AwaitUnready("app", v1.ReasonPruning, "evidence", "under legal hold")
		require.Len(t, s.Pruning, 1)
		assert.Equal(t, w.Get("ConfigMap/evidence").GetUID(), s.Pruning[0].UID)

		lifted.Store(true)
		w.AwaitReady("app")
		assert.False(t, w.Exists("ConfigMap/evidence"))
	})
}

func TestDeletionEndsThoughAReferencedObjectAndItsCRDHaveGone(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		definition := w.Define("Widget")
		w.Bundle("app", WidgetOf("db", "{host: here}"), Consumer("web", "db", "spec.host"), ConfigMap("apart"))
		w.AwaitReady("app")
		w.Remove(definition)
		w.AwaitGone(definition)
		w.AwaitState("app", "db", v1.StateBlocked, v1.ReasonKindNotFound, "no CustomResourceDefinition")

		w.Remove("Bundle/app")
		w.AwaitGone("Bundle/app")
		assert.ElementsMatch(t, []string{"web", "apart"}, w.Deletions())
	})
}

func TestDeletionEndsThoughTheKindIsOptedOutOrTheSpecIsBroken(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		definition := w.Define("Widget")
		w.Bundle("app", Widget("db"), ConfigMap("web", "db"))
		w.AwaitReady("app")
		w.Annotate(definition, v1.AnnotationEnabled, "false")
		w.AwaitUnready("app", v1.ReasonKindNotEnabled)
		w.Bundle("app", ConfigMap("loop", "loop"))
		w.AwaitStalled("app", v1.ReasonInvalid)

		w.Remove("Bundle/app")
		w.AwaitGone("Bundle/app")
		assert.Equal(t, []string{"web"}, w.Deletions())
	})
}

func TestDeletionKeepsItsOrderAndEndsThoughAKindCannotBeWatched(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := newWorld(t)
		w.Define("Widget")
		c := w.start()
		w.Bundle("app", ConfigMap("base"), Widget("top", "base"))
		w.AwaitReady("app")
		c.Stop()

		widgets := w.Kinds["Widget"].GroupResource()
		w.Patch("ClusterRole/sheaf:"+widgets.String(), `rules: [{apiGroups: [$GROUP], resources: [widgets], verbs: [get, delete]}]`)
		w.AwaitAccess(w.ControllerUser, "list", widgets, false)
		w.start()
		w.AwaitUnready("app", v1.ReasonWatchFailed)
		release := w.Hold("Widget/top")

		w.Remove("Bundle/app")
		w.AwaitUnready("app", v1.ReasonDeleting, "top", "test.sheaf.dev/hold")
		assert.True(t, w.Exists("ConfigMap/base"))
		release()
		w.AwaitGone("Bundle/app")
		assert.Equal(t, []string{"top", "base"}, w.Deletions())
	})
}
