package e2e

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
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
	out, err := w.tryTool(program, stdin, nil, args...)
	require.NoError(w.t, err)
	return out
}

// tryTool is runTool with more environment variables, for a command that may fail.
func (w *world) tryTool(program, stdin string, env []string, args ...string) (string, error) {
	var stderr strings.Builder
	cmd := exec.CommandContext(w.t.Context(), program, append(args, "--kubeconfig", w.Kubeconfig, "--namespace", w.ns)...)
	// Their caches and settings are not the user's.
	cmd.Env, cmd.Stdin, cmd.Stderr = slices.Concat(env, []string{"HOME=" + w.t.TempDir()}), strings.NewReader(stdin), &stderr
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%w: %s%s", err, out, &stderr)
	}
	return string(out), err
}

// follow runs the kubectl command that a message advises. The command ends at a bracket, or with the message.
func (w *world) follow(message string) string {
	w.t.Helper()
	_, command, found := strings.Cut(message, "kubectl ")
	require.True(w.t, found, message)
	command, _, _ = strings.Cut(command, "(")
	return w.kubectl(strings.Fields(command)...)
}
