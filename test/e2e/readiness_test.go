package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"sheaf.dev/sheaf/internal/testcluster"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	. "sheaf.dev/sheaf/test/kit"
)

func TestBuiltInKindsAreReadyWhenTheyAreOfUse(t *testing.T) {
	t.Parallel()
	w := running(t)
	w.Apply(`{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: $NS-late}, provisioner: example.com/none, volumeBindingMode: WaitForFirstConsumer}`)
	w.Apply(`{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: $NS-early}, provisioner: example.com/none}`)
	w.Bundle("app",
		Workload("Deployment", "available"), Workload("Deployment", "pending", Fate(testcluster.PodPending)),
		Workload("StatefulSet", "stateful"), Workload("DaemonSet", "daemon"),
		Job("complete", ""), Job("running", Fate(testcluster.PodRunning)), Job("failed", Fate(testcluster.PodFail)),
		Resource("pod", `{apiVersion: v1, kind: Pod, metadata: {name: pod, labels: {`+Fate(testcluster.PodFail)+`}}, spec: {restartPolicy: Never, `+PodSpec+`}}`),
		Resource("balancer", `{apiVersion: v1, kind: Service, metadata: {name: lb}, spec: {type: LoadBalancer, ports: [{port: 80, protocol: TCP}]}}`),
		Claim("late", "$NS-late"), Claim("early", "$NS-early"))

	for _, name := range []string{"available", "stateful", "daemon", "complete", "late"} {
		w.AwaitState("app", name, v1.StateReady, "")
	}
	for _, name := range []string{"failed", "pod"} {
		w.AwaitState("app", name, v1.StateError, v1.ReasonFailed)
	}
	w.AwaitField("Job/running", ".status.active", "1")
	w.AwaitField("Deployment/pending", ".status.replicas", "2")
	w.settle()
	for _, name := range []string{"pending", "running", "balancer", "early"} {
		w.AwaitProgressing("app", name)
	}

	w.Report("Service/lb", "{loadBalancer: {ingress: [{hostname: lb.example.com}]}}")
	w.AwaitState("app", "balancer", v1.StateReady, "")
}

func TestAPausedDeploymentIsReadyUntilItHoldsARolloutBack(t *testing.T) {
	t.Parallel()
	w := running(t)
	web := Workload("Deployment", "web")
	w.Bundle("app", web)
	w.AwaitReady("app")
	w.Patch("Deployment/web", "spec: {paused: true}")
	w.AwaitField("Deployment/web", `.status.conditions[?(@.type=="Progressing")].reason`, "DeploymentPaused")
	w.Bundle("app", web, ConfigMap("after"))
	w.AwaitReady("app")

	w.Bundle("app", Released(web, "2"))
	w.AwaitProgressing("app", "web", "it is paused")
	w.Patch("Deployment/web", "spec: {paused: null}")
	w.AwaitReady("app")
}

func TestWorkloadsThatNeverRollAreJudgedByTheirReadyPods(t *testing.T) {
	t.Parallel()
	w := running(t)
	onDelete := func(kind, name string, labels ...string) string {
		return WithSpec(Workload(kind, name, labels...), "updateStrategy: {type: OnDelete}")
	}
	crashing := Fate(testcluster.PodCrashLoop)
	w.Bundle("broken", onDelete("StatefulSet", "crashing", crashing), ConfigMap("after", "crashing"),
		Resource("old", `{apiVersion: v1, kind: ReplicationController, metadata: {name: old}, spec: {template: {metadata: {labels: {`+crashing+`}}, spec: {`+PodSpec+`}}}}`),
		Resource("bare", `{apiVersion: v1, kind: Pod, metadata: {name: bare}, spec: {nodeSelector: {pool: none}, `+PodSpec+`}}`))
	for _, tag := range []string{"1", "2"} {
		w.Bundle("app", Released(onDelete("StatefulSet", "db"), tag), Released(onDelete("DaemonSet", "agent"), tag))
		w.AwaitReady("app")
	}
	w.AwaitProgressing("broken", "crashing", "0 of 2 pods")
	w.AwaitProgressing("broken", "old", "0 of 1 pods")
	w.AwaitProgressing("broken", "bare", "Unschedulable")
	assert.False(t, w.Exists("ConfigMap/after"))
}
