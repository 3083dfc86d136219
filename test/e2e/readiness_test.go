package e2e

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"sheaf.dev/sheaf/internal/testcluster"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

func TestACustomObjectNeedsReadyAtItsPresentGeneration(t *testing.T) {
	t.Parallel()
	w := running(t)
	w.define("Widget", withStatus)
	w.bundle("app", widget("db"), configMapOf("web", "first", "db"))
	w.awaitProgressing("app", "db", "Ready condition")
	s := w.awaitUnready("app", v1.ReasonProgressing, `"db"`)
	assert.True(t, s.is(v1.ConditionReconciling))
	assert.False(t, w.exists("ConfigMap/web"))
	w.reportReady("Widget/db", metav1.ConditionTrue)
	w.awaitReady("app")

	// Ready=True is left from generation 1.
	w.bundle("app", widgetOf("db", "{size: 2}"), configMapOf("web", "second", "db"))
	w.awaitProgressing("app", "db", "generation 2")
	assert.Equal(t, "first", w.field("ConfigMap/web", ".data.key"))

	// So is the status as a whole.
	w.report("Widget/db", `{observedGeneration: 1, conditions: [{type: Ready, status: "True"}]}`)
	w.awaitProgressing("app", "db", "not yet reported")

	w.report("Widget/db", "{observedGeneration: 2}")
	w.awaitReady("app")
	assert.Equal(t, "second", w.field("ConfigMap/web", ".data.key"))
}

func TestAReadyThatNamesNoGenerationIsDoubtedForAWhileAfterAChange(t *testing.T) {
	t.Parallel()
	w := running(t)
	w.define("Widget", withStatus)
	w.bundle("app", widget("db"))
	w.awaitObject("Widget/db")
	w.report("Widget/db", `{conditions: [{type: Ready, status: "True"}]}`)
	w.awaitReady("app")

	changed := time.Now()
	w.bundle("app", widgetOf("db", "{size: 2}"))
	w.awaitReady("app")
	assert.GreaterOrEqual(t, time.Since(changed), 10*time.Second)
}

func TestAKindWithNoRoomForConditionsIsReadyWhenItExists(t *testing.T) {
	t.Parallel()
	w := running(t)
	w.define("Widget")
	w.define("Gadget", withStatus, withSchema(`{type: object, properties: {status: {type: object, properties: {phase: {type: string}}}}}`))
	w.bundle("app", widget("a"), resource("b", `{apiVersion: $GROUP/v1, kind: Gadget, metadata: {name: b}}`))
	assert.Equal(t, "2/2", w.awaitReady("app").Ready)
}

func TestACRDsRulesDecideAndAChangedRuleIsHeeded(t *testing.T) {
	t.Parallel()
	w := running(t)
	definition := w.define("Widget", withStatus,
		annotated(v1.AnnotationReadyWhen, `self.status.phase == "Running"`),
		annotated(v1.AnnotationFailedWhen, `self.status.phase == "Failed"`))
	w.bundle("app", widget("db"))
	w.awaitProgressing("app", "db", "Running")

	w.report("Widget/db", "{phase: Failed}")
	w.awaitStalled("app", v1.ReasonFailed, `"db"`)
	w.report("Widget/db", "{phase: Running}")
	w.awaitReady("app")

	w.annotate(definition, v1.AnnotationReadyWhen, `self.status.phase == "Serving"`)
	w.awaitUnready("app", v1.ReasonProgressing, "Serving")
}

func TestSmithsReadinessAnnotationsAreHonoured(t *testing.T) {
	t.Parallel()
	w := running(t)
	w.define("Widget", withStatus,
		annotated("smith.atlassian.com/CrReadyWhenFieldPath", "{$.status.state}"),
		annotated("smith.atlassian.com/CrReadyWhenFieldValue", "Up"))
	w.bundle("app", widget("db"))
	w.awaitProgressing("app", "db", "status.state")
	w.report("Widget/db", "{state: Up}")
	w.awaitReady("app")
	w.report("Widget/db", "{state: Down}")
	w.awaitUnready("app", v1.ReasonProgressing, "status.state")
}

