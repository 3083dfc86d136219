package kit

import (
	"slices"
	"strings"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apiserver/pkg/authentication/user"

	"sheaf.dev/sheaf/internal/cli"
)

// Diff previews a Bundle as a user who could write anything, and checks that nothing was written.
func (w *World) Diff(code int, manifest string, args ...string) CommandResult {
	w.T.Helper()
	name := "reviewer-" + w.NS
	kubeconfig, _, err := w.User(name, user.SystemPrivilegedGroup)
	require.NoError(w.T, err)
	r := w.TrySheaf(kubeconfig, string(w.JSON(manifest)), append([]string{"diff", "-f", "-"}, args...)...)
	require.Equal(w.T, code, r.Code, "%s%s", r.Stdout, r.Stderr)

	all, err := w.RequestsOf(name)
	require.NoError(w.T, err)
	require.NotEmpty(w.T, all)
	for _, request := range all {
		if request.Verb != "get" && request.Verb != "list" {
			assert.Contains(w.T, request.URI, "dryRun=All", request.Verb)
		}
	}
	return r
}

// CommandResult is what a run of the command line gave.
type CommandResult struct {
	Code           int
	Stdout, Stderr string
}

// Sheaf runs a command as the administrator in the world's namespace, and requires its exit code.
func (w *World) Sheaf(code int, args ...string) CommandResult {
	w.T.Helper()
	r := w.TrySheaf(w.Kubeconfig, "", args...)
	require.Equal(w.T, code, r.Code, "sheaf %v:\n%s%s", args, r.Stdout, r.Stderr)
	return r
}

// TrySheaf runs the command line in this process. A later flag overrides the world's.
func (w *World) TrySheaf(kubeconfig, stdin string, args ...string) CommandResult {
	var stdout, stderr strings.Builder
	connection := []string{"--kubeconfig", kubeconfig, "--namespace", w.NS}
	var code int
	w.Accompany(func() {
		code = cli.Run(w.T.Context(), slices.Concat([]string{"sheaf", args[0]}, connection, args[1:]), strings.NewReader(stdin), &stdout, &stderr)
	})
	return CommandResult{code, stdout.String(), stderr.String()}
}

// AwaitSheaf repeats a command until its output has all the words.
func (w *World) AwaitSheaf(args []string, words ...string) (r CommandResult) {
	w.T.Helper()
	w.EventuallyOnServer(func(c *assert.CollectT) {
		r = w.TrySheaf(w.Kubeconfig, "", args...)
		AssertSays(c, r.Stdout+r.Stderr, words...)
	})
	return r
}

// Offline runs a command that needs no cluster, and requires its exit code.
func (w *World) Offline(code int, stdin string, args ...string) CommandResult {
	w.T.Helper()
	var stdout, stderr strings.Builder
	got := cli.Run(w.T.Context(), append([]string{"sheaf"}, args...), strings.NewReader(stdin), &stdout, &stderr)
	require.Equal(w.T, code, got, "sheaf %v:\n%s%s", args, &stdout, &stderr)
	return CommandResult{got, stdout.String(), stderr.String()}
}
