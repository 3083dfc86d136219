package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"sheaf.dev/sheaf/internal/bundle/history"
	"sheaf.dev/sheaf/internal/testcluster"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

const (
	keepHistory  = "history: {}"
	autoRollback = "history: {onFailure: Rollback}"
)

// configured is a Deployment that reads the ConfigMap "settings", and gives up on a rollout after some seconds.
func configured(tag string, seconds int, podLabels ...string) string {
	web := withContainer(released(workload("Deployment", "web", podLabels...), tag), "envFrom: [{configMapRef: {name: settings}}]")
	return withSpec(web, fmt.Sprint("progressDeadlineSeconds: ", seconds))
}

// failingCheck is the resource "check", which reports a failure as soon as it is written.
func failingCheck(needs ...string) string {
	return having(configMap("check", needs...), `failedWhen: "true"`)
}

func (w *world) awaitRevision(bundle string, revision int64) status {
	w.t.Helper()
	s := w.awaitReady(bundle)
	require.Equal(w.t, revision, history.Latest(s.BundleStatus).Revision)
	return s
}

func (w *world) awaitRolledBack(bundle string, revision int64, words ...string) status {
	w.t.Helper()
	s := w.awaitStalled(bundle, v1.ReasonRolledBack, append(words, fmt.Sprintf("Revision %d is running", revision))...)
	assert.Equal(w.t, revision, s.RolledBackTo)
	return s
}

func (w *world) revisionSecret(revision int64) string {
	return "Secret/" + history.SecretName(readInto[v1.Bundle](w.t, w, "Bundle/app"), revision)
}

// watchAvailability returns a function that gives the fewest available pods that a Deployment has had since this call.
func (w *world) watchAvailability(name string) (fewest func() int32) {
	first := readInto[appsv1.Deployment](w.t, w, "Deployment/"+name)
	changes, err := w.client.AppsV1().Deployments(w.ns).Watch(w.ctx, metav1.SingleObject(first.ObjectMeta))
	require.NoError(w.t, err)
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
	w.bundleWith("app", autoRollback, configMapOf("settings", "old"), configMap("dropped"), configured("1", 600))
	w.awaitRevision("app", 1)
	dropped, fewest := w.uid("ConfigMap/dropped"), w.watchAvailability("web")

	bad := bundleManifest("app", autoRollback, configMapOf("settings", "new"), configMap("added"), configured("2", 4, fate(testcluster.PodCrashLoop)))
	applied := w.apply(bad)
	w.awaitRolledBack("app", 1, "generation 2 failed", `"web"`, "apply a new spec")
	w.awaitGone("ConfigMap/added")
	assert.Equal(t, "old", w.field("ConfigMap/settings", ".data.key"))
	assert.Equal(t, dropped, w.uid("ConfigMap/dropped"))
	assert.Equal(t, "example.invalid/app:1", w.field("Deployment/web", firstImage))
	assert.Positive(t, fewest())
	assert.Equal(t, applied.Object["spec"], w.get("Bundle/app").Object["spec"])
	assert.Equal(t, applied.GetGeneration(), w.get("Bundle/app").GetGeneration())
	assertSays(t, w.sheaf(0, "status", "app").stdout, "RolledBack: generation 2 failed", "Revision 1 is running", "To go on")
	assertSays(t, w.diff(2, bad).stderr, "rolled back from this same spec")
	assert.Equal(t, 1, c.metric(t, "sheaf_bundles_rolled_back", nil))
	assert.Equal(t, 1, c.metric(t, "sheaf_rollbacks_total", map[string]string{"trigger": "failure"}))

	assert.Empty(t, w.cost(func() {
		for range 5 {
			w.runTool(w.Kubectl, bad, "apply", "--server-side", "--force-conflicts", "-f", "-")
			w.runTool(w.Kubectl, bad, "apply", "-f", "-")
		}
		c.kill()
		c = w.start()
	}).writes())

	w.patch("ConfigMap/settings", "data: {key: edited}")
	w.awaitField("ConfigMap/settings", ".data.key", "old")
	for _, suspend := range []string{"true", "null"} {
		w.patch("Bundle/app", "spec: {suspend: "+suspend+"}")
		w.awaitRolledBack("app", 1)
	}

	w.bundleWith("app", autoRollback, configMapOf("settings", "fixed"), configured("3", 600))
	assert.Zero(t, w.awaitRevision("app", 2).RolledBackTo)
	assert.Equal(t, "example.invalid/app:3", w.field("Deployment/web", firstImage))
	assert.False(t, w.exists("ConfigMap/dropped"))
	w.eventually(func(t *assert.CollectT) { assert.Zero(t, c.metric(t, "sheaf_bundles_rolled_back", nil)) })
}