func TestAFailedResourceDelaysNeitherAnEditNorADeletion(t *testing.T) {
	t.Parallel()
	w := running(t)
	w.define("Widget", annotated(v1.AnnotationFailedWhen, "self.spec.size > 5"))
	w.bundle("app", widgetOf("db", "{size: 9}"))
	w.awaitStalled("app", v1.ReasonFailed)
	w.bundle("app", widget("db"))
	w.awaitReady("app")

	w.bundle("app", widgetOf("db", "{size: 9}"))
	w.awaitStalled("app", v1.ReasonFailed)
	w.remove("Bundle/app")
	w.awaitGone("Bundle/app")
	assert.False(t, w.exists("Widget/db"))
}

func TestADependencyThatDegradesDoesNotHoldUpAHotfix(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	c := w.start()
	w.define("Widget", withStatus)
	w.bundle("app", widget("db"), configMap("web", "db"))
	w.reportReady("Widget/db", metav1.ConditionTrue)
	w.awaitReady("app")
	w.reportReady("Widget/db", metav1.ConditionFalse)
	w.awaitUnready("app", v1.ReasonProgressing, `"db"`)

	c.stop()
	w.start()
	w.bundle("app", widget("db"), configMapOf("web", "hotfix", "db"))
	w.awaitField("ConfigMap/web", ".data.key", "hotfix")
	w.awaitUnready("app", v1.ReasonProgressing, `"db"`)
}

func TestBuiltInKindsAreReadyWhenTheyAreOfUse(t *testing.T) {
	t.Parallel()
	w := running(t)
	w.apply(`{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: $NS-late}, provisioner: example.com/none, volumeBindingMode: WaitForFirstConsumer}`)
	w.apply(`{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: $NS-early}, provisioner: example.com/none}`)
	w.bundle("app",
		workload("Deployment", "available"), workload("Deployment", "pending", fate(testcluster.PodPending)),
		workload("StatefulSet", "stateful"), workload("DaemonSet", "daemon"),
		job("complete", ""), job("running", fate(testcluster.PodRunning)), job("failed", fate(testcluster.PodFail)),
		resource("pod", `{apiVersion: v1, kind: Pod, metadata: {name: pod, labels: {`+fate(testcluster.PodFail)+`}}, spec: {restartPolicy: Never, `+podSpec+`}}`),
		resource("balancer", `{apiVersion: v1, kind: Service, metadata: {name: lb}, spec: {type: LoadBalancer, ports: [{port: 80, protocol: TCP}]}}`),
		claim("late", "$NS-late"), claim("early", "$NS-early"))

	for _, name := range []string{"available", "stateful", "daemon", "complete", "late"} {
		w.awaitState("app", name, v1.StateReady, "")
	}
	for _, name := range []string{"failed", "pod"} {
		w.awaitState("app", name, v1.StateError, v1.ReasonFailed)
	}
	w.awaitField("Job/running", ".status.active", "1")
	w.awaitField("Deployment/pending", ".status.replicas", "2")
	w.settle()
	for _, name := range []string{"pending", "running", "balancer", "early"} {
		w.awaitProgressing("app", name)
	}

	w.report("Service/lb", "{loadBalancer: {ingress: [{hostname: lb.example.com}]}}")
	w.awaitState("app", "balancer", v1.StateReady, "")
}

func TestAPausedDeploymentIsReadyUntilItHoldsARolloutBack(t *testing.T) {
	t.Parallel()
	w := running(t)
	web := workload("Deployment", "web")
	w.bundle("app", web)
	w.awaitReady("app")
	w.patch("Deployment/web", "spec: {paused: true}")
	w.awaitField("Deployment/web", `.status.conditions[?(@.type=="Progressing")].reason`, "DeploymentPaused")
	w.bundle("app", web, configMap("after"))
	w.awaitReady("app")

	w.bundle("app", released(web, "2"))
	w.awaitProgressing("app", "web", "it is paused")
	w.patch("Deployment/web", "spec: {paused: null}")
	w.awaitReady("app")
}

