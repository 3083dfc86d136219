// Package cli is the sheaf command line.
package cli

import (
	"github.com/spf13/cobra"
)

// New returns the root command.
func New() *cobra.Command {
	root := &cobra.Command{
		Use:          "sheaf",
		Short:        "Sheaf keeps an application's Kubernetes objects as one Bundle",
		SilenceUsage: true,
	}
	root.AddCommand(newControllerCommand())
	root.AddCommand(newVersionCommand())
	return root
}
