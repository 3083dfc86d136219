package e2e

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"sheaf.dev/sheaf/internal/testcluster"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	. "sheaf.dev/sheaf/test/kit"
)

// awaitRun returns the id of the running pod of a Job whose fate is PodRunning.
func (w *world) awaitRun(job string) (id string) {
	w.T.Helper()
	selector := "controller-uid=" + string(w.AwaitObject("Job/"+job).GetUID())
	w.Eventually(func(c *assert.CollectT) {
		pods, err := w.Client.CoreV1().Pods(w.NS).List(w.Ctx, metav1.ListOptions{LabelSelector: selector})
		require.NoError(c, err)
		require.Len(c, pods.Items, 1)
		require.Equal(c, corev1.PodRunning, pods.Items[0].Status.Phase)
		id = "Pod/" + pods.Items[0].Name
	})
	return id
}

func (w *world) finishRun(job string) {
	w.T.Helper()
	w.Patch(w.awaitRun(job), "metadata: {labels: {"+Fate("null")+"}}")
}

func (w *world) failRun(job string) {
	w.T.Helper()
	w.Report(w.awaitRun(job), "{phase: Failed}")
}

func TestAJobIsReplacedOnlyOnceItHasFinished(t *testing.T) {
	t.Parallel()
	w := running(t)
	migrate := Job("migrate", Fate(testcluster.PodRunning))
	w.Bundle("app", migrate, ConfigMap("after", "migrate"))
	w.awaitRun("migrate")
	first := w.UID("Job/migrate")

	w.Bundle("app", Released(migrate, "2"), ConfigMap("after", "migrate"))
	w.AwaitProgressing("app", "migrate", "earlier spec")
	assert.Empty(t, w.Deletions())

	w.finishRun("migrate")
	w.AwaitReplaced("Job/migrate", first)
	w.AwaitProgressing("app", "migrate", "to complete")
	assert.False(t, w.Exists("ConfigMap/after"), "the run of the earlier spec opens no gate")
	w.finishRun("migrate")
	w.AwaitReady("app")
	assert.Equal(t, 2, w.Runs())

	w.Annotate("Bundle/app", v1.AnnotationRetry, "1")
	w.AwaitField("Job/migrate", `.metadata.annotations.sheaf\.dev/retry`, "1")
	assert.Equal(t, 2, w.Runs(), "a retry leaves a Job that has succeeded")
}

func TestAJobsOutcomeOutlivesATTLOfZeroAndARestart(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	c := w.start()
	migrate := strings.Replace(Job("migrate", Fate(testcluster.PodRunning)), "backoffLimit: 0", "backoffLimit: 0, ttlSecondsAfterFinished: 0", 1)
	expire := func(end func(job string)) { end("migrate"); w.AwaitGone("Job/migrate") }
	if !w.Since(21) { // These servers drop the field.
		expire = func(end func(job string)) { end("migrate") }
	}

	w.Bundle("app", migrate, ConfigMap("after", "migrate"))
	failed := w.AwaitObject("Job/migrate").GetUID()
	expire(w.failRun)
	w.AwaitStalled("app", v1.ReasonFailed, v1.AnnotationRetry)
	w.barrier()
	assert.Equal(t, 1, w.Runs())

	w.Annotate("Bundle/app", v1.AnnotationRetry, "1")
	w.AwaitReplaced("Job/migrate", failed)
	expire(w.finishRun)
	w.AwaitReady("app")

	c.kill()
	w.start()
	w.Bundle("app", migrate, ConfigMapOf("after", "changed", "migrate"))
	w.AwaitReady("app")
	assert.Equal(t, 2, w.Runs())

	w.Bundle("app", Released(migrate, "2"), ConfigMapOf("after", "changed", "migrate"))
	w.AwaitProgressing("app", "migrate", "to complete")
	assert.Equal(t, 3, w.Runs())
}

func TestAJobThatNeverStartedIsReplacedAtOnceAndAWaitForARunTimesOut(t *testing.T) {
	t.Parallel()
	w := running(t)
	migrate := Having(Job("migrate", Fate(testcluster.PodRunning)), "timeout: 2s")
	w.Bundle("app", WithPodSpec(migrate, "nodeSelector: {pool: typo}"))
	stuck := w.AwaitStalled("app", v1.ReasonTimeout).Of("migrate").UID
	w.Bundle("app", migrate)
	started := w.AwaitReplaced("Job/migrate", stuck).GetUID()
	w.awaitRun("migrate")

	w.Bundle("app", Released(migrate, "2"))
	w.AwaitStalled("app", v1.ReasonTimeout, "earlier spec", "delete the Job")
	assert.Equal(t, started, w.UID("Job/migrate"))
	w.kubectl("delete", "job", "migrate")
	w.finishRun("migrate")
	w.AwaitReady("app")
}

func TestASuspendedJobSaysSoIsReplacedAndBlocksNoPruning(t *testing.T) {
	t.Parallel()
	w := running(t)
	parked := Having(strings.Replace(Job("restore", ""), "backoffLimit: 0", "suspend: true", 1), "ignoreFields: [/spec/suspend]")
	w.Bundle("app", parked, ConfigMap("old"))
	w.AwaitUnready("app", v1.ReasonSuspended, "the Job is suspended")
	w.Bundle("app", Released(parked, "2"))
	w.AwaitField("Job/restore", FirstImage, "example.invalid/app:2")
	w.AwaitGone("ConfigMap/old")
	w.AwaitUnready("app", v1.ReasonSuspended, `readyWhen: "true"`)
	w.Bundle("app", Having(Released(parked, "2"), `readyWhen: "true"`))
	w.AwaitReady("app")
}

func TestAJobWithATTLThatFinishesWhileTheControllerIsDownDoesNotRunAgain(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	c := w.start()
	w.Bundle("app", strings.Replace(Job("migrate", Fate(testcluster.PodRunning)), "backoffLimit: 0", "backoffLimit: 0, ttlSecondsAfterFinished: 0", 1))
	w.awaitRun("migrate")
	c.kill()
	w.finishRun("migrate")
	w.AwaitField("Job/migrate", `.status.conditions[?(@.type=="Complete")].status`, "True")
	assert.Empty(t, w.Field("Job/migrate", ".spec.ttlSecondsAfterFinished"))

	w.start()
	w.AwaitGone("Job/migrate")
	w.settle()
	w.AwaitReady("app")
	assert.Equal(t, 1, w.Runs())
}
