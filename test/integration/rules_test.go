package integration

import (
	"testing"

	"github.com/stretchr/testify/assert"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	. "sheaf.dev/sheaf/test/kit"
)

func TestAResourcesRulesOverruleItsKindsAndATimeoutEndsNoWatch(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		w.Define("Widget", WithStatus, Annotated(v1.AnnotationReadyWhen, "true"))
		db := Having(Widget("db"), `readyWhen: 'self.status.phase == "Up"'`, `failedWhen: 'self.status.phase == "Dead"'`)
		w.Bundle("app", db, ConfigMap("user", "db"))
		w.AwaitProgressing("app", "db", `self.status.phase == "Up"`)
		w.Report("Widget/db", "{phase: Dead}")
		w.AwaitStalled("app", v1.ReasonFailed, "failedWhen")

		w.Report("Widget/db", "{phase: Starting}")
		w.Bundle("app", Having(db, "timeout: 1s"), ConfigMap("user", "db"))
		w.AwaitStalled("app", v1.ReasonTimeout, "within 1s")
		assert.False(t, w.Exists("ConfigMap/user"))
		w.Report("Widget/db", "{phase: Up}")
		w.AwaitReady("app")

		w.Bundle("app", Having(Widget("db"), "readyWhen: 'self.status ==='"))
		w.AwaitStalled("app", v1.ReasonInvalid, "readyWhen", "at 1:")
	})
}

func TestAnOptionalResourceIsSkippedWithItsDependentsWhileItsKindIsNotToBeHad(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		w.Bundle("app", Having(Widget("extra"), "optional: true"), ConfigMap("user", "extra"), ConfigMap("core"))
		s := w.AwaitReady("app")
		assert.Equal(t, "1/1", s.Ready)
		assert.Equal(t, v1.StateSkipped, s.Of("user").State)
		assert.False(t, w.Exists("ConfigMap/user"))

		definition := w.Define("Widget")
		w.AwaitState("app", "user", v1.StateReady, "")

		w.RemoveAndAwait(definition)
		w.AwaitState("app", "extra", v1.StateSkipped, v1.ReasonKindNotFound)
		w.AwaitReady("app")
		assert.Empty(t, w.Deletions())
	})
}
