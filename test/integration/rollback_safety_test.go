package integration

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	. "sheaf.dev/sheaf/test/kit"
)

func TestARollbackAfterAMigrationIsRefusedUntilForcedAndRunsNoJob(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		release := func(tag string, more ...string) {
			w.BundleWith("app", AutoRollback, append(more, Released(Job("migrate", ""), tag), ConfigMapOf("web", tag, "migrate"))...)
		}
		release("1")
		w.AwaitRevision("app", 1)
		release("2", Having(ConfigMap("slow", "web"), `readyWhen: "false"`, "timeout: 1s"), Claim("added", w.LateClass()))
		w.AwaitStalled("app", v1.ReasonRollbackBlocked, "(Timeout)", `"migrate" has run`, "--force")
		assert.Equal(t, "2", w.Field("ConfigMap/web", ".data.key"))
		AssertSays(t, w.Sheaf(1, "rollback", "app", "--dry-run").Stderr, "without --force")
		AssertSays(t, w.Sheaf(1, "rollback", "app").Stderr, `"migrate" has run`)
		assert.NotContains(t, w.Get("Bundle/app").GetAnnotations(), v1.AnnotationRollback)
		migration, data := w.UID("Job/migrate"), w.UID("PersistentVolumeClaim/added")

		w.Sheaf(0, "rollback", "app", "--force")
		w.AwaitRolledBack("app", 1)
		w.AwaitGone("ConfigMap/slow")
		w.AwaitPruning("app", "added", v1.ReasonRolledBack, "a rollback does not delete it")
		assert.Equal(t, "1", w.Field("ConfigMap/web", ".data.key"))
		assert.Equal(t, data, w.UID("PersistentVolumeClaim/added"))

		// Git is reverted to the old file.
		release("1")
		w.AwaitRevision("app", 1)
		assert.Equal(t, migration, w.UID("Job/migrate"))
		assert.Equal(t, 2, w.Runs())
		release("3")
		w.AwaitRevision("app", 2)
		assert.Equal(t, 3, w.Runs())
	})
}

func TestAMigrationBlocksARollbackAlsoAfterItsJobIsGone(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		for revision, resources := range [][]string{{ConfigMapOf("web", "1")}, {Job("once", ""), ConfigMapOf("web", "2")}, {ConfigMapOf("web", "3")}, {ConfigMapOf("web", "4")}} {
			w.BundleWith("app", KeepHistory, resources...)
			w.AwaitRevision("app", int64(revision+1))
		}
		AssertSays(t, w.Sheaf(1, "rollback", "app", "--to", "1").Stderr, `"once" has run`, "generation 2")
		w.Sheaf(0, "rollback", "app", "--to", "2")
		w.AwaitRolledBack("app", 2)
		assert.False(t, w.Exists("Job/once"))
		assert.Equal(t, 1, w.Runs())
	})
}

func TestEachRollbackPolicyIsObeyed(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		w.Apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: adopted}}`)
		release := func(value string, more ...string) {
			w.BundleWith("app", KeepHistory, append(more, ConfigMapOf("reverted", value), Having(ConfigMapOf("kept", value), "rollbackPolicy: Keep"),
				Having(ConfigMapOf("retained", value), Retain), Having(ConfigMapOf("schema", value), "rollbackPolicy: Block"))...)
		}
		release("1", ConfigMap("late"), ServiceOf("old", "type: NodePort, ports: [{port: 80, nodePort: 30914}]"))
		w.AwaitRevision("app", 1)
		release("2", Having(ConfigMap("late"), Retain), Having(ConfigMap("adopted"), Adopt),
			Having(ServiceOf("new", "type: NodePort, ports: [{port: 80, nodePort: 30914}]"), "replaces: [old]"))
		w.AwaitRevision("app", 2)

		AssertSays(t, w.Sheaf(1, "rollback", "app").Stderr, `"schema" has run or changed`)
		w.Sheaf(0, "rollback", "app", "--force")
		w.AwaitRolledBack("app", 1)
		for name, want := range map[string]string{"reverted": "1", "kept": "2", "retained": "2", "schema": "1"} {
			assert.Equal(t, want, w.Field("ConfigMap/"+name, ".data.key"), name)
		}
		w.AssertLetGo("ConfigMap/late")
		w.AwaitPruning("app", "adopted", v1.ReasonRolledBack, "it was adopted")
		assert.True(t, w.Exists("Service/old"))
	})
}

func TestARollbackTakesNoClaimFromAStatefulSet(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		const deleting = "persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete, whenScaled: Delete}"
		db := WithSpec(Workload("StatefulSet", "db"), deleting)
		w.BundleWith("app", KeepHistory, db)
		w.AwaitRevision("app", 1)
		w.BundleWith("app", KeepHistory, strings.Replace(Released(db, "2"), "replicas: 2", "replicas: 3", 1), WithSpec(Workload("StatefulSet", "added"), deleting))
		w.AwaitRevision("app", 2)

		w.Sheaf(0, "rollback", "app")
		w.AwaitRolledBack("app", 1)
		w.AwaitPruning("app", "added", v1.ReasonRolledBack, "data could be lost")
		assert.Equal(t, "example.invalid/app 3", w.Field("StatefulSet/db", FirstImage)+" "+w.Field("StatefulSet/db", ".spec.replicas"))
	})
}
