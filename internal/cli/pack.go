package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/validation"

	"sheaf.dev/sheaf/internal/cli/manifest"
	"sheaf.dev/sheaf/internal/cli/pack"
)

var placements = []string{"inline", "separate"}

func newPackCommand() *cobra.Command {
	var o pack.Options
	cmd := &cobra.Command{
		Use:   "pack NAME -f FILE",
		Short: "Turn plain manifests into a Bundle",
		Long: `Turn plain manifests into a Bundle, with the dependencies that they imply.
The hooks, weights and sync waves of Helm and Argo CD become dependencies too.
What cannot be carried over, such as a test hook, is named on standard error.`,
		Example: `  helm template shop ./chart | sheaf pack shop -f - > shop.yaml

  # Take over a release that is running
  (helm get manifest shop -n prod; helm get hooks shop -n prod) | sheaf pack shop -n prod -f - --adopt > shop.yaml

  # Install an operator, with its permissions and its CRDs. Only administrators edit the namespace "platform"
  helm template op ./chart -n op --include-crds |
    sheaf pack op -n op -f - --service-account op --bundle-namespace platform --crds=separate |
    kubectl apply --server-side -f -`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	files, out := addFiles(cmd, true), addOutput(cmd, "yaml", "yaml", "json")
	cmd.Flags().StringVarP(&o.Namespace, "namespace", "n", "", "the namespace of the objects and the Bundle (default: the one that the manifests name)")
	cmd.Flags().BoolVar(&o.Adopt, "adopt", false, "take over the objects that exist already")
	cmd.Flags().StringVar(&o.ServiceAccount, "service-account", "", "the Bundle's service account; it is printed too, with the least permissions")
	cmd.Flags().StringVar(&o.BundleNamespace, "bundle-namespace", "", "a namespace that only administrators edit, for the Bundle and its service account")
	cmd.Flags().BoolVar(&o.ForEditors, "for-editors", false, "add the kinds that are opted in to the edit role, so that any Bundle can use them")
	secrets, crds := &output{"inline", placements}, &output{"inline", placements}
	cmd.Flags().Var(secrets, "secrets", "inline, or separate to print Secrets beside the Bundle")
	cmd.Flags().Var(crds, "crds", "inline, or separate to print CRDs beside the Bundle, opted in")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		o.Name, o.SeparateSecrets, o.SeparateCRDs = args[0], secrets.format == "separate", crds.format == "separate"
		if o.ServiceAccount != "" && len(validation.IsDNS1123Subdomain(o.ServiceAccount)) > 0 {
			return fmt.Errorf("--service-account: %q is not the name of a service account", o.ServiceAccount)
		}
		for flag, name := range map[string]string{"--namespace": o.Namespace, "--bundle-namespace": o.BundleNamespace} {
			if name != "" && len(validation.IsDNS1123Label(name)) > 0 {
				return fmt.Errorf("%s: %q is not the name of a namespace", flag, name)
			}
		}
		if o.BundleNamespace != "" && o.ServiceAccount == "" {
			return errors.New("--bundle-namespace needs --service-account, because a Bundle with no account reaches only its own namespace")
		}
		if len(validation.IsDNS1123Subdomain(o.Name)) > 0 {
			return fmt.Errorf("%q cannot name a Bundle; use lower-case letters, digits, - and dots", o.Name)
		}
		docs, errs := manifest.Read(*files, cmd.InOrStdin())
		if len(errs) > 0 {
			return errors.Join(errs...)
		}
		packed, err := pack.Pack(docs, o)
		for _, note := range packed.Notes {
			say(cmd.ErrOrStderr(), "note: %s", note)
		}
		if err != nil {
			return err
		}
		return encodeAll(cmd.OutOrStdout(), out.format, append(packed.Beside, packed.Bundle))
	}
	return cmd
}
