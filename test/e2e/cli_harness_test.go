package e2e

import (
	"slices"
	"strings"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"sheaf.dev/sheaf/internal/cli"
)

// commandResult is what a run of the command line gave.
type commandResult struct {
	code           int
	stdout, stderr string
}

// sheaf runs a command as the administrator in the world's namespace, and requires its exit code.
func (w *world) sheaf(code int, args ...string) commandResult {
	w.t.Helper()
	r := w.trySheaf(w.Kubeconfig, "", args...)
	require.Equal(w.t, code, r.code, "sheaf %v:\n%s%s", args, r.stdout, r.stderr)
	return r
}

// trySheaf runs the command line in this process. A later flag overrides the world's.
func (w *world) trySheaf(kubeconfig, stdin string, args ...string) commandResult {
	var stdout, stderr strings.Builder
	connection := []string{"--kubeconfig", kubeconfig, "--namespace", w.ns}
	code := cli.Run(w.t.Context(), slices.Concat([]string{"sheaf", args[0]}, connection, args[1:]), strings.NewReader(stdin), &stdout, &stderr)
	return commandResult{code, stdout.String(), stderr.String()}
}

// awaitSheaf repeats a command until its output has all the words.
func (w *world) awaitSheaf(args []string, words ...string) (r commandResult) {
	w.t.Helper()
	w.eventually(func(c *assert.CollectT) {
		r = w.trySheaf(w.Kubeconfig, "", args...)
		assertSays(c, r.stdout+r.stderr, words...)
	})
	return r
}

// offline runs a command that needs no cluster, and requires its exit code.
func (w *world) offline(code int, stdin string, args ...string) commandResult {
	w.t.Helper()
	var stdout, stderr strings.Builder
	got := cli.Run(w.t.Context(), append([]string{"sheaf"}, args...), strings.NewReader(stdin), &stdout, &stderr)
	require.Equal(w.t, code, got, "sheaf %v:\n%s%s", args, &stdout, &stderr)
	return commandResult{got, stdout.String(), stderr.String()}
}
