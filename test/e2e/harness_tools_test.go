package e2e

import (
	"os/exec"
	"path/filepath"
	"strings"
	"sync"

	"github.com/stretchr/testify/require"
)

// makeHelm is for a plain `go test`, which may be the first to need Helm.
var makeHelm = sync.OnceValues(exec.Command("make", "-C", repoRoot, "bin/tools/helm").CombinedOutput)

func (w *world) helm(args ...string) string {
	w.t.Helper()
	out, err := makeHelm()
	require.NoError(w.t, err, "%s", out)
	return w.runTool(filepath.Join(repoRoot, "bin", "tools", "helm"), "", args...)
}

func (w *world) kubectl(args ...string) string {
	w.t.Helper()
	return w.runTool(w.Kubectl, "", args...)
}

// runTool runs kubectl or Helm as the administrator, in the world's namespace, and returns its standard output.
func (w *world) runTool(program, stdin string, args ...string) string {
	w.t.Helper()
	var stderr strings.Builder
	cmd := exec.CommandContext(w.t.Context(), program, append(args, "--kubeconfig", w.Kubeconfig, "--namespace", w.ns)...)
	// Their caches and settings are not the user's.
	cmd.Env, cmd.Stdin, cmd.Stderr = []string{"HOME=" + w.t.TempDir()}, strings.NewReader(stdin), &stderr
	out, err := cmd.Output()
	require.NoError(w.t, err, "%s%s", out, &stderr)
	return string(out)
}
