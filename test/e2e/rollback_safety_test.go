package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"

	. "sheaf.dev/sheaf/test/kit"
)

func TestAMigrationThatHasNotStartedIsDeletedByTheRollback(t *testing.T) {
	t.Parallel()
	w := running(t)
	w.BundleWith("app", AutoRollback, Job("migrate", ""), ConfigMapOf("web", "1", "migrate"))
	w.AwaitRevision("app", 1)
	stuck := Having(WithPodSpec(Job("migrate", ""), "nodeSelector: {pool: typo}"), "timeout: 5s")
	w.BundleWith("app", AutoRollback, stuck, ConfigMapOf("web", "2", "migrate"))
	w.AwaitRolledBack("app", 1, "(Timeout)")
	w.AwaitGone("Job/migrate")
	w.settle()
	assert.Equal(t, 2, w.Runs())

	w.BundleWith("app", AutoRollback, Job("migrate", ""), ConfigMapOf("web", "3", "migrate"), FailingCheck("web"))
	w.AwaitRolledBack("app", 1, `"check"`)
	assert.Equal(t, 2, w.Runs())
}
