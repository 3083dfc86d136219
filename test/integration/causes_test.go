package integration

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"sheaf.dev/sheaf/internal/testcluster"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	. "sheaf.dev/sheaf/test/kit"
)

// The statuses of pods that have a problem.
const (
	crashing = `{phase: Running, containerStatuses: [{name: main, image: app, imageID: "", ready: false, restartCount: 4,
		state: {waiting: {reason: CrashLoopBackOff}}, lastState: {terminated: {exitCode: 137, reason: OOMKilled}}}]}`
	unpullable    = `{containerStatuses: [{name: main, image: "app:typo", imageID: "", ready: false, restartCount: 0, state: {waiting: {reason: ImagePullBackOff}}}]}`
	unschedulable = `{conditions: [{type: PodScheduled, status: "False", message: "0/2 nodes are available: 2 Insufficient cpu. preemption: no victims"}]}`
)

// neverReady is a workload whose pods do not turn ready.
func neverReady(kind, name string) string { return Workload(kind, name, Fate(testcluster.PodPending)) }

// brokenPod stands for a pod of a workload.
func (w *world) brokenPod(workload, status string) {
	w.PodWith(workload+"-1", "schedulerName: none", "app: "+workload, Fate(testcluster.PodPending))
	w.Report("Pod/"+workload+"-1", status)
}

func TestAReaderOfAnInstanceAloneLearnsWhichPodIsTheCause(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := platform(t)
		w.Publish(TemplateManifest("App", AppInputs, QuickRollout, "", neverReady("Deployment", "idle"), neverReady("Deployment", "web"), Own("after", "", "web")), v1.ReasonReady)
		w.Apply(InstanceManifest("App/shop", "", ""))
		kubeconfig, _, err := w.User("developer")
		assert.NoError(t, err)
		w.Permit("developer", "App")

		for status, why := range map[string]string{crashing: "exit code 137 (OOMKilled)", unpullable: "cannot pull app:typo", unschedulable: "2 Insufficient cpu. Fix"} {
			w.brokenPod("web", status)
			s := w.AwaitReason("App/shop", v1.ReasonProgressing, `resource "web"`, "Pod web-1", why)
			assert.Len(t, s.Resources, 3)
			AssertSays(t, w.TrySheaf(kubeconfig, "", "status", "app/shop").Stdout, "Pod web-1", "Deployment/web", "ConfigMap/shop-after", "Not ready since")
			w.RemoveAndAwait("Pod/web-1")
		}
	})
}

