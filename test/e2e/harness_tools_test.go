package e2e

import (
	"fmt"
	"os/exec"
	"slices"
	"strings"

	"github.com/stretchr/testify/require"

	. "sheaf.dev/sheaf/test/kit"
)

func (w *world) helm(args ...string) string {
	w.T.Helper()
	return w.runTool(HelmPath(w.T), "", args...)
}

func (w *world) kubectl(args ...string) string {
	w.T.Helper()
	return w.runTool(w.cluster.Kubectl, "", args...)
}

// runTool runs kubectl or Helm as the administrator, in the world's namespace, and returns its standard output.
func (w *world) runTool(program, stdin string, args ...string) string {
	w.T.Helper()
	out, err := w.tryTool(program, stdin, nil, args...)
	require.NoError(w.T, err)
	return out
}

// tryTool is runTool with more environment variables, for a command that may fail.
func (w *world) tryTool(program, stdin string, env []string, args ...string) (string, error) {
	var stderr strings.Builder
	cmd := exec.CommandContext(w.T.Context(), program, append(args, "--kubeconfig", w.Kubeconfig, "--namespace", w.NS)...)
	// Their caches and settings are not the user's.
	cmd.Env, cmd.Stdin, cmd.Stderr = slices.Concat(env, []string{"HOME=" + w.T.TempDir()}), strings.NewReader(stdin), &stderr
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%w: %s%s", err, out, &stderr)
	}
	return string(out), err
}

// follow runs the kubectl command that a message advises. The command ends at a bracket, or with the message.
func (w *world) follow(message string) string {
	w.T.Helper()
	_, command, found := strings.Cut(message, "kubectl ")
	require.True(w.T, found, message)
	command, _, _ = strings.Cut(command, "(")
	return w.kubectl(strings.Fields(command)...)
}

// applyAnywhere applies objects of several namespaces, which kubectl refuses together with --namespace.
func (w *world) applyAnywhere(manifests string) {
	w.T.Helper()
	everywhere := w.clone()
	everywhere.NS = ""
	everywhere.runTool(w.cluster.Kubectl, manifests, "apply", "--server-side", "-f", "-")
}
