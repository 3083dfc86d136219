package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"sheaf.dev/sheaf/internal/testcluster"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

func (w *world) lateClass() string {
	w.apply(`{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: $NS-late}, provisioner: example.com/none, volumeBindingMode: WaitForFirstConsumer}`)
	return w.ns + "-late"
}

func TestATypoInAClaimsNameDeletesNoDataThoughThatSaysDelete(t *testing.T) {
	t.Parallel()
	w := running(t)
	class := w.lateClass()
	// With no pod, only the template shows that the claim is needed.
	web := strings.Replace(withPodSpec(workload("Deployment", "web"), mountingClaim), "replicas: 2", "replicas: 0", 1)
	w.bundleWith("app", discard, claim("data", class), web)
	uid := w.awaitReady("app").of("data").UID

	typo := bundleManifest("app", discard, claim("dtaa", class), web)
	assertSays(t, w.diff(2, typo).stdout, "fail PersistentVolumeClaim data", "Deployment web uses it")
	w.apply(typo)
	w.awaitStalled("app", v1.ReasonInUse, "PersistentVolumeClaim data", "Deployment web")
	w.awaitPruning("app", "data", v1.ReasonInUse)

	undone := bundleManifest("app", discard, claim("data", class), web)
	assertSays(t, w.diff(1, undone).stdout, "prune PersistentVolumeClaim dtaa", "DATA LOSS")
	w.apply(undone)
	w.awaitReady("app")
	w.awaitGone("PersistentVolumeClaim/dtaa")
	assert.Equal(t, uid, w.uid(dataClaim))
	assert.Equal(t, []string{"dtaa"}, w.deletions())
}

// cronJob is a resource, and a CronJob of the same name that never starts a Job.
func cronJob(name, podFields string) string {
	return resource(name, fmt.Sprintf(`{apiVersion: batch/v1, kind: CronJob, metadata: {name: %s},
		spec: {schedule: "@yearly", suspend: true, jobTemplate: {spec: {template: {spec: {restartPolicy: Never, %s, %s}}}}}}`, name, podFields, podSpec))
}

func TestAClaimThatSaysDeleteStaysForAnotherBundle(t *testing.T) {
	t.Parallel()
	w := running(t)
	w.bundleWith("app", discard, claim("data", w.lateClass()))
	reference := outside("v1", "PersistentVolumeClaim", "data")
	w.bundle("backup", reference, cronJob("backup", mountingClaim))
	w.awaitReady("app")
	w.awaitReady("backup")

	w.dropResources("app")
	w.awaitPruning("app", "data", v1.ReasonInUse, "CronJob backup")
	w.bundle("backup", reference)
	w.awaitPruning("app", "data", v1.ReasonInUse, "Bundle "+w.ns+"/backup refers to it")
	w.removeBundle("backup")
	w.awaitGone(dataClaim)
}

func TestACustomObjectStaysWhileItsSecretIsInUse(t *testing.T) {
	t.Parallel()
	w := running(t)
	w.define("Widget", annotated(v1.AnnotationHoldsData, "false"))
	web := workload("Deployment", "web")
	user := withContainer(web, "envFrom: [{secretRef: {name: api}}]")
	w.bundle("app", widget("source"), user)
	w.apply(`{apiVersion: v1, kind: Secret, metadata: {name: api, ` + w.ownedBy("Widget/source") + `}}`)
	w.awaitReady("app")

	w.bundle("app", user)
	w.awaitStalled("app", v1.ReasonInUse, "Widget source", "uses its Secret api")
	w.bundle("app", web)
	w.awaitGone("Widget/source")
}

func TestAConfigMapStaysForAJobThatIsBetweenRetries(t *testing.T) {
	t.Parallel()
	w := running(t)
	w.bundle("app", configMap("old"), cronJob("report", mounting("old")))
	w.awaitReady("app")
	// A Job has no pod while it backs off, and neither has this one.
	w.apply(`{apiVersion: batch/v1, kind: Job, metadata: {name: run, ` + w.ownedBy("CronJob/report") + `},
		spec: {parallelism: 0, completions: 1, template: {spec: {restartPolicy: Never, ` + mounting("old") + `, ` + podSpec + `}}}}`)
	w.bundle("app", configMap("new"), cronJob("report", mounting("new")))
	w.awaitPruning("app", "old", v1.ReasonInUse, "Job run")
	w.remove("Job/run")
	w.awaitGone("ConfigMap/old")
}

func TestACompletedPodThatHoldsUpAClaimIsNamed(t *testing.T) {
	t.Parallel()
	w := running(t)
	w.storage(1, false)
	w.bundleWith("app", discard, claim("data", "$NS"))
	w.awaitReady("app")
	w.podWith("done", mountingClaim, fate(testcluster.PodFail))
	w.awaitField("Pod/done", ".status.phase", "Failed")
	w.dropResources("app")
	w.awaitUnready("app", v1.ReasonPruning, "Pod done uses it; delete that pod")
	w.remove("Pod/done")
	w.awaitGone(dataClaim)
}

