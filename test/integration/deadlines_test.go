package integration

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"sheaf.dev/sheaf/internal/testcluster"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	"sheaf.dev/sheaf/test/bubble"
	. "sheaf.dev/sheaf/test/kit"
)

func TestAWorkloadThatNeverTurnsReadyFailsAndGoesBack(t *testing.T) {
	pods := `template: {metadata: {labels: {app: web}}, spec: {` + PodSpec + `}}`
	for kind, bad := range map[string]string{
		"Deployment":            neverReady("Deployment", "web"),
		"StatefulSet":           neverReady("StatefulSet", "web"),
		"DaemonSet":             neverReady("DaemonSet", "web"),
		"ReplicaSet":            Resource("web", `{apiVersion: apps/v1, kind: ReplicaSet, metadata: {name: web}, spec: {selector: {matchLabels: {app: web}}, `+pods+`}}`),
		"ReplicationController": Resource("web", `{apiVersion: v1, kind: ReplicationController, metadata: {name: web}, spec: {`+pods+`}}`),
		"Pod":                   Resource("web", `{apiVersion: v1, kind: Pod, metadata: {name: web, labels: {`+Fate(testcluster.PodPending)+`}}, spec: {`+PodSpec+`}}`),
		"Job":                   Having(Released(Job("web", ""), bubble.Hangs), "rollbackPolicy: Revert"),
	} {
		subtest(t, kind, func(t *testing.T) {
			w := running(t)
			w.BundleWith("app", AutoRollback, ConfigMap("settings"))
			w.AwaitRevision("app", 1)
			w.BundleWith("app", AutoRollback, ConfigMap("settings"), bad)
			w.AwaitObject(kind + "/web")
			if kind == "Job" {
				w.AwaitField("Job/web", ".status.ready", "1")
				w.Report("Job/web", "{ready: 0}")
			}
			cluster.Advance(9 * time.Minute)
			w.AwaitUnready("app", v1.ReasonProgressing)
			w.AwaitRolledBack("app", 1, "no progress for 10m")
		})
	}
}

func TestAWorkloadThatAdvancesOrRunsHasAllTheTimeItNeeds(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		w.BundleWith("app", AutoRollback, strings.Replace(neverReady("StatefulSet", "db"), "replicas: 2", "replicas: 4", 1), Released(Job("migrate", ""), bubble.Hangs))
		w.Bundle("plain", neverReady("StatefulSet", "patient"))
		for ready := range 3 {
			cluster.Advance(7 * time.Minute)
			w.AwaitUnready("app", v1.ReasonProgressing)
			w.Report("StatefulSet/db", fmt.Sprintf("{readyReplicas: %d}", ready+1))
		}
		// The deadline lasts through a restart.
		cluster.Advance(8 * time.Minute)
		w.controller.Stop()
		w.start()
		w.AwaitStalled("app", v1.ReasonTimeout, `resource "db"`, "there is no revision to go back to")
		w.AwaitUnready("plain", v1.ReasonProgressing)
	})
}

func TestADeploymentFailsOnTimeWithoutItsConditionAndTheFixGetsItsOwnTime(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		web := WithSpec(neverReady("Deployment", "web"), "progressDeadlineSeconds: 30")
		w.Bundle("app", web)
		start := time.Now()
		w.AwaitStalled("app", v1.ReasonFailed, "deadline")
		assert.InDelta(t, 35, time.Since(start).Seconds(), 5)
		w.Report("Deployment/web", `{conditions: [{type: Progressing, status: "False", reason: ProgressDeadlineExceeded}]}`)

		w.Bundle("app", web, ConfigMap("what-the-pods-lacked"))
		cluster.Advance(25 * time.Second)
		w.AwaitUnready("app", v1.ReasonProgressing, "this release has 30s")
		w.AwaitStalled("app", v1.ReasonFailed, "deadline")
	})
}

func TestAnAdoptionWithACrashingReleaseFailsOnTime(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		w.Apply(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {replicas: 2, progressDeadlineSeconds: 30,
			selector: {matchLabels: {app: web}}, template: {metadata: {labels: {app: web}}, spec: {` + PodSpec + `}}}}`)
		w.AwaitField("Deployment/web", ".status.availableReplicas", "2")

		w.BundleWith("app", AutoRollback, Having(WithSpec(neverReady("Deployment", "web"), "progressDeadlineSeconds: 30"), Adopt))
		start := time.Now()
		w.AwaitStalled("app", v1.ReasonFailed, "deadline", "there is no revision to go back to")
		assert.InDelta(t, 35, time.Since(start).Seconds(), 5)
	})
}

func TestTheTimeoutOfABundleIsTheDefaultOfItsResources(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		w.BundleWith("app", "timeout: 20s", neverReady("StatefulSet", "db"), Having(neverReady("StatefulSet", "slow"), "timeout: 1h"))
		assert.Equal(t, v1.StateInProgress, w.AwaitStalled("app", v1.ReasonTimeout, `resource "db"`, "within 20s").Of("slow").State)
		assert.Contains(t, w.validate(1, BundleManifest("app", "timeout: 0s")), "spec.timeout")
	})
}

func TestAReleaseThatAnEarlierSheafBeganIsNotRolledBackByNewRules(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		w.Define("Widget", WithStatus)
		w.BundleWith("app", AutoRollback, ConfigMap("settings"))
		w.AwaitRevision("app", 1)
		w.BundleWith("app", AutoRollback, neverReady("StatefulSet", "db"), Widget("queue"))
		w.AwaitProgressing("app", "db")
		w.controller.Stop()
		w.Report("Bundle/app", "{releasedAt: null}")
		w.Report("Widget/queue", "{phase: Failed}")

		w.start()
		cluster.Advance(11 * time.Minute)
		s := w.AwaitStalled("app", v1.ReasonFailed, "an earlier version of Sheaf")
		assert.Equal(t, v1.StateInProgress, s.Of("db").State)
	})
}

func TestAFailureFromBeforeAReleaseWaitsForItsTimeout(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		w.Define("Widget", WithStatus)
		w.BundleWith("app", "timeout: 5m", Widget("db"))
		w.AwaitObject("Widget/db")
		w.Report("Widget/db", "{phase: Failed}")
		w.AwaitStalled("app", v1.ReasonFailed)

		w.BundleWith("app", "timeout: 5m", WidgetOf("db", "{size: 2}"))
		w.AwaitProgressing("app", "db", "has not changed since the spec did: its phase")
		time.Sleep(5 * time.Minute)
		w.AwaitStalled("app", v1.ReasonTimeout, "Failed")
	})
}
