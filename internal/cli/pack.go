package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/validation"

	"sheaf.dev/sheaf/internal/cli/manifest"
	"sheaf.dev/sheaf/internal/cli/pack"
)

func newPackCommand() *cobra.Command {
	var o pack.Options
	cmd := &cobra.Command{
		Use:   "pack NAME -f FILE",
		Short: "Turn plain manifests into a Bundle",
		Long: `Turn plain manifests into a Bundle, with the dependencies that they imply.
What cannot be carried over, such as a Helm hook, is named on standard error.`,
		Example: `  helm template shop ./chart | sheaf pack shop -f - > shop.yaml

  # Take over a release that is running
  helm get manifest shop -n prod | sheaf pack shop -n prod -f - --adopt > shop.yaml`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	files, out := addFiles(cmd, true), addOutput(cmd, "yaml", "yaml", "json")
	cmd.Flags().StringVarP(&o.Namespace, "namespace", "n", "", "the Bundle's namespace (default: the one that the manifests name)")
	cmd.Flags().BoolVar(&o.Adopt, "adopt", false, "take over the objects that exist already")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		o.Name = args[0]
		if len(validation.IsDNS1123Subdomain(o.Name)) > 0 {
			return fmt.Errorf("%q cannot name a Bundle; use lower-case letters, digits, - and dots", o.Name)
		}
		docs, errs := manifest.Read(*files, cmd.InOrStdin())
		if len(errs) > 0 {
			return errors.Join(errs...)
		}
		b, notes, err := pack.Pack(docs, o)
		for _, note := range notes {
			say(cmd.ErrOrStderr(), "note: %s", note)
		}
		if err != nil {
			return err
		}
		return encode(cmd.OutOrStdout(), out.format, b)
	}
	return cmd
}
