package kit

import (
	"fmt"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"sheaf.dev/sheaf/internal/bundle/history"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

const (
	KeepHistory  = "history: {}"
	AutoRollback = "history: {onFailure: Rollback}"
)

// FailingCheck is the resource "check", which reports a failure as soon as it is written.
func FailingCheck(needs ...string) string {
	return Having(ConfigMap("check", needs...), `failedWhen: "true"`)
}

func (w *World) AwaitRevision(bundle string, revision int64) Status {
	w.T.Helper()
	s := w.AwaitReady(bundle)
	require.Equal(w.T, revision, history.Latest(s.BundleStatus).Revision)
	return s
}

func (w *World) AwaitRolledBack(bundle string, revision int64, words ...string) Status {
	w.T.Helper()
	s := w.AwaitStalled(bundle, v1.ReasonRolledBack, append(words, fmt.Sprintf("Revision %d is running", revision))...)
	assert.Equal(w.T, revision, s.RolledBackTo)
	return s
}
