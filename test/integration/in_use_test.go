package integration

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"sheaf.dev/sheaf/internal/testcluster"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	. "sheaf.dev/sheaf/test/kit"
)

func TestATypoInAClaimsNameDeletesNoDataThoughThatSaysDelete(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		class := w.LateClass()
		// With no pod, only the template shows that the claim is needed.
		web := strings.Replace(WithPodSpec(Workload("Deployment", "web"), MountingClaim), "replicas: 2", "replicas: 0", 1)
		w.BundleWith("app", Discard, Claim("data", class), web)
		uid := w.AwaitReady("app").Of("data").UID

		typo := BundleManifest("app", Discard, Claim("dtaa", class), web)
		AssertSays(t, w.Diff(2, typo).Stdout, "fail PersistentVolumeClaim data", "Deployment web uses it")
		w.Apply(typo)
		w.AwaitStalled("app", v1.ReasonInUse, "PersistentVolumeClaim data", "Deployment web")
		w.AwaitPruning("app", "data", v1.ReasonInUse)

		undone := BundleManifest("app", Discard, Claim("data", class), web)
		AssertSays(t, w.Diff(1, undone).Stdout, "prune PersistentVolumeClaim dtaa", "DATA LOSS")
		w.Apply(undone)
		w.AwaitReady("app")
		w.AwaitGone("PersistentVolumeClaim/dtaa")
		assert.Equal(t, uid, w.UID(DataClaim))
		assert.Equal(t, []string{"dtaa"}, w.Deletions())
	})
}

// cronJob is a resource, and a CronJob of the same name that never starts a Job.
func cronJob(name, podFields string) string {
	return Resource(name, fmt.Sprintf(`{apiVersion: batch/v1, kind: CronJob, metadata: {name: %s},
		spec: {schedule: "@yearly", suspend: true, jobTemplate: {spec: {template: {spec: {restartPolicy: Never, %s, %s}}}}}}`, name, podFields, PodSpec))
}

func TestAClaimThatSaysDeleteStaysForAnotherBundle(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		w.BundleWith("app", Discard, Claim("data", w.LateClass()))
		reference := Outside("v1", "PersistentVolumeClaim", "data")
		w.Bundle("backup", reference, cronJob("backup", MountingClaim))
		w.AwaitReady("app")
		w.AwaitReady("backup")

		w.DropResources("app")
		w.AwaitPruning("app", "data", v1.ReasonInUse, "CronJob backup")
		w.Bundle("backup", reference)
		w.AwaitPruning("app", "data", v1.ReasonInUse, "Bundle "+w.NS+"/backup refers to it")
		w.RemoveBundle("backup")
		w.AwaitGone(DataClaim)
	})
}

func TestACustomObjectStaysWhileItsSecretIsInUse(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		w.Define("Widget", Annotated(v1.AnnotationHoldsData, "false"))
		web := Workload("Deployment", "web")
		user := WithContainer(web, "envFrom: [{secretRef: {name: api}}]")
		w.Bundle("app", Widget("source"), user)
		w.Apply(`{apiVersion: v1, kind: Secret, metadata: {name: api, ` + w.ownedBy("Widget/source") + `}}`)
		w.AwaitReady("app")

		w.Bundle("app", user)
		w.AwaitStalled("app", v1.ReasonInUse, "Widget source", "uses its Secret api")
		w.Bundle("app", web)
		w.AwaitGone("Widget/source")
	})
}

func TestAConfigMapStaysForAJobThatIsBetweenRetries(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		w.Bundle("app", ConfigMap("old"), cronJob("report", mounting("old")))
		w.AwaitReady("app")
		// A Job has no pod while it backs off, and neither has this one.
		w.Apply(`{apiVersion: batch/v1, kind: Job, metadata: {name: run, ` + w.ownedBy("CronJob/report") + `},
		spec: {parallelism: 0, completions: 1, template: {spec: {restartPolicy: Never, ` + mounting("old") + `, ` + PodSpec + `}}}}`)
		w.Bundle("app", ConfigMap("new"), cronJob("report", mounting("new")))
		w.AwaitPruning("app", "old", v1.ReasonInUse, "Job run")
		w.Remove("Job/run")
		w.AwaitGone("ConfigMap/old")
	})
}

func mounting(configMap string) string {
	return `volumes: [{name: v, configMap: {name: ` + configMap + `}}]`
}

