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
)

// awaitRun returns the id of the running pod of a Job whose fate is PodRunning.
func (w *world) awaitRun(job string) (id string) {
	w.t.Helper()
	selector := "controller-uid=" + string(w.awaitObject("Job/"+job).GetUID())
	w.eventually(func(c *assert.CollectT) {
		pods, err := w.client.CoreV1().Pods(w.ns).List(w.ctx, metav1.ListOptions{LabelSelector: selector})
		require.NoError(c, err)
		require.Len(c, pods.Items, 1)
		require.Equal(c, corev1.PodRunning, pods.Items[0].Status.Phase)
		id = "Pod/" + pods.Items[0].Name
	})
	return id
}

func (w *world) finishRun(job string) {
	w.t.Helper()
	w.patch(w.awaitRun(job), "metadata: {labels: {"+fate("null")+"}}")
}

func (w *world) failRun(job string) {
	w.t.Helper()
	w.report(w.awaitRun(job), "{phase: Failed}")
}

// runs counts the Jobs that the controller has created.
func (w *world) runs() int { return len(w.requests().on("jobs").only("patch").created()) }

func TestAJobIsReplacedOnlyOnceItHasFinished(t *testing.T) {
	t.Parallel()
	w := running(t)
	migrate := job("migrate", fate(testcluster.PodRunning))
	w.bundle("app", migrate, configMap("after", "migrate"))
	w.awaitRun("migrate")
	first := w.uid("Job/migrate")

	w.bundle("app", released(migrate, "2"), configMap("after", "migrate"))
	w.awaitProgressing("app", "migrate", "earlier spec")
	assert.Empty(t, w.deletions())

	w.finishRun("migrate")
	w.awaitReplaced("Job/migrate", first)
	w.awaitProgressing("app", "migrate", "to complete")
	assert.False(t, w.exists("ConfigMap/after"), "the run of the earlier spec opens no gate")
	w.finishRun("migrate")
	w.awaitReady("app")
	assert.Equal(t, 2, w.runs())

	w.annotate("Bundle/app", v1.AnnotationRetry, "1")
	w.awaitField("Job/migrate", `.metadata.annotations.sheaf\.dev/retry`, "1")
	assert.Equal(t, 2, w.runs(), "a retry leaves a Job that has succeeded")
}

func TestAJobsOutcomeOutlivesATTLOfZeroAndARestart(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	c := w.start()
	migrate := strings.Replace(job("migrate", fate(testcluster.PodRunning)), "backoffLimit: 0", "backoffLimit: 0, ttlSecondsAfterFinished: 0", 1)
	expire := func(end func(job string)) { end("migrate"); w.awaitGone("Job/migrate") }
	if !w.since(21) { // These servers drop the field.
		expire = func(end func(job string)) { end("migrate") }
	}

	w.bundle("app", migrate, configMap("after", "migrate"))
	failed := w.awaitObject("Job/migrate").GetUID()
	expire(w.failRun)
	w.awaitStalled("app", v1.ReasonFailed, v1.AnnotationRetry)
	w.barrier()
	assert.Equal(t, 1, w.runs())

	w.annotate("Bundle/app", v1.AnnotationRetry, "1")
	w.awaitReplaced("Job/migrate", failed)
	expire(w.finishRun)
	w.awaitReady("app")

	c.kill()
	w.start()
	w.bundle("app", migrate, configMapOf("after", "changed", "migrate"))
	w.awaitReady("app")
	assert.Equal(t, 2, w.runs())

	w.bundle("app", released(migrate, "2"), configMapOf("after", "changed", "migrate"))
	w.awaitProgressing("app", "migrate", "to complete")
	assert.Equal(t, 3, w.runs())
}

func TestAJobThatNeverStartedIsReplacedAtOnceAndAWaitForARunTimesOut(t *testing.T) {
	t.Parallel()
	w := running(t)
	migrate := having(job("migrate", fate(testcluster.PodRunning)), "timeout: 2s")
	w.bundle("app", withPodSpec(migrate, "nodeSelector: {pool: typo}"))
	stuck := w.awaitStalled("app", v1.ReasonTimeout).of("migrate").UID
	w.bundle("app", migrate)
	started := w.awaitReplaced("Job/migrate", stuck).GetUID()
	w.awaitRun("migrate")

	w.bundle("app", released(migrate, "2"))
	w.awaitStalled("app", v1.ReasonTimeout, "earlier spec", "delete the Job")
	assert.Equal(t, started, w.uid("Job/migrate"))
	w.kubectl("delete", "job", "migrate")
	w.finishRun("migrate")
	w.awaitReady("app")
}

func TestASuspendedJobSaysSoIsReplacedAndBlocksNoPruning(t *testing.T) {
	t.Parallel()
	w := running(t)
	parked := having(strings.Replace(job("restore", ""), "backoffLimit: 0", "suspend: true", 1), "ignoreFields: [/spec/suspend]")
	w.bundle("app", parked, configMap("old"))
	w.awaitUnready("app", v1.ReasonSuspended, "the Job is suspended")
	w.bundle("app", released(parked, "2"))
	w.awaitField("Job/restore", firstImage, "example.invalid/app:2")
	w.awaitGone("ConfigMap/old")
	w.awaitUnready("app", v1.ReasonSuspended, `readyWhen: "true"`)
	w.bundle("app", having(released(parked, "2"), `readyWhen: "true"`))
	w.awaitReady("app")
}

func TestAJobWithATTLThatFinishesWhileTheControllerIsDownDoesNotRunAgain(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	c := w.start()
	w.bundle("app", strings.Replace(job("migrate", fate(testcluster.PodRunning)), "backoffLimit: 0", "backoffLimit: 0, ttlSecondsAfterFinished: 0", 1))
	w.awaitRun("migrate")
	c.kill()
	w.finishRun("migrate")
	w.awaitField("Job/migrate", `.status.conditions[?(@.type=="Complete")].status`, "True")
	assert.Empty(t, w.field("Job/migrate", ".spec.ttlSecondsAfterFinished"))

	w.start()
	w.awaitGone("Job/migrate")
	w.settle()
	w.awaitReady("app")
	assert.Equal(t, 1, w.runs())
}
