package e2e

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"sheaf.dev/sheaf/internal/cli/explain"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	. "sheaf.dev/sheaf/test/kit"
)

func TestStatusLeadsWithThePodThatCannotScheduleOrPull(t *testing.T) {
	t.Parallel()
	w := running(t)
	nowhere := strings.Replace(Workload("Deployment", "web"), PodSpec, "nodeSelector: {no-such: node}, "+PodSpec, 1)
	w.Bundle("app", nowhere, ConfigMap("settings"), ConfigMap("after", "web", "settings"))
	out := w.AwaitSheaf([]string{"status", "app"}, "cannot be scheduled", "Fix: ", "✓ settings").Stdout
	headline, tree, _ := strings.Cut(out, "\n\n")
	AssertSays(t, headline, "is Reconciling", "Pod web-", "node selector")
	assert.NotContains(t, headline, "preemption")
	assert.Regexp(t, `(?s)^· after +ConfigMap/after +Blocked\n.*─… web +Deployment/web +InProgress\n`, tree)
	assert.NotContains(t, out, "\x1b")

	w.Bundle("pull", Workload("Deployment", "api", "test.sheaf.dev/pod: pending"))
	var pod string
	w.Eventually(func(c *assert.CollectT) {
		pods, err := w.Client.CoreV1().Pods(w.NS).List(w.Ctx, metav1.ListOptions{LabelSelector: "app=api", FieldSelector: "spec.nodeName!="})
		require.NoError(c, err)
		require.NotEmpty(c, pods.Items)
		pod = pods.Items[0].Name
	})
	w.Report("Pod/"+pod, `{containerStatuses: [{name: main, image: example.invalid/app, imageID: "", ready: false, restartCount: 0,
  state: {waiting: {reason: ImagePullBackOff, message: "no such \e[2Jtag"}}}]}`)
	out = w.AwaitSheaf([]string{"status", "pull"}, "Pod "+pod, "cannot pull example.invalid/app", "image pull secret").Stdout
	assert.NotContains(t, out, "\x1b")
	w.Report("Pod/"+pod, `{containerStatuses: [{name: main, image: example.invalid/app, imageID: "", ready: false, restartCount: 0,
  state: {waiting: {reason: CreateContainerConfigError, message: "no such \e[2Jkey"}}}]}`)
	out = w.AwaitSheaf([]string{"status", "pull"}, "Pod "+pod, `no such \x1b[2Jkey`).Stdout
	assert.NotContains(t, out, "\x1b")

	var report explain.Report
	require.NoError(t, json.Unmarshal([]byte(w.Sheaf(0, "status", "pull", "-o", "json").Stdout), &report))
	assert.Equal(t, []string{"api", pod}, []string{report.Cause.Resource, report.Cause.Pod.Name})
	assert.Regexp(t, w.NS+` +pull +Reconciling +0/1 +Progressing`, w.Sheaf(0, "status", "-A").Stdout)
	assert.Contains(t, w.Sheaf(0, "graph", "app").Stdout, "n0 --> n2")
}

func TestStatusNamesTheOutdatedPodThatHoldsAMendedStatefulSetUp(t *testing.T) {
	t.Parallel()
	w := running(t)
	store := Workload("StatefulSet", "store")
	w.Bundle("app", strings.Replace(store, PodSpec, "nodeSelector: {no-such: node}, "+PodSpec, 1))
	w.AwaitSheaf([]string{"status", "app"}, "Pod store-0", "loosen")
	w.Bundle("app", store)
	w.AwaitSheaf([]string{"status", "app"}, "another template", "kubectl delete pod -n "+w.NS+" store-0")
	w.Remove("Pod/store-0")
	w.AwaitReady("app")
}

func TestAWatchExitsWithZeroOnlyOnReady(t *testing.T) {
	t.Parallel()
	w := running(t)
	assert.Contains(t, w.Sheaf(1, "status", "app", "--watch").Stderr, "not found")
	w.Sheaf(1, "status", "--watch")
	w.Sheaf(1, "status", "--watch", "-o", "json")

	w.Bundle("app", Outside("v1", "ConfigMap", "gate"), ConfigMap("after", "gate"))
	w.AwaitUnready("app", v1.ReasonReferenceUnresolved)
	assert.Contains(t, w.Sheaf(1, "status", "app", "--watch", "--timeout", "1s").Stderr, "not ready after 1s")

	watch := w.spawn("sheaf", "status", "app", "--watch", "--kubeconfig", w.Kubeconfig, "--namespace", w.NS)
	w.Eventually(func(c *assert.CollectT) { assert.Contains(c, watch.log(), "is Reconciling") })
	w.Apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: gate}}`)
	assert.Zero(t, watch.wait())
	AssertSays(t, watch.log(), "is Ready (2/2", "✓ after")
	assert.NotContains(t, watch.log(), "\x1b")

	// The Ready of the generation before must not end this watch.
	w.Bundle("app", ConfigMap("gate"))
	AssertSays(t, w.Sheaf(1, "status", "app", "--watch").Stdout, "is Stalled", "NotOwned", "adopt: true")
}