func TestAnObjectIsPrunedOnlyWhenNoUnfinishedPodNeedsIt(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		w.Bundle("app", ConfigMap("mounted"), ConfigMap("optional"), ConfigMap("finished"), ConfigMap("forced"))
		w.AwaitReady("app")
		w.PodWith("user", mounting("mounted"))
		w.PodWith("relaxed", mounting("optional, optional: true"))
		w.PodWith("done", mounting("finished"), Fate(testcluster.PodFail))
		w.PodWith("overruled", mounting("forced"))
		w.AwaitField("Pod/done", ".status.phase", "Failed")

		w.DropResources("app")
		w.AwaitPruning("app", "mounted", v1.ReasonInUse, "Pod user")
		w.AwaitPruning("app", "forced", v1.ReasonInUse, "Pod overruled")
		w.AwaitReady("app")
		w.AwaitGone("ConfigMap/optional")
		w.AwaitGone("ConfigMap/finished")

		w.Annotate("ConfigMap/forced", v1.AnnotationPruneInUse, "true")
		w.AwaitGone("ConfigMap/forced")
		assert.True(t, w.Exists("ConfigMap/mounted"))
		w.Remove("Pod/user")
		w.AwaitGone("ConfigMap/mounted")
	})
}

func TestAnObjectStaysForAWorkloadThatWaitsToBePruned(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		idle := strings.Replace(WithPodSpec(Workload("Deployment", "old"), mounting("settings")), "replicas: 2", "replicas: 0", 1)
		// The ConfigMap depends on its user, so each could wait for the other.
		w.Bundle("app", idle, ConfigMap("settings", "old"))
		w.AwaitReady("app")
		w.Annotate("Deployment/old", v1.AnnotationDeletionDelay, "24h")
		w.settle()
		w.DropResources("app")
		w.AwaitPruning("app", "settings", v1.ReasonInUse, "Deployment old")

		w.Annotate("Deployment/old", v1.AnnotationDeletionDelay, "1s")
		w.AwaitGone("ConfigMap/settings")
	})
}

func TestAnObjectStaysForAWorkloadThatTheAccountMayNoLongerRead(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		deployer := w.Account("deployer")
		for _, kind := range []string{"ConfigMap", "Deployment", "PodDisruptionBudget"} {
			w.Permit(deployer, kind)
		}
		idle := strings.Replace(WithPodSpec(Workload("Deployment", "old"), mounting("settings")), "replicas: 2", "replicas: 0", 1)
		w.BundleWith("app", AsDeployer, idle, ConfigMap("settings", "old"))
		w.AwaitReady("app")
		w.Remove("RoleBinding/" + w.NS + ":" + deployer + ":deployments")
		w.AwaitAccess(deployer, "get", w.Kinds["Deployment"].GroupResource(), false)
		w.controller.Stop()
		w.DropResources("app")
		w.start() // It has kept no earlier answer about the account's rights.
		w.AwaitPruning("app", "settings", v1.ReasonInUse, "Deployment old")
		assert.Empty(t, w.Deletions())
	})
}

func TestDeletingABundleDoesNotWaitForUsers(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		w.Bundle("app", ConfigMap("mounted"))
		w.AwaitReady("app")
		w.PodWith("user", mounting("mounted"))
		w.RemoveBundle("app")
		assert.False(t, w.Exists("ConfigMap/mounted"))
	})
}

func TestAPodInAnotherNamespaceKeepsAnObjectButIsNotNamed(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w, there := overNamespaces(t, "ConfigMap")
		w.BundleWith("app", AsDeployer, ConfigMapIn(there.NS, "mounted"))
		w.AwaitReady("app")
		there.PodWith("private", mounting("mounted"))
		w.DropResources("app")
		assert.NotContains(t, Inline(w.AwaitPruning("app", "mounted", v1.ReasonInUse, "a Pod in namespace "+there.NS)), "private")
	})
}

func TestThePodDisruptionBudgetOfARetainedWorkloadStaysAndFollowsIt(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		db := Having(Workload("StatefulSet", "db"), Retain)
		w.Bundle("app", db)
		w.AwaitReady("app")
		uid := w.UID("PodDisruptionBudget/db-pdb")
		w.RemoveBundle("app")
		w.AssertLetGo("PodDisruptionBudget/db-pdb")

		w.Bundle("next", Having(Workload("StatefulSet", "db"), Adopt))
		w.AwaitStatus("next", func(c *assert.CollectT, s Status) { assert.Equal(c, uid, s.DisruptionBudgets[0].UID) })
		w.RemoveBundle("next")
		w.AwaitGone("PodDisruptionBudget/db-pdb")
	})
}
