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
)

func TestStatusLeadsWithThePodThatCannotScheduleOrPull(t *testing.T) {
	t.Parallel()
	w := running(t)
	nowhere := strings.Replace(workload("Deployment", "web"), podSpec, "nodeSelector: {no-such: node}, "+podSpec, 1)
	w.bundle("app", nowhere, configMap("settings"), configMap("after", "web", "settings"))
	out := w.awaitSheaf([]string{"status", "app"}, "cannot be scheduled", "Fix: ", "✓ settings").stdout
	headline, tree, _ := strings.Cut(out, "\n\n")
	assertSays(t, headline, "is Reconciling", "Pod web-", "node selector")
	assert.NotContains(t, headline, "preemption")
	assert.Regexp(t, `(?s)^· after +ConfigMap/after +Blocked\n.*─… web +Deployment/web +InProgress\n`, tree)
	assert.NotContains(t, out, "\x1b")

	w.bundle("pull", workload("Deployment", "api", "test.sheaf.dev/pod: pending"))
	var pod string
	w.eventually(func(c *assert.CollectT) {
		pods, err := w.client.CoreV1().Pods(w.ns).List(w.ctx, metav1.ListOptions{LabelSelector: "app=api", FieldSelector: "spec.nodeName!="})
		require.NoError(c, err)
		require.NotEmpty(c, pods.Items)
		pod = pods.Items[0].Name
	})
	w.report("Pod/"+pod, `{containerStatuses: [{name: main, image: example.invalid/app, imageID: "", ready: false, restartCount: 0,
  state: {waiting: {reason: ImagePullBackOff, message: "no such \e[2Jtag"}}}]}`)
	out = w.awaitSheaf([]string{"status", "pull"}, "Pod "+pod, "cannot pull example.invalid/app", `no such \x1b[2Jtag`, "image pull secret").stdout
	assert.NotContains(t, out, "\x1b")

	var report explain.Report
	require.NoError(t, json.Unmarshal([]byte(w.sheaf(0, "status", "pull", "-o", "json").stdout), &report))
	assert.Equal(t, []string{"api", pod}, []string{report.Cause.Resource, report.Cause.Pod.Name})
	assert.Regexp(t, w.ns+` +pull +Reconciling +0/1 +Progressing`, w.sheaf(0, "status", "-A").stdout)
	assert.Contains(t, w.sheaf(0, "graph", "app").stdout, "n0 --> n2")
}

func TestStatusNamesTheOutdatedPodThatHoldsAMendedStatefulSetUp(t *testing.T) {
	t.Parallel()
	w := running(t)
	store := workload("StatefulSet", "store")
	w.bundle("app", strings.Replace(store, podSpec, "nodeSelector: {no-such: node}, "+podSpec, 1))
	w.awaitSheaf([]string{"status", "app"}, "Pod store-0", "loosen")
	w.bundle("app", store)
	w.awaitSheaf([]string{"status", "app"}, "earlier template", "kubectl delete pod -n "+w.ns+" store-0")
	w.remove("Pod/store-0")
	w.awaitReady("app")
}

func TestAWatchExitsWithZeroOnlyOnReady(t *testing.T) {
	t.Parallel()
	w := running(t)
	assert.Contains(t, w.sheaf(1, "status", "app", "--watch").stderr, "not found")
	w.sheaf(1, "status", "--watch")
	w.sheaf(1, "status", "--watch", "-o", "json")

	w.bundle("app", outside("v1", "ConfigMap", "gate"), configMap("after", "gate"))
	w.awaitUnready("app", v1.ReasonReferenceUnresolved)
	assert.Contains(t, w.sheaf(1, "status", "app", "--watch", "--timeout", "1s").stderr, "not ready after 1s")

	watch := w.spawn("sheaf", "status", "app", "--watch", "--kubeconfig", w.Kubeconfig, "--namespace", w.ns)
	w.eventually(func(c *assert.CollectT) { assert.Contains(c, watch.log(), "is Reconciling") })
	w.apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: gate}}`)
	assert.Zero(t, watch.wait())
	assertSays(t, watch.log(), "is Ready (2/2", "✓ after")
	assert.NotContains(t, watch.log(), "\x1b")

	// The Ready of the generation before must not end this watch.
	w.bundle("app", configMap("gate"))
	assertSays(t, w.sheaf(1, "status", "app", "--watch").stdout, "is Stalled", "NotOwned", "adopt: true")
}
