package integration

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	. "sheaf.dev/sheaf/test/kit"
)

func TestAJobThatSucceededEarlierRunsUnderANewName(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		apply := func(name string) {
			b := w.Parse(BundleManifest("app", "", strings.Replace(Job("migrate", ""), "metadata: {name: migrate", "metadata: {name: "+name, 1)))
			b.SetAnnotations(map[string]string{v1.AnnotationSucceededJobs: "migrate"})
			_, err := w.TryApply("gitops", b)
			require.NoError(t, err)
		}
		apply("migrate")
		w.AwaitReady("app")
		assert.Zero(t, w.Runs())

		apply("migrate-2")
		w.AwaitReady("app")
		assert.Equal(t, 1, w.Runs())
	})
}

func TestAJobGetsItsTTLOnceItsResultIsStored(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		w.Bundle("app", strings.Replace(Job("migrate", ""), "backoffLimit: 0", "backoffLimit: 0, ttlSecondsAfterFinished: 3600", 1))
		w.AwaitReady("app")
		w.AwaitField("Job/migrate", ".spec.ttlSecondsAfterFinished", "3600")
	})
}
