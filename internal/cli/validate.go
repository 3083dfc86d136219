package cli

import (
	"github.com/spf13/cobra"
)

func newValidateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "validate -f FILE",
		Short: "Check Bundles, with no cluster",
		Long:  "Check Bundles, with no cluster. Each mistake is printed as file:line: cause, and the exit code is then 1.",
		Example: `  sheaf validate -f shop.yaml
  kustomize build | sheaf validate -f -`,
		Args: cobra.NoArgs,
	}
	files := addFiles(cmd, true)
	namespace := cmd.Flags().StringP("namespace", "n", "", "namespace of Bundles that name none")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		bundles, mistakes := readBundles(cmd, *files, *namespace)
		for _, mistake := range mistakes {
			say(cmd.ErrOrStderr(), "%v", mistake)
		}
		if len(mistakes) > 0 {
			return errReported
		}
		for _, b := range bundles {
			say(cmd.OutOrStdout(), "Bundle %s is valid (%s)", b.Name, count(len(b.Spec.Resources), "resource"))
		}
		return nil
	}
	return cmd
}
