package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

func TestAResourcesRulesOverruleItsKindsAndATimeoutEndsNoWatch(t *testing.T) {
	t.Parallel()
	w := running(t)
	w.define("Widget", withStatus, annotated(v1.AnnotationReadyWhen, "true"))
	db := having(widget("db"), `readyWhen: 'self.status.phase == "Up"'`, `failedWhen: 'self.status.phase == "Dead"'`)
	w.bundle("app", db, configMap("user", "db"))
	w.awaitProgressing("app", "db", `self.status.phase == "Up"`)
	w.report("Widget/db", "{phase: Dead}")
	w.awaitStalled("app", v1.ReasonFailed, "failedWhen")

	w.report("Widget/db", "{phase: Starting}")
	w.bundle("app", having(db, "timeout: 1s"), configMap("user", "db"))
	w.awaitStalled("app", v1.ReasonTimeout, "within 1s")
	assert.False(t, w.exists("ConfigMap/user"))
	w.report("Widget/db", "{phase: Up}")
	w.awaitReady("app")

	w.bundle("app", having(widget("db"), "readyWhen: 'self.status ==='"))
	w.awaitStalled("app", v1.ReasonInvalid, "readyWhen", "at 1:")
}

func TestAnOptionalResourceIsSkippedWithItsDependentsWhileItsKindIsNotToBeHad(t *testing.T) {
	t.Parallel()
	w := running(t)
	w.bundle("app", having(widget("extra"), "optional: true"), configMap("user", "extra"), configMap("core"))
	s := w.awaitReady("app")
	assert.Equal(t, "1/1", s.Ready)
	assert.Equal(t, v1.StateSkipped, s.of("user").State)
	assert.False(t, w.exists("ConfigMap/user"))

	definition := w.define("Widget")
	w.awaitState("app", "user", v1.StateReady, "")

	w.annotate(definition, v1.AnnotationEnabled, "false")
	w.awaitState("app", "extra", v1.StateSkipped, v1.ReasonKindNotEnabled)
	w.awaitReady("app")
	assert.Empty(t, w.deletions())
}
