package integration

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"sheaf.dev/sheaf/internal/bundle/history"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	. "sheaf.dev/sheaf/test/kit"
)

func (w *world) revisionSecret(revision int64) string {
	return "Secret/" + history.SecretName(ReadInto[v1.Bundle](w.T, w, "Bundle/app"), revision)
}

func TestARollbackByHandEndsWithARetryAndCanBeRepeated(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		w.Bundle("app", ConfigMapOf("settings", "0"))
		AssertSays(t, w.Sheaf(1, "rollback", "app").Stderr, "set spec.history")
		for revision := range int64(3) {
			w.BundleWith("app", KeepHistory, ConfigMapOf("settings", fmt.Sprint(revision+1)))
			w.AwaitRevision("app", revision+1)
		}
		AssertSays(t, w.Sheaf(0, "rollback", "app", "--dry-run").Stdout, "change ConfigMap settings", `+  key: "2"`)
		AssertSays(t, w.Sheaf(1, "rollback", "app", "--to", "9").Stderr, "no revision 9", "1, 2, 3")
		AssertSays(t, w.Sheaf(1, "rollback", "app", "--to", "3").Stderr, "the same as the spec")
		w.AwaitReady("app")

		for _, retry := range []string{"1", "2"} {
			w.Sheaf(0, "rollback", "app")
			w.AwaitRolledBack("app", 2, "on request")
			assert.Equal(t, "4:2", w.Get("Bundle/app").GetAnnotations()[v1.AnnotationRollback])
			assert.Equal(t, "2", w.Field("ConfigMap/settings", ".data.key"))
			w.Annotate("Bundle/app", v1.AnnotationRetry, retry)
			w.AwaitReady("app")
			assert.Equal(t, "3", w.Field("ConfigMap/settings", ".data.key"))
		}
		w.Sheaf(0, "rollback", "app")
		w.Sheaf(0, "rollback", "app")
		w.AwaitRolledBack("app", 1)
		assert.Regexp(t, `1 .* running, in place of the spec\n2 .* rolled back\n3 .* rolled back`, w.Sheaf(0, "history", "app").Stdout)

		// The next failure returns to what was running, not to what the user had left.
		w.BundleWith("app", AutoRollback, ConfigMapOf("settings", "4"), FailingCheck())
		w.AwaitRolledBack("app", 1, "generation 5 failed")

		w.Annotate("Bundle/app", v1.AnnotationRollback, "latest")
		w.AwaitStalled("app", v1.ReasonRollbackBlocked, `"latest"`, "GENERATION:REVISION")
		assert.Equal(t, "1", w.Field("ConfigMap/settings", ".data.key"))
	})
}

func TestARollbackOfASuspendedBundleChoosesTheRevisionBeforeItsSpec(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		for revision := range int64(2) {
			w.BundleWith("app", KeepHistory, ConfigMapOf("settings", fmt.Sprint(revision+1)))
			w.AwaitRevision("app", revision+1)
		}
		w.Patch("Bundle/app", "spec: {suspend: true}")
		w.AwaitReady("app")
		AssertSays(t, w.Sheaf(0, "rollback", "app").Stdout, "rolling back to revision 1", "suspended")
		w.Patch("Bundle/app", "spec: {suspend: false}")
		w.AwaitRolledBack("app", 1)
	})
}

func TestOnlyASpecThatWasNeverReadyAndPartlyWrittenIsRolledBack(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		w.Define("Widget", WithStatus)
		db := Having(Widget("db"), `readyWhen: "!has(self.status)"`, `failedWhen: "has(self.status)"`)
		for revision := range int64(2) {
			w.BundleWith("app", AutoRollback, db, ConfigMapOf("settings", fmt.Sprint(revision)))
			w.AwaitRevision("app", revision+1)
		}
		w.Report("Widget/db", "{broken: true}")
		w.AwaitStalled("app", v1.ReasonFailed)
		w.Patch("Bundle/app", "spec: {history: {limit: 4}}")
		w.settle()
		assert.Zero(t, w.AwaitStalled("app", v1.ReasonFailed).RolledBackTo)

		invalid := ServiceOf("web", "ports: [{port: 0}]")
		w.BundleWith("other", AutoRollback, ConfigMapOf("first", "old"))
		w.AwaitRevision("other", 1)
		w.BundleWith("other", AutoRollback, ConfigMapOf("first", "new"), invalid)
		w.AwaitRolledBack("other", 1, "(Invalid)")
		assert.Equal(t, "old", w.Field("ConfigMap/first", ".data.key"))
	})
}

func TestARevisionThatCannotBeUsedIsNamedAndNothingIsHalfRolledBack(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := newWorld(t)
		c := w.start()
		for revision := range int64(5) {
			w.BundleWith("app", KeepHistory, ConfigMapOf("first", fmt.Sprint(revision+1)), ConfigMapOf("second", fmt.Sprint("v", revision+1), "first"))
			w.AwaitRevision("app", revision+1)
		}
		w.Remove(w.revisionSecret(1))
		w.Patch(w.revisionSecret(2), "stringData: {salt: other}")
		w.Webhook(func(r *AdmissionRequest) AdmissionResponse {
			if strings.Contains(string(r.Object.Raw), `"v3"`) {
				return Refuse(http.StatusForbidden, metav1.StatusReasonForbidden, "that version is banned")
			}
			return Allow()
		})
		for revision, cause := range map[int]string{1: "is gone", 2: "has been altered", 3: "that version is banned"} {
			w.Annotate("Bundle/app", v1.AnnotationRollback, fmt.Sprint("5:", revision))
			assert.Zero(t, w.AwaitStalled("app", v1.ReasonRollbackBlocked, cause).RolledBackTo)
			assert.Equal(t, "5", w.Field("ConfigMap/first", ".data.key"))
		}

		w.Sheaf(0, "rollback", "app")
		w.AwaitRolledBack("app", 4)
		c.Stop()
		w.Remove(w.revisionSecret(4))
		w.start()
		w.AwaitStalled("app", v1.ReasonRolledBack, "is gone", "left as they are")
		assert.Equal(t, "4", w.Field("ConfigMap/first", ".data.key"))
	})
}

func TestNoObjectIsPrunedByAPassThatHasNotSeenARollback(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := newWorld(t)
		w.start()
		w.Define("Widget", WithStatus)
		w.BundleWith("app", KeepHistory, ConfigMap("old"))
		w.AwaitRevision("app", 1)
		old := w.UID("ConfigMap/old")
		w.BundleWith("app", KeepHistory, Widget("new"))
		w.AwaitProgressing("app", "new")

		cluster.Hold("bundles")
		w.Annotate("Bundle/app", v1.AnnotationRollback, "2:1")
		before := len(w.Requests().On("bundles").Only("get"))
		w.ReportReady("Widget/new", metav1.ConditionTrue)
		w.Eventually(func(c *assert.CollectT) { assert.Greater(c, len(w.Requests().On("bundles").Only("get")), before) })
		cluster.Hold()
		w.AwaitRolledBack("app", 1)
		assert.Equal(t, old, w.UID("ConfigMap/old"))
	})
}
