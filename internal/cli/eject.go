package cli

import (
	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"sheaf.dev/sheaf/internal/cli/eject"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

func newEjectCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "eject NAME",
		Short: "Delete a Bundle, and leave its objects to Helm or kubectl",
		Long: `Delete a Bundle with its generated PodDisruptionBudgets, its marker and its
history. Its objects stay, free for another tool, and no pod restarts.

The Bundle is suspended first and deleted last, so if the command fails on the
way, run it again.`,
		Example: `  sheaf eject shop -n prod
  helm upgrade --install shop ./chart -n prod --take-ownership`,
		Args: cobra.ExactArgs(1),
	}
	conn := addConnection(cmd)
	cmd.ValidArgsFunction = conn.complete(v1.BundleKind)
	dryRun := cmd.Flags().Bool("dry-run", false, "change nothing")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		s, err := conn.subject(args[0])
		if err != nil {
			return err
		}
		b, err := s.bundle(cmd.Context())
		if err != nil {
			return err
		}
		return eject.Eject(cmd.Context(), client.WithFieldOwner(s.cluster, cliManager), b, *dryRun, func(object, action string) {
			say(cmd.OutOrStdout(), "%s %s%s", object, action, dryRunNote(*dryRun))
		})
	}
	return cmd
}