func TestPodsAreReadOnlyForAWorkloadThatStaysUnreadyAndEverLessOften(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w, there := overNamespaces(t, "Deployment", "PodDisruptionBudget")
		w.Bundle("healthy", Workload("Deployment", "fine"))
		there.brokenPod("far", crashing)
		w.BundleWith("far", AsDeployer+"\n"+NoBudgets, Resource("far", fmt.Sprintf(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: far, namespace: %s},
			spec: {selector: {matchLabels: {app: far}}, template: {metadata: {labels: {app: far, %s}}, spec: {%s}}}}`, there.NS, Fate(testcluster.PodPending), PodSpec)))
		cluster.Advance(time.Minute)
		assert.Empty(t, w.Requests().On("pods"))
		assert.NotContains(t, w.AwaitProgressing("far", "far").Of("far").Message, "far-1")
		assert.Contains(t, w.Sheaf(0, "status", "far").Stdout, "Pod far-1", "the command has the user's rights")

		w.brokenPod("web", crashing)
		w.Bundle("app", neverReady("Deployment", "web"))
		w.AwaitProgressing("app", "web", "Pod web-1")
		cluster.Advance(9 * time.Minute)
		assert.Less(t, len(w.Requests().On("pods")), 12)

		before := len(w.Requests())
		w.controller.Stop()
		w.start()
		w.settle()
		assert.Empty(t, w.Requests()[before:].On("bundles").Writes(), "a restart finds the same cause")
	})
}

func TestACauseInAPodShowsNoSecret(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		w.brokenPod("web", `{containerStatuses: [{name: main, image: app, imageID: "", ready: false, restartCount: 0,
			state: {waiting: {reason: RunContainerError, message: "cannot run `+password+`"}}}]}`)
		web := strings.Replace(WithContainer(neverReady("Deployment", "web"), `command: ["!{password}"]`), "references: []",
			"references: [{name: password, resource: credentials, path: data.password, modifier: base64decode, allowSecret: true}]", 1)
		w.Bundle("app", credentials, web)
		assert.NotContains(t, Inline(w.AwaitProgressing("app", "web", "cannot run")), password)
	})
}

func TestABundleThatWasReadyIsDegradedAndDoesNotGoBack(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		w.Define("Widget", WithStatus)
		for i, settings := range []string{"", AutoRollback, AutoRollback} {
			w.BundleWith("app", settings, WidgetOf("db", fmt.Sprintf("{size: %d}", i)))
			w.AwaitUnready("app", v1.ReasonProgressing)
			w.ReportReady("Widget/db", metav1.ConditionTrue)
			w.AwaitReady("app")
			w.ReportReady("Widget/db", metav1.ConditionFalse)
			w.Report("Widget/db", "{phase: Failing over}")
			w.AwaitUnready("app", v1.ReasonDegraded, "Failing over")
		}
		w.AwaitWarning(v1.ReasonDegraded, "Ready is False")
		w.Report("Widget/db", `{conditions: [{type: Failed, status: "True"}]}`)
		w.AwaitStalled("app", v1.ReasonFailed)
		w.ReportReady("Widget/db", metav1.ConditionFalse)
		assert.Zero(t, w.AwaitUnready("app", v1.ReasonDegraded).RolledBackTo)
	})
}

func TestAReleaseThatCrashesLeavesATrail(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		w.BundleWith("app", KeepHistory, Workload("Deployment", "web"), ConfigMap("old"))
		w.AwaitRevision("app", 1)
		w.BundleWith("app", KeepHistory, neverReady("Deployment", "web"))
		w.AwaitEvent(corev1.EventTypeNormal, v1.ReasonReleasing, "generation 2")
		since := w.AwaitUnready("app", v1.ReasonProgressing).ReadyCondition().LastTransitionTime.UTC().Format(time.RFC3339)
		AssertSays(t, w.Sheaf(0, "history", "app").Stdout, "the last that was Ready", "in progress (Progressing), not ready since "+since)
		assert.Contains(t, w.Sheaf(0, "status", "deployment/web").Stdout, "Not ready since "+since)

		w.BundleWith("app", KeepHistory, Workload("Deployment", "web"))
		w.AwaitEvent(corev1.EventTypeNormal, v1.ReasonPruned, "ConfigMap "+w.NS+"/old")
	})
}

func TestAReadyBundleSaysWhatItsObjectsLack(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		store := WithSpec(Workload("StatefulSet", "store"), "updateStrategy: {type: OnDelete}")
		w.Bundle("app", store)
		w.AwaitReady("app")
		preview := w.Diff(1, BundleManifest("app", "", Released(store, "2"))).Stdout
		assert.Contains(t, strings.Join(strings.Fields(preview), " "), "all 2 keep their template")
		assert.NotContains(t, preview, "rolls its pods")
		w.Report("StatefulSet/store", "{updatedReplicas: 0}")
		w.AwaitReason("Bundle/app", v1.ReasonReady, "2 of 2 pods have an earlier template")

		w.Bundle("site", Resource("front", `{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: front}, spec: {defaultBackend: {service: {name: web, port: {number: 80}}}}}`))
		w.AwaitReason("Bundle/site", v1.ReasonReady, "has no address", "readyWhen")
		w.Report("Ingress/front", "{loadBalancer: {ingress: [{hostname: front.example.com}]}}")
		w.AwaitField("Bundle/site", `.status.conditions[?(@.type=="Ready")].message`, "all resources are ready")
	})
}

func TestAnInstanceSaysWhetherItIsUpToDate(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		const reason = `.status.conditions[?(@.type=="UpToDate")].reason`
		w := platform(t)
		w.Publish(TemplateManifest("App", AppInputs, "soak: 100ms", "", Own("main", "1")), v1.ReasonReady)
		for _, name := range []string{"a", "b", "pinned"} {
			w.Instance("App/"+name, "")
		}
		w.Annotate("App/pinned", v1.AnnotationTemplateRevision, "1")
		w.AwaitField("App/b", reason, "UpToDate")

		w.Sheaf(0, "suspend", "bundletemplate/app")
		w.Publish(TemplateManifest("App", AppInputs, "soak: 100ms", "", Having(Own("main", "2"), `failedWhen: "true"`)), v1.ReasonSuspended)
		w.AwaitField("App/b", reason, "Behind")
		w.Sheaf(0, "resume", "bundletemplate/app")
		w.AwaitField("App/b", reason, "RolloutHalted")
		w.AwaitField("App/pinned", reason, "Pinned")
		assert.Contains(t, w.Sheaf(0, "status", "app/b").Stdout, "RolloutHalted: it runs revision 1")
		assert.Contains(t, w.Sheaf(1, "suspend", "app/b").Stderr, "only an input of the template")
	})
}
