//go:build upgrade

package upgrade

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

const repoRoot = "../.."

// version is a source tree of Sheaf, and the binary built from it.
type version struct {
	source, binary string
	// commit is unreleased for the work tree.
	commit string
}

// forEachRelease runs a subtest for each release, to compare it with the work tree.
func forEachRelease(t *testing.T, test func(t *testing.T, released, current version)) {
	for _, commit := range releases {
		t.Run(commit[:7], func(t *testing.T) {
			released, err := buildRelease(commit)
			require.NoError(t, err)
			current, err := buildWorkTree()
			require.NoError(t, err)
			test(t, released, current)
		})
	}
}

var buildWorkTree = sync.OnceValues(func() (version, error) {
	root, err := filepath.Abs(repoRoot)
	if err != nil {
		return version{}, err
	}
	v := version{source: root, binary: filepath.Join(root, "bin", "upgrade", "sheaf"), commit: unreleased}
	return v, v.build()
})

// buildRelease builds a commit from git history, unless the cache has it.
func buildRelease(commit string) (version, error) {
	cache, err := cacheDir()
	if err != nil {
		return version{}, err
	}
	dir := filepath.Join(cache, "release-"+commit)
	if exists(dir) {
		return releaseIn(dir, commit), nil
	}

	// The folder gets its name last, so one that exists is complete.
	partial, err := os.MkdirTemp(cache, "release-partial-")
	if err != nil {
		return version{}, err
	}
	defer os.RemoveAll(partial)
	if err := extract(commit, partial); err != nil {
		return version{}, err
	}
	if err := releaseIn(partial, commit).build(); err != nil {
		return version{}, err
	}
	err = os.Rename(partial, dir)
	if err != nil && !exists(dir) { // Another checkout may have built it meanwhile.
		return version{}, err
	}
	return releaseIn(dir, commit), nil
}

func releaseIn(dir, commit string) version {
	return version{source: dir, binary: filepath.Join(dir, "bin", "sheaf"), commit: commit}
}

// build has the settings of "make build". With -trimpath, all versions share the packages that are the same.
func (v version) build() error {
	_, err := output(v.source, "env", "CGO_ENABLED=0", "go", "build", "-trimpath", "-buildvcs=false", "-o", v.binary, "./cmd/sheaf")
	return err
}

// extract writes the files of a commit into dir.
func extract(commit, dir string) error {
	if _, err := output(repoRoot, "git", "cat-file", "-e", commit+"^{commit}"); err != nil {
		return fmt.Errorf("the released commit %s is not in this clone; if it is shallow, run \"git fetch --unshallow\": %w", commit, err)
	}
	archive := filepath.Join(dir, "source.tar")
	if _, err := output(repoRoot, "git", "archive", "--output", archive, commit); err != nil {
		return err
	}
	_, err := output(dir, "tar", "-xf", archive)
	return errors.Join(err, os.Remove(archive))
}

// cacheDir returns the folder in which the test cluster also keeps its programs.
func cacheDir() (string, error) {
	root := os.Getenv("SHEAF_CACHE")
	if root == "" {
		user, err := os.UserCacheDir()
		if err != nil {
			return "", fmt.Errorf("%w: set $SHEAF_CACHE", err)
		}
		root = filepath.Join(user, "sheaf")
	}
	dir, err := filepath.Abs(filepath.Join(root, runtime.GOOS+"-"+runtime.GOARCH))
	if err != nil {
		return "", err
	}
	return dir, os.MkdirAll(dir, 0o755)
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// tool returns the path of a program that the Makefile builds.
func tool(t *testing.T, name string) string {
	t.Helper()
	path, err := filepath.Abs(filepath.Join(repoRoot, "bin", "tools", name))
	require.NoError(t, err)
	require.FileExists(t, path, "run: make bin/tools/%s", name)
	return path
}

// output runs a program in dir, with no access to the user's cluster. An error
// includes its standard error.
func output(dir, program string, args ...string) (string, error) {
	var stderr bytes.Buffer
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Stderr = dir, &stderr
	cmd.Env = append(cmd.Environ(), "KUBECONFIG="+os.DevNull)
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s", cmd, err, &stderr)
	}
	return string(out), nil
}
