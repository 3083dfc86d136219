package integration

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	. "sheaf.dev/sheaf/test/kit"
)

func TestACustomObjectNeedsReadyAtItsPresentGeneration(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		w.Define("Widget", WithStatus)
		w.Bundle("app", Widget("db"), ConfigMapOf("web", "first", "db"))
		w.AwaitProgressing("app", "db", "Ready condition")
		s := w.AwaitUnready("app", v1.ReasonProgressing, `"db"`)
		assert.True(t, s.Is(v1.ConditionReconciling))
		assert.False(t, w.Exists("ConfigMap/web"))
		w.ReportReady("Widget/db", metav1.ConditionTrue)
		w.AwaitReady("app")

		// Ready=True is left from generation 1.
		w.Bundle("app", WidgetOf("db", "{size: 2}"), ConfigMapOf("web", "second", "db"))
		w.AwaitProgressing("app", "db", "generation 2")
		assert.Equal(t, "first", w.Field("ConfigMap/web", ".data.key"))

		// So is the status as a whole.
		w.Report("Widget/db", `{observedGeneration: 1, conditions: [{type: Ready, status: "True"}]}`)
		w.AwaitProgressing("app", "db", "not yet reported")

		w.Report("Widget/db", "{observedGeneration: 2}")
		w.AwaitReady("app")
		assert.Equal(t, "second", w.Field("ConfigMap/web", ".data.key"))
	})
}

func TestAReadyThatNamesNoGenerationIsDoubtedForAWhileAfterAChange(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		w.Define("Widget", WithStatus)
		w.Bundle("app", Widget("db"))
		w.AwaitObject("Widget/db")
		w.Report("Widget/db", `{conditions: [{type: Ready, status: "True"}]}`)
		w.AwaitReady("app")

		changed := time.Now()
		w.Bundle("app", WidgetOf("db", "{size: 2}"))
		w.AwaitReady("app")
		assert.GreaterOrEqual(t, time.Since(changed), 10*time.Second)
	})
}

func TestAKindWithNoRoomForConditionsIsReadyWhenItExists(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		w.Define("Widget")
		w.Define("Gadget", WithStatus, WithSchema(`{type: object, properties: {status: {type: object, properties: {host: {type: string}}}}}`))
		w.Bundle("app", Widget("a"), Resource("b", `{apiVersion: $GROUP/v1, kind: Gadget, metadata: {name: b}}`))
		assert.Equal(t, "2/2", w.AwaitReady("app").Ready)
	})
}

func TestACRDsRulesDecideAndAChangedRuleIsHeeded(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		definition := w.Define("Widget", WithStatus,
			Annotated(v1.AnnotationReadyWhen, `self.status.phase == "Running"`),
			Annotated(v1.AnnotationFailedWhen, `self.status.phase == "Failed"`))
		w.Bundle("app", Widget("db"))
		w.AwaitProgressing("app", "db", "Running")

		w.Report("Widget/db", "{phase: Failed}")
		w.AwaitStalled("app", v1.ReasonFailed, `"db"`)
		w.Report("Widget/db", "{phase: Running}")
		w.AwaitReady("app")

		w.Annotate(definition, v1.AnnotationReadyWhen, `self.status.phase == "Serving"`)
		w.AwaitUnready("app", v1.ReasonDegraded, "Serving")
	})
}

func TestSmithsReadinessAnnotationsAreHonoured(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		w.Define("Widget", WithStatus,
			Annotated("smith.atlassian.com/CrReadyWhenFieldPath", "{$.status.state}"),
			Annotated("smith.atlassian.com/CrReadyWhenFieldValue", "Up"))
		w.Bundle("app", Widget("db"))
		w.AwaitProgressing("app", "db", "status.state")
		w.Report("Widget/db", "{state: Up}")
		w.AwaitReady("app")
		w.Report("Widget/db", "{state: Down}")
		w.AwaitUnready("app", v1.ReasonDegraded, "status.state")
	})
}

