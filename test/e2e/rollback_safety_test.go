package e2e

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

func TestARollbackAfterAMigrationIsRefusedUntilForcedAndRunsNoJob(t *testing.T) {
	t.Parallel()
	w := running(t)
	release := func(tag string, more ...string) {
		w.bundleWith("app", autoRollback, append(more, released(job("migrate", ""), tag), configMapOf("web", tag, "migrate"))...)
	}
	release("1")
	w.awaitRevision("app", 1)
	release("2", having(configMap("slow", "web"), `readyWhen: "false"`, "timeout: 1s"), claim("added", w.lateClass()))
	w.awaitStalled("app", v1.ReasonRollbackBlocked, "(Timeout)", `"migrate" has run`, "--force")
	assert.Equal(t, "2", w.field("ConfigMap/web", ".data.key"))
	assertSays(t, w.sheaf(1, "rollback", "app", "--dry-run").stderr, "without --force")
	assertSays(t, w.sheaf(1, "rollback", "app").stderr, `"migrate" has run`)
	assert.NotContains(t, w.get("Bundle/app").GetAnnotations(), v1.AnnotationRollback)
	migration, data := w.uid("Job/migrate"), w.uid("PersistentVolumeClaim/added")

	w.sheaf(0, "rollback", "app", "--force")
	w.awaitRolledBack("app", 1)
	w.awaitGone("ConfigMap/slow")
	w.awaitPruning("app", "added", v1.ReasonRolledBack, "a rollback does not delete it")
	assert.Equal(t, "1", w.field("ConfigMap/web", ".data.key"))
	assert.Equal(t, data, w.uid("PersistentVolumeClaim/added"))

	// Git is reverted to the old file.
	release("1")
	w.awaitRevision("app", 1)
	assert.Equal(t, migration, w.uid("Job/migrate"))
	assert.Equal(t, 2, w.runs())
	release("3")
	w.awaitRevision("app", 2)
	assert.Equal(t, 3, w.runs())
}

func TestAMigrationBlocksARollbackAlsoAfterItsJobIsGone(t *testing.T) {
	t.Parallel()
	w := running(t)
	for revision, resources := range [][]string{{configMapOf("web", "1")}, {job("once", ""), configMapOf("web", "2")}, {configMapOf("web", "3")}, {configMapOf("web", "4")}} {
		w.bundleWith("app", keepHistory, resources...)
		w.awaitRevision("app", int64(revision+1))
	}
	assertSays(t, w.sheaf(1, "rollback", "app", "--to", "1").stderr, `"once" has run`, "generation 2")
	w.sheaf(0, "rollback", "app", "--to", "2")
	w.awaitRolledBack("app", 2)
	assert.False(t, w.exists("Job/once"))
	assert.Equal(t, 1, w.runs())
}

func TestAMigrationThatHasNotStartedIsDeletedByTheRollback(t *testing.T) {
	t.Parallel()
	w := running(t)
	w.bundleWith("app", autoRollback, job("migrate", ""), configMapOf("web", "1", "migrate"))
	w.awaitRevision("app", 1)
	stuck := having(withPodSpec(job("migrate", ""), "nodeSelector: {pool: typo}"), "timeout: 5s")
	w.bundleWith("app", autoRollback, stuck, configMapOf("web", "2", "migrate"))
	w.awaitRolledBack("app", 1, "(Timeout)")
	w.awaitGone("Job/migrate")
	w.settle()
	assert.Equal(t, 2, w.runs())

	w.bundleWith("app", autoRollback, job("migrate", ""), configMapOf("web", "3", "migrate"), failingCheck("web"))
	w.awaitRolledBack("app", 1, `"check"`)
	assert.Equal(t, 2, w.runs())
}

func TestEachRollbackPolicyIsObeyed(t *testing.T) {
	t.Parallel()
	w := running(t)
	w.apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: adopted}}`)
	release := func(value string, more ...string) {
		w.bundleWith("app", keepHistory, append(more, configMapOf("reverted", value), having(configMapOf("kept", value), "rollbackPolicy: Keep"),
			having(configMapOf("retained", value), retain), having(configMapOf("schema", value), "rollbackPolicy: Block"))...)
	}
	release("1", configMap("late"), serviceOf("old", "type: NodePort, ports: [{port: 80, nodePort: 30914}]"))
	w.awaitRevision("app", 1)
	release("2", having(configMap("late"), retain), having(configMap("adopted"), adopt),
		having(serviceOf("new", "type: NodePort, ports: [{port: 80, nodePort: 30914}]"), "replaces: [old]"))
	w.awaitRevision("app", 2)

	assertSays(t, w.sheaf(1, "rollback", "app").stderr, `"schema" has run or changed`)
	w.sheaf(0, "rollback", "app", "--force")
	w.awaitRolledBack("app", 1)
	for name, want := range map[string]string{"reverted": "1", "kept": "2", "retained": "2", "schema": "1"} {
		assert.Equal(t, want, w.field("ConfigMap/"+name, ".data.key"), name)
	}
	w.assertLetGo("ConfigMap/late")
	w.awaitPruning("app", "adopted", v1.ReasonRolledBack, "it was adopted")
	assert.True(t, w.exists("Service/old"))
}

func TestARollbackTakesNoClaimFromAStatefulSet(t *testing.T) {
	t.Parallel()
	w := running(t)
	const deleting = "persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete, whenScaled: Delete}"
	db := withSpec(workload("StatefulSet", "db"), deleting)
	w.bundleWith("app", keepHistory, db)
	w.awaitRevision("app", 1)
	w.bundleWith("app", keepHistory, strings.Replace(released(db, "2"), "replicas: 2", "replicas: 3", 1), withSpec(workload("StatefulSet", "added"), deleting))
	w.awaitRevision("app", 2)

	w.sheaf(0, "rollback", "app")
	w.awaitRolledBack("app", 1)
	w.awaitPruning("app", "added", v1.ReasonRolledBack, "data could be lost")
	assert.Equal(t, "example.invalid/app 3", w.field("StatefulSet/db", firstImage)+" "+w.field("StatefulSet/db", ".spec.replicas"))
}
