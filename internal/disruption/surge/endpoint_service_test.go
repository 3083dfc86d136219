package surge

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestARunningReplicaAndANewOneAgreeOnThePathAfterTheSecretIsReplaced(t *testing.T) {
	running := &serviceEndpoint{dir: t.TempDir()}
	pathWith := func(e *serviceEndpoint, key string) string {
		require.NoError(t, os.WriteFile(filepath.Join(e.dir, "ca.key"), []byte(key), 0o600))
		path, err := e.path()
		require.NoError(t, err)
		return path
	}
	before, after := pathWith(running, "first"), pathWith(running, "second")
	assert.NotEqual(t, before, after)
	assert.Equal(t, after, pathWith(&serviceEndpoint{dir: t.TempDir()}, "second"))
}
