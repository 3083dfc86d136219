package cli

import (
	"io"

	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"sheaf.dev/sheaf/internal/cli/apply"
	"sheaf.dev/sheaf/internal/cli/eject"
	"sheaf.dev/sheaf/internal/cli/recipe"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

func newEjectCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "eject NAME",
		Short: "Delete a Bundle, and leave its objects to Helm or kubectl",
		Long: `Delete a Bundle with its generated PodDisruptionBudgets, its marker, its
history and the roles that were packed for it. Its objects stay, free for another
tool, and no pod restarts. For a chart's Recipe, print the command for Helm.

The Bundle is suspended first and deleted last, so if the command fails on the
way, run it again.`,
		Example: `  sheaf eject shop -n prod`,
		Args:    cobra.ExactArgs(1),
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
		err = eject.Eject(cmd.Context(), client.WithFieldOwner(s.cluster, apply.Manager), b, *dryRun, func(object, action string) {
			say(cmd.OutOrStdout(), "%s %s%s", object, action, dryRunNote(*dryRun))
		})
		if err == nil {
			sayHandBack(cmd.OutOrStdout(), b)
		}
		return err
	}
	return cmd
}

func sayHandBack(out io.Writer, b *v1.Bundle) {
	command := recipe.OriginOf(b).HandBack()
	if command == "" {
		return
	}
	if b.Status.RolledBackTo != 0 {
		say(out, "warning: revision %d is running, and this command installs the chart and the values that it was rolled back from", b.Status.RolledBackTo)
	}
	for _, r := range b.Spec.Resources {
		if len(r.IgnoreFields)+len(r.Generate) > 0 {
			say(out, "warning: Helm overwrites the fields that resource %q keeps; first put their live values into the chart's values", r.Name)
		}
	}
	say(out, "To hand the objects back to Helm, run this in the Recipe's folder:")
	say(out, "  %s", command)
}