func (w *world) podWith(name, fields string, labels ...string) {
	w.apply(fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: %s, labels: {%s}}, spec: {restartPolicy: Never, %s, %s}}`, name, strings.Join(labels, ", "), fields, podSpec))
}

func mounting(configMap string) string {
	return `volumes: [{name: v, configMap: {name: ` + configMap + `}}]`
}

func TestAnObjectIsPrunedOnlyWhenNoUnfinishedPodNeedsIt(t *testing.T) {
	t.Parallel()
	w := running(t)
	w.bundle("app", configMap("mounted"), configMap("optional"), configMap("finished"), configMap("forced"))
	w.awaitReady("app")
	w.podWith("user", mounting("mounted"))
	w.podWith("relaxed", mounting("optional, optional: true"))
	w.podWith("done", mounting("finished"), fate(testcluster.PodFail))
	w.podWith("overruled", mounting("forced"))
	w.awaitField("Pod/done", ".status.phase", "Failed")

	w.dropResources("app")
	w.awaitPruning("app", "mounted", v1.ReasonInUse, "Pod user")
	w.awaitPruning("app", "forced", v1.ReasonInUse, "Pod overruled")
	w.awaitReady("app")
	w.awaitGone("ConfigMap/optional")
	w.awaitGone("ConfigMap/finished")

	w.annotate("ConfigMap/forced", v1.AnnotationPruneInUse, "true")
	w.awaitGone("ConfigMap/forced")
	assert.True(t, w.exists("ConfigMap/mounted"))
	w.remove("Pod/user")
	w.awaitGone("ConfigMap/mounted")
}

func TestAnObjectStaysForAWorkloadThatWaitsToBePruned(t *testing.T) {
	t.Parallel()
	w := running(t)
	idle := strings.Replace(withPodSpec(workload("Deployment", "old"), mounting("settings")), "replicas: 2", "replicas: 0", 1)
	// The ConfigMap depends on its user, so each could wait for the other.
	w.bundle("app", idle, configMap("settings", "old"))
	w.awaitReady("app")
	w.annotate("Deployment/old", v1.AnnotationDeletionDelay, "24h")
	w.settle()
	w.dropResources("app")
	w.awaitPruning("app", "settings", v1.ReasonInUse, "Deployment old")

	w.annotate("Deployment/old", v1.AnnotationDeletionDelay, "1s")
	w.awaitGone("ConfigMap/settings")
}

func TestAnObjectStaysForAWorkloadThatTheAccountMayNoLongerRead(t *testing.T) {
	t.Parallel()
	w := running(t)
	deployer := w.account("deployer")
	for _, kind := range []string{"ConfigMap", "Deployment", "PodDisruptionBudget"} {
		w.permit(deployer, kind)
	}
	idle := strings.Replace(withPodSpec(workload("Deployment", "old"), mounting("settings")), "replicas: 2", "replicas: 0", 1)
	w.bundleWith("app", asDeployer, idle, configMap("settings", "old"))
	w.awaitReady("app")
	w.remove("RoleBinding/" + w.ns + ":" + deployer + ":deployments")
	w.awaitAccess(deployer, "get", w.kinds["Deployment"].GroupResource(), false)
	(*w.controllers)[0].stop()
	w.dropResources("app")
	w.start() // It has kept no earlier answer about the account's rights.
	w.awaitPruning("app", "settings", v1.ReasonInUse, "Deployment old")
	assert.Empty(t, w.deletions())
}

func TestDeletingABundleDoesNotWaitForUsers(t *testing.T) {
	t.Parallel()
	w := running(t)
	w.bundle("app", configMap("mounted"))
	w.awaitReady("app")
	w.podWith("user", mounting("mounted"))
	w.removeBundle("app")
	assert.False(t, w.exists("ConfigMap/mounted"))
}

func TestAPodInAnotherNamespaceKeepsAnObjectButIsNotNamed(t *testing.T) {
	t.Parallel()
	w, there := overNamespaces(t, "ConfigMap")
	w.bundleWith("app", asDeployer, configMapIn(there, "mounted"))
	w.awaitReady("app")
	there.podWith("private", mounting("mounted"))
	w.dropResources("app")
	assert.NotContains(t, inline(w.awaitPruning("app", "mounted", v1.ReasonInUse, "a Pod in namespace "+there.ns)), "private")
}

func TestDroppingAServiceAccountRollsThePodsAndThenPrunesIt(t *testing.T) {
	t.Parallel()
	for _, field := range []string{"serviceAccountName", "serviceAccount"} {
		t.Run(field, func(t *testing.T) {
			t.Parallel()
			w := running(t)
			const account = ".spec.template.spec.serviceAccountName"
			for _, name := range []string{"first", "second"} {
				w.bundle("app", serviceAccount(name), withPodSpec(workload("Deployment", "web"), field+": "+name))
				w.awaitReady("app")
				assert.Equal(t, name, w.field("Deployment/web", account))
			}
			w.awaitGone("ServiceAccount/first") // The Bundle is Ready while the first pods still terminate.
			w.bundle("app", workload("Deployment", "web"))
			w.awaitGone("ServiceAccount/second")
			w.awaitReady("app")
			assert.Empty(t, w.field("Deployment/web", account))
			assert.Equal(t, "default default", w.kubectl("get", "pods", "-o", "jsonpath={.items[*].spec.serviceAccountName}"))
			assert.Empty(t, w.cost(func() { w.nudge("app") }).writes())
		})
	}
}

func TestThePodDisruptionBudgetOfARetainedWorkloadStaysAndFollowsIt(t *testing.T) {
	t.Parallel()
	w := running(t)
	db := having(workload("StatefulSet", "db"), retain)
	w.bundle("app", db)
	w.awaitReady("app")
	uid := w.uid("PodDisruptionBudget/db-pdb")
	w.removeBundle("app")
	w.assertLetGo("PodDisruptionBudget/db-pdb")

	w.bundle("next", having(workload("StatefulSet", "db"), adopt))
	w.awaitStatus("next", func(c *assert.CollectT, s status) { assert.Equal(c, uid, s.DisruptionBudgets[0].UID) })
	w.removeBundle("next")
	w.awaitGone("PodDisruptionBudget/db-pdb")
}