func TestWorkloadsThatNeverRollAreJudgedByTheirReadyPods(t *testing.T) {
	t.Parallel()
	w := running(t)
	onDelete := func(kind, name string, labels ...string) string {
		return withSpec(workload(kind, name, labels...), "updateStrategy: {type: OnDelete}")
	}
	crashing := fate(testcluster.PodCrashLoop)
	w.bundle("broken", onDelete("StatefulSet", "crashing", crashing), configMap("after", "crashing"),
		resource("old", `{apiVersion: v1, kind: ReplicationController, metadata: {name: old}, spec: {template: {metadata: {labels: {`+crashing+`}}, spec: {`+podSpec+`}}}}`),
		resource("bare", `{apiVersion: v1, kind: Pod, metadata: {name: bare}, spec: {nodeSelector: {pool: none}, `+podSpec+`}}`))
	for _, tag := range []string{"1", "2"} {
		w.bundle("app", released(onDelete("StatefulSet", "db"), tag), released(onDelete("DaemonSet", "agent"), tag))
		w.awaitReady("app")
	}
	w.awaitProgressing("broken", "crashing", "0 of 2 pods")
	w.awaitProgressing("broken", "old", "0 of 1 pods")
	w.awaitProgressing("broken", "bare", "Unschedulable")
	assert.False(t, w.exists("ConfigMap/after"))
}

func TestAnOldStatusIsDoubtedUnderAnyRule(t *testing.T) {
	t.Parallel()
	w := running(t)
	w.define("Widget", withStatus, annotated(v1.AnnotationReadyWhen, `self.status.phase == "Up"`))
	w.bundle("app", widget("plain"), widget("text"))
	for id, status := range map[string]string{"Widget/plain": "{phase: Up}", "Widget/text": `{phase: Up, observedGeneration: "1"}`} {
		w.awaitObject(id)
		w.report(id, status)
	}
	w.awaitReady("app")
	w.bundle("app", widgetOf("plain", "{size: 2}"), widgetOf("text", "{size: 2}"))
	w.awaitProgressing("app", "plain", "has not changed")
	w.awaitProgressing("app", "text", "generation 2")
	w.report("Widget/text", `{observedGeneration: "2"}`)
	w.awaitReady("app")
}

func TestAnOperatorThatNamesAGenerationOnlyOnSuccessIsHeard(t *testing.T) {
	t.Parallel()
	w := running(t)
	w.define("Widget", withStatus, annotated(v1.AnnotationReadyWhen, "self.status.applied"))
	w.bundle("app", widget("db"))
	w.awaitObject("Widget/db")
	w.report("Widget/db", "{applied: true, observedGeneration: 1}")
	w.awaitReady("app")

	changed := widgetOf("db", "{size: 2}")
	w.bundle("app", changed)
	w.awaitProgressing("app", "db", "generation 2")
	w.report("Widget/db", "{applied: false, message: no such owner}")
	w.awaitProgressing("app", "db", "no such owner")
	w.bundle("app", having(changed, `failedWhen: "!self.status.applied"`))
	w.awaitStalled("app", v1.ReasonFailed, "no such owner")
	w.bundle("app", having(changed, "readyWhen: has(self.status.message)"))
	w.awaitReady("app")
}

func TestAnIncludedRuleAppliesAndKindsNamesIt(t *testing.T) {
	t.Parallel()
	w := running(t)
	w.install(w.newCRD("Sidecar", withStatus, func(c *crd) { c.Name, c.Spec.Group = "sidecars.networking.istio.io", "networking.istio.io" }))
	w.bundle("app", resource("mesh", `{apiVersion: networking.istio.io/v1, kind: Sidecar, metadata: {name: mesh}}`))
	w.awaitReady("app")
	assert.Regexp(t, `sidecars.networking.istio.io .* it exists +included`, w.sheaf(0, "kinds").stdout)
}