func TestARollbackByHandEndsWithARetryAndCanBeRepeated(t *testing.T) {
	t.Parallel()
	w := running(t)
	w.bundle("app", configMapOf("settings", "0"))
	assertSays(t, w.sheaf(1, "rollback", "app").stderr, "set spec.history")
	for revision := range int64(3) {
		w.bundleWith("app", keepHistory, configMapOf("settings", fmt.Sprint(revision+1)))
		w.awaitRevision("app", revision+1)
	}
	assertSays(t, w.sheaf(0, "rollback", "app", "--dry-run").stdout, "change ConfigMap settings", `+  key: "2"`)
	assertSays(t, w.sheaf(1, "rollback", "app", "--to", "9").stderr, "no revision 9", "1, 2, 3")
	assertSays(t, w.sheaf(1, "rollback", "app", "--to", "3").stderr, "the same as the spec")
	w.awaitReady("app")

	for _, retry := range []string{"1", "2"} {
		w.sheaf(0, "rollback", "app")
		w.awaitRolledBack("app", 2, "on request")
		assert.Equal(t, "4:2", w.get("Bundle/app").GetAnnotations()[v1.AnnotationRollback])
		assert.Equal(t, "2", w.field("ConfigMap/settings", ".data.key"))
		w.annotate("Bundle/app", v1.AnnotationRetry, retry)
		w.awaitReady("app")
		assert.Equal(t, "3", w.field("ConfigMap/settings", ".data.key"))
	}
	w.sheaf(0, "rollback", "app")
	w.sheaf(0, "rollback", "app")
	w.awaitRolledBack("app", 1)
	assert.Regexp(t, `1 .* running, in place of the spec\n2 .* rolled back\n3 .* rolled back`, w.sheaf(0, "history", "app").stdout)

	// The next failure returns to what was running, not to what the user had left.
	w.bundleWith("app", autoRollback, configMapOf("settings", "4"), failingCheck())
	w.awaitRolledBack("app", 1, "generation 5 failed")

	w.annotate("Bundle/app", v1.AnnotationRollback, "latest")
	w.awaitStalled("app", v1.ReasonRollbackBlocked, `"latest"`, "GENERATION:REVISION")
	assert.Equal(t, "1", w.field("ConfigMap/settings", ".data.key"))
}

func TestARollbackOfASuspendedBundleChoosesTheRevisionBeforeItsSpec(t *testing.T) {
	t.Parallel()
	w := running(t)
	for revision := range int64(2) {
		w.bundleWith("app", keepHistory, configMapOf("settings", fmt.Sprint(revision+1)))
		w.awaitRevision("app", revision+1)
	}
	w.patch("Bundle/app", "spec: {suspend: true}")
	w.awaitReady("app")
	assertSays(t, w.sheaf(0, "rollback", "app").stdout, "rolling back to revision 1", "suspended")
	w.patch("Bundle/app", "spec: {suspend: false}")
	w.awaitRolledBack("app", 1)
}

