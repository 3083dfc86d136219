//go:build upgrade

package upgrade

import (
	"net/http"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"sheaf.dev/sheaf/internal/testcluster"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

var jobStories = []story{
	{name: "job-expired", store: storeExpiredJob, finish: finishExpiredJob},
	{name: "job-failed", store: storeFailedJob, finish: finishFailedJob},
	{name: "job-running", store: storeRunningJob, finish: finishRunningJob},
	{name: "job-running-with-ttl", store: storeRunningJobWithTTL, finish: finishRunningJobWithTTL},
	{name: "job-not-yet-expired", store: func(w *world) { declareLongTTL(w, "1") }, finish: finishLongTTL},
}

const (
	zeroTTL = "ttlSecondsAfterFinished: 0"
	fails   = testcluster.PodLabel + ": " + testcluster.PodFail
	lingers = testcluster.PodLabel + ": " + testcluster.PodRunning
)

// jobRuns counts the Jobs that both versions have created for the story. It
// reads the audit log, since a TTL leaves nothing else to count.
func (w *world) jobRuns(t *assert.CollectT) (runs int) {
	for _, r := range w.cluster.writes(t) {
		if r.Namespace == w.ns && r.Resource == "jobs" && r.Code == http.StatusCreated {
			runs++
		}
	}
	return runs
}

func (w *world) awaitJobRuns(want int) {
	w.t.Helper()
	eventually(w.t, func(c *assert.CollectT) { assert.Equal(c, want, w.jobRuns(c), "runs of the Job") })
}

// awaitJobRemoved waits until the Job's TTL has removed it and its pod.
func (w *world) awaitJobRemoved() {
	w.t.Helper()
	w.awaitGone(jobKind, "migrate")
	w.awaitPods("migrate", 0)
}

func storeExpiredJob(w *world) {
	w.declare("", job{spec: zeroTTL}.resource(), configMap("after", "1", dependsOn("migrate")))
	w.awaitReady()
	w.awaitJobRemoved()
}

func finishExpiredJob(w *world) {
	// The recorded outcome still lets a dependent be updated.
	w.declare("", job{spec: zeroTTL}.resource(), configMap("after", "2", dependsOn("migrate")))
	w.awaitReady()
	w.awaitJobRuns(1)

	w.declare("", job{spec: zeroTTL, tag: 1}.resource(), configMap("after", "2", dependsOn("migrate")))
	w.awaitReady()
	w.awaitJobRuns(2)
}

func storeFailedJob(w *world) {
	w.declare("", job{spec: zeroTTL, labels: fails}.resource())
	w.awaitCondition(v1.ConditionStalled, v1.ReasonFailed)
	w.awaitJobRemoved()
}

func finishFailedJob(w *world) {
	w.awaitJobRuns(1)
	w.annotate(bundleKind, app, v1.AnnotationRetry, "1")
	w.awaitJobRuns(2)
}

// startJob declares a Job that runs until endJob, with further fields of its spec.
func startJob(w *world, spec string) {
	w.declare("", job{spec: spec, labels: lingers}.resource(), configMap("after", "1", dependsOn("migrate")))
	w.awaitPods("migrate", 1)
	w.awaitResource("after", v1.ReasonDependenciesNotReady)
}

func endJob(w *world) {
	pod := w.awaitPods("migrate", 1)[0]
	w.patch(podKind, pod.Name, `metadata: {labels: {`+testcluster.PodLabel+`: null}}`)
	w.awaitReady()
	w.get(configMapKind, "after")
}

func storeRunningJob(w *world) { startJob(w, "") }

func finishRunningJob(w *world) {
	endJob(w)
	w.assertKept(jobKind, "migrate")
	w.awaitJobRuns(1)
}

func storeRunningJobWithTTL(w *world) { startJob(w, zeroTTL) }

func finishRunningJobWithTTL(w *world) {
	endJob(w)
	w.awaitJobRemoved()
	w.assertRepaired("after", "1")
	w.awaitJobRuns(1)
}

func declareLongTTL(w *world, value string) {
	w.declare("", job{spec: "ttlSecondsAfterFinished: 86400"}.resource(), configMap("after", value, dependsOn("migrate")))
	w.awaitReady()
}

func finishLongTTL(w *world) {
	// This deletion takes the place of waiting for the TTL.
	w.delete(jobKind, "migrate", client.PropagationPolicy(metav1.DeletePropagationBackground))
	w.awaitJobRemoved()
	declareLongTTL(w, "2")
	w.awaitJobRuns(1)
}