func TestAFailedResourceDelaysNeitherAnEditNorADeletion(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		w.Define("Widget", Annotated(v1.AnnotationFailedWhen, "self.spec.size > 5"))
		w.Bundle("app", WidgetOf("db", "{size: 9}"))
		w.AwaitStalled("app", v1.ReasonFailed)
		w.Bundle("app", Widget("db"))
		w.AwaitReady("app")

		w.Bundle("app", WidgetOf("db", "{size: 9}"))
		w.AwaitStalled("app", v1.ReasonFailed)
		w.Remove("Bundle/app")
		w.AwaitGone("Bundle/app")
		assert.False(t, w.Exists("Widget/db"))
	})
}

func TestADependencyThatDegradesDoesNotHoldUpAHotfix(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := newWorld(t)
		c := w.start()
		w.Define("Widget", WithStatus)
		w.Bundle("app", Widget("db"), ConfigMap("web", "db"))
		w.ReportReady("Widget/db", metav1.ConditionTrue)
		w.AwaitReady("app")
		w.ReportReady("Widget/db", metav1.ConditionFalse)
		w.AwaitUnready("app", v1.ReasonDegraded, `"db"`)

		c.Stop()
		w.start()
		w.Bundle("app", Widget("db"), ConfigMapOf("web", "hotfix", "db"))
		w.AwaitField("ConfigMap/web", ".data.key", "hotfix")
		w.AwaitUnready("app", v1.ReasonProgressing, `"db"`)
	})
}

func TestAnOldStatusIsDoubtedUnderAnyRule(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		w.Define("Widget", WithStatus, Annotated(v1.AnnotationReadyWhen, `self.status.phase == "Up"`))
		w.Bundle("app", Widget("plain"), Widget("text"))
		for id, status := range map[string]string{"Widget/plain": "{phase: Up}", "Widget/text": `{phase: Up, observedGeneration: "1"}`} {
			w.AwaitObject(id)
			w.Report(id, status)
		}
		w.AwaitReady("app")
		w.Bundle("app", WidgetOf("plain", "{size: 2}"), WidgetOf("text", "{size: 2}"))
		w.AwaitProgressing("app", "plain", "has not changed")
		w.AwaitProgressing("app", "text", "generation 2")
		w.Report("Widget/text", `{observedGeneration: "2"}`)
		w.AwaitReady("app")
	})
}

func TestAnOperatorThatNamesAGenerationOnlyOnSuccessIsHeard(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		w.Define("Widget", WithStatus, Annotated(v1.AnnotationReadyWhen, "self.status.applied"))
		w.Bundle("app", Widget("db"))
		w.AwaitObject("Widget/db")
		w.Report("Widget/db", "{applied: true, observedGeneration: 1}")
		w.AwaitReady("app")

		changed := WidgetOf("db", "{size: 2}")
		w.Bundle("app", changed)
		w.AwaitProgressing("app", "db", "generation 2")
		w.Report("Widget/db", "{applied: false, message: no such owner}")
		w.AwaitProgressing("app", "db", "no such owner")
		w.Bundle("app", Having(changed, `failedWhen: "!self.status.applied"`))
		w.AwaitStalled("app", v1.ReasonFailed, "no such owner")
		w.Bundle("app", Having(changed, "readyWhen: has(self.status.message)"))
		w.AwaitReady("app")
	})
}

func TestAnIncludedRuleAppliesAndKindsNamesIt(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		w.Install(w.NewCRD("Sidecar", WithStatus, func(c *CRD) { c.Name, c.Spec.Group = "sidecars.networking.istio.io", "networking.istio.io" }))
		w.Bundle("app", Resource("mesh", `{apiVersion: networking.istio.io/v1, kind: Sidecar, metadata: {name: mesh}}`))
		w.AwaitReady("app")
		assert.Regexp(t, `sidecars.networking.istio.io .* it exists +included`, w.Sheaf(0, "kinds").Stdout)
	})
}
