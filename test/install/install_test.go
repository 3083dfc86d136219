package install

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"sheaf.dev/sheaf/internal/testcluster"
)

func TestABuildFromASourceArchiveRunsTheExample(t *testing.T) {
	source, archive := t.TempDir(), filepath.Join(t.TempDir(), "sheaf.tar.gz")
	run(t, snapshot(t), "git", "archive", "--output", archive, "HEAD")
	run(t, source, "tar", "-xzf", archive)
	run(t, source, "make", "build", "VERSION=v1.2.3")

	assert.Contains(t, run(t, source, "bin/sheaf", "version"), "sheaf v1.2.3 (")
	runExample(t, source)
}

func TestABuildFromAGitURLRunsTheExample(t *testing.T) {
	source := t.TempDir()
	run(t, source, "git", "clone", "file://"+snapshot(t), ".")
	run(t, source, "make", "build", "VERSION=", "GOFLAGS=-buildvcs=true")

	assert.Contains(t, run(t, source, "bin/sheaf", "version"), run(t, source, "git", "rev-parse", "--short=12", "HEAD"))
	runExample(t, source)
}

// snapshot commits the working tree, less what git ignores, to a new repository.
// So the tests see uncommitted work, and run from an unpacked archive too.
func snapshot(t *testing.T) string {
	tree, err := filepath.Abs("../..")
	require.NoError(t, err)
	repository := t.TempDir()
	run(t, repository, "git", "init", "--bare")
	git := []string{"--git-dir", repository, "--work-tree", tree, "-c", "user.name=test", "-c", "user.email=test@example.com"}
	run(t, tree, "git", append(git, "add", "--all")...)
	run(t, tree, "git", append(git, "commit", "--message", "Snapshot")...)
	return repository
}

// runExample uses a new cluster, so that this binary is the one that installs the CRD.
func runExample(t *testing.T, source string) {
	cluster, err := testcluster.Start(t.Context(), testcluster.Options{Version: os.Getenv("SHEAF_KUBE_VERSION")})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, cluster.Stop()) })
	kubeconfig := "--kubeconfig=" + cluster.Kubeconfig
	require.NoError(t, cluster.Run("sheaf", filepath.Join(source, "bin/sheaf"), "controller", kubeconfig,
		"--metrics-bind-address=0", "--health-probe-bind-address=0"))

	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	kubectl := []string{kubeconfig, "--cache-dir=" + t.TempDir()}
	// This is refused until the controller has installed its CRD.
	require.NoError(t, cluster.Await(ctx, "the example to be accepted", func(ctx context.Context) error {
		apply := exec.CommandContext(ctx, cluster.Kubectl, append(kubectl, "apply", "-f", filepath.Join(source, "examples/chain"))...)
		if out, err := apply.CombinedOutput(); err != nil {
			return fmt.Errorf("%w: %s", err, out)
		}
		return nil
	}))
	run(t, source, cluster.Kubectl, append(kubectl, "wait", "bundle/chain", "--for=condition=Ready", "--timeout=2m")...)
	assert.Equal(t, "one, two, three", run(t, source, cluster.Kubectl, append(kubectl, "get", "link/third", "-o=jsonpath={.spec.message}")...))
}

func run(t *testing.T, dir, program string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), program, args...)
	// The user's hooks and signing key have no say.
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "GIT_CONFIG_GLOBAL="+os.DevNull)
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s\n%s", cmd, out)
	return strings.TrimSpace(string(out))
}
