// Package cli is the sheaf command line.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"sheaf.dev/sheaf/internal/cli/terminal"
)

// errReported ends a command with exit code 1 when it has said why already.
var errReported = errors.New("reported")

// Run runs the program with its arguments, its own name first, and returns the exit code.
func Run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	root := New()
	switch strings.TrimSuffix(filepath.Base(args[0]), ".exe") {
	case "kubectl-sheaf":
		root.Annotations = map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl sheaf"}
	case "kubectl_complete-sheaf":
		args = append([]string{args[0], cobra.ShellCompRequestCmd}, args[1:]...)
	}
	root.SetArgs(args[1:])
	root.SetIn(stdin)
	root.SetOut(stdout)
	root.SetErr(stderr)

	cmd, err := root.ExecuteContextC(ctx)
	switch {
	case err == nil:
		return 0
	case errors.Is(err, errReported):
		return 1
	}
	for line := range strings.SplitSeq("error: "+advise(err).Error(), "\n") {
		_, _ = fmt.Fprintln(stderr, terminal.Plain(strings.ReplaceAll(line, "\t", "  ")))
	}
	if cmd.Name() == "diff" {
		return 2 // 1 means that there are changes.
	}
	return 1
}

// New returns the root command.
func New() *cobra.Command {
	root := &cobra.Command{
		Use:   "sheaf",
		Short: "Sheaf keeps an application's Kubernetes objects as one Bundle",
		Long: `Sheaf keeps an application's Kubernetes objects as one Bundle.

Commands that reach a cluster take all of kubectl's connection flags.`,
		Example: `  # See what a Recipe or a Bundle would do, apply it and follow it
  sheaf diff -f shop.yaml
  sheaf apply -f shop.yaml --wait`,
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.AddCommand(
		newValidateCommand(), newDiffCommand(), newApplyCommand(), newStatusCommand(), newGraphCommand(), newPackCommand(),
		newEjectCommand(), newRenderCommand(), newTestCommand(), newImportCommand(), newHistoryCommand(), newRollbackCommand(),
		newSuspendCommand(), newResumeCommand(), newRetryCommand(),
		newKindsCommand(), newEnableCommand(), newDisableCommand(), newDrainCommand(),
		newControllerCommand(), newVersionCommand())
	return root
}