func TestOnlyASpecThatWasNeverReadyAndPartlyWrittenIsRolledBack(t *testing.T) {
	t.Parallel()
	w := running(t)
	w.define("Widget", withStatus)
	db := having(widget("db"), `readyWhen: "!has(self.status)"`, `failedWhen: "has(self.status)"`)
	for revision := range int64(2) {
		w.bundleWith("app", autoRollback, db, configMapOf("settings", fmt.Sprint(revision)))
		w.awaitRevision("app", revision+1)
	}
	w.report("Widget/db", "{broken: true}")
	w.awaitStalled("app", v1.ReasonFailed)
	w.patch("Bundle/app", "spec: {history: {limit: 4}}")
	w.settle()
	assert.Zero(t, w.awaitStalled("app", v1.ReasonFailed).RolledBackTo)

	invalid := serviceOf("web", "ports: [{port: 0}]")
	w.bundleWith("other", autoRollback, configMapOf("first", "old"))
	w.awaitRevision("other", 1)
	w.bundleWith("other", autoRollback, configMapOf("first", "new"), invalid)
	w.awaitRolledBack("other", 1, "(Invalid)")
	assert.Equal(t, "old", w.field("ConfigMap/first", ".data.key"))
}

func TestARevisionThatCannotBeUsedIsNamedAndNothingIsHalfRolledBack(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	c := w.start()
	for revision := range int64(5) {
		w.bundleWith("app", keepHistory, configMapOf("first", fmt.Sprint(revision+1)), configMapOf("second", fmt.Sprint("v", revision+1), "first"))
		w.awaitRevision("app", revision+1)
	}
	w.remove(w.revisionSecret(1))
	w.patch(w.revisionSecret(2), "stringData: {salt: other}")
	w.webhook(func(r *admissionRequest) admissionResponse {
		if strings.Contains(string(r.Object.Raw), `"v3"`) {
			return refuse(http.StatusForbidden, metav1.StatusReasonForbidden, "that version is banned")
		}
		return allow()
	})
	for revision, cause := range map[int]string{1: "is gone", 2: "has been altered", 3: "that version is banned"} {
		w.annotate("Bundle/app", v1.AnnotationRollback, fmt.Sprint("5:", revision))
		assert.Zero(t, w.awaitStalled("app", v1.ReasonRollbackBlocked, cause).RolledBackTo)
		assert.Equal(t, "5", w.field("ConfigMap/first", ".data.key"))
	}

	w.sheaf(0, "rollback", "app")
	w.awaitRolledBack("app", 4)
	c.kill()
	w.remove(w.revisionSecret(4))
	w.start()
	w.awaitStalled("app", v1.ReasonRolledBack, "is gone", "left as they are")
	assert.Equal(t, "4", w.field("ConfigMap/first", ".data.key"))
}

func TestNoObjectIsPrunedByAPassThatHasNotSeenARollback(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	network := w.proxy()
	w.start()
	w.define("Widget", withStatus)
	w.bundleWith("app", keepHistory, configMap("old"))
	w.awaitRevision("app", 1)
	old := w.uid("ConfigMap/old")
	w.bundleWith("app", keepHistory, widget("new"))
	w.awaitProgressing("app", "new")

	release := network.stall("watch", "bundles")
	w.annotate("Bundle/app", v1.AnnotationRollback, "2:1")
	before := len(w.requests().on("bundles").only("get"))
	w.reportReady("Widget/new", metav1.ConditionTrue)
	w.eventually(func(c *assert.CollectT) { assert.Greater(c, len(w.requests().on("bundles").only("get")), before) })
	release()
	w.awaitRolledBack("app", 1)
	assert.Equal(t, old, w.uid("ConfigMap/old"))
}

func TestTheEventAboutARolloutUndoNamesSheafRollback(t *testing.T) {
	t.Parallel()
	w := running(t)
	for _, tag := range []string{"1", "2"} {
		w.bundle("app", released(workload("Deployment", "web"), tag))
		w.awaitReady("app")
	}
	w.kubectl("rollout", "undo", "deployment/web")
	w.awaitWarning(v1.ReasonRepaired, "sheaf rollback app")
}
