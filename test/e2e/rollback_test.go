package e2e

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"sheaf.dev/sheaf/internal/testcluster"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	. "sheaf.dev/sheaf/test/kit"
)

// configured is a Deployment that reads the ConfigMap "settings", and gives up on a rollout after some seconds.
func configured(tag string, seconds int, podLabels ...string) string {
	web := WithContainer(Released(Workload("Deployment", "web", podLabels...), tag), "envFrom: [{configMapRef: {name: settings}}]")
	return WithSpec(web, fmt.Sprint("progressDeadlineSeconds: ", seconds))
}

// watchAvailability returns a function that gives the fewest available pods that a Deployment has had since this call.
func (w *world) watchAvailability(name string) (fewest func() int32) {
	first := ReadInto[appsv1.Deployment](w.T, w, "Deployment/"+name)
	changes, err := w.Client.AppsV1().Deployments(w.NS).Watch(w.Ctx, metav1.SingleObject(first.ObjectMeta))
	require.NoError(w.T, err)
	result := make(chan int32)
	go func() {
		least := first.Status.AvailableReplicas
		for event := range changes.ResultChan() {
			if d, ok := event.Object.(*appsv1.Deployment); ok {
				least = min(least, d.Status.AvailableReplicas)
			}
		}
		result <- least
	}()
	return func() int32 { changes.Stop(); return <-result }
}

func TestABadReleaseGoesBackByItselfAndGitOpsDoesNotUndoThat(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	c := w.start()
	w.BundleWith("app", AutoRollback, ConfigMapOf("settings", "old"), ConfigMap("dropped"), configured("1", 600))
	w.AwaitRevision("app", 1)
	dropped, fewest := w.UID("ConfigMap/dropped"), w.watchAvailability("web")

	bad := BundleManifest("app", AutoRollback, ConfigMapOf("settings", "new"), ConfigMap("added"), configured("2", 4, Fate(testcluster.PodCrashLoop)))
	applied := w.Apply(bad)
	w.AwaitRolledBack("app", 1, "generation 2 failed", `"web"`, "apply a new spec")
	w.AwaitGone("ConfigMap/added")
	assert.Equal(t, "old", w.Field("ConfigMap/settings", ".data.key"))
	assert.Equal(t, dropped, w.UID("ConfigMap/dropped"))
	assert.Equal(t, "example.invalid/app:1", w.Field("Deployment/web", FirstImage))
	assert.Positive(t, fewest())
	assert.Equal(t, applied.Object["spec"], w.Get("Bundle/app").Object["spec"])
	assert.Equal(t, applied.GetGeneration(), w.Get("Bundle/app").GetGeneration())
	AssertSays(t, w.Sheaf(0, "status", "app").Stdout, "RolledBack: generation 2 failed", "Revision 1 is running", "To go on")
	AssertSays(t, w.Diff(2, bad).Stderr, "rolled back from this same spec")
	assert.Equal(t, 1, c.metric(t, "sheaf_bundles_rolled_back", nil))
	assert.Equal(t, 1, c.metric(t, "sheaf_rollbacks_total", map[string]string{"trigger": "failure"}))

	assert.Empty(t, w.cost(func() {
		for range 5 {
			w.runTool(w.cluster.Kubectl, bad, "apply", "--server-side", "--force-conflicts", "-f", "-")
			w.runTool(w.cluster.Kubectl, bad, "apply", "-f", "-")
		}
		c.kill()
		c = w.start()
	}).Writes())

	w.Patch("ConfigMap/settings", "data: {key: edited}")
	w.AwaitField("ConfigMap/settings", ".data.key", "old")
	for _, suspend := range []string{"true", "null"} {
		w.Patch("Bundle/app", "spec: {suspend: "+suspend+"}")
		w.AwaitRolledBack("app", 1)
	}

	w.BundleWith("app", AutoRollback, ConfigMapOf("settings", "fixed"), configured("3", 600))
	assert.Zero(t, w.AwaitRevision("app", 2).RolledBackTo)
	assert.Equal(t, "example.invalid/app:3", w.Field("Deployment/web", FirstImage))
	assert.False(t, w.Exists("ConfigMap/dropped"))
	w.Eventually(func(t *assert.CollectT) { assert.Zero(t, c.metric(t, "sheaf_bundles_rolled_back", nil)) })
}

func TestTheEventAboutARolloutUndoNamesSheafRollback(t *testing.T) {
	t.Parallel()
	w := running(t)
	for _, tag := range []string{"1", "2"} {
		w.Bundle("app", Released(Workload("Deployment", "web"), tag))
		w.AwaitReady("app")
	}
	w.kubectl("rollout", "undo", "deployment/web")
	w.AwaitWarning(v1.ReasonRepaired, "sheaf rollback app")
}
