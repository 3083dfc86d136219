package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"sheaf.dev/sheaf/internal/version"
)

func newVersionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the version of this build",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := fmt.Fprintln(cmd.OutOrStdout(), "sheaf", version.String())
			return err
		},
	}
}
