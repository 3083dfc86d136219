package cli

import (
	"cmp"
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"sheaf.dev/sheaf/internal/cli/validate"
)

func newValidateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "validate -f FILE",
		Short: "Check Bundles, Recipes, templates and instances, with no cluster",
		Long: `Check Bundles, Recipes, templates and instances, with no cluster. Each mistake is
printed as file:line: cause, and the exit code is then 1. A template needs no instance.

With --crds, also check custom objects, and the paths that read them.`,
		Example: `  sheaf validate -f shop.yaml
  sheaf validate -f template.yaml --crds crds/
  kustomize build | sheaf validate -f -`,
		Args: onlyFileFlags,
	}
	files, out := addFiles(cmd, true), addOutput(cmd, "", "json", "yaml")
	namespace := cmd.Flags().StringP("namespace", "n", "", "namespace of Bundles that name none")
	definitions := addDefinitions(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		in := readInput(cmd, *files, *namespace, *definitions...)
		in.packRecipes(cmd, nil)
		problems := in.problems(*files)
		for _, t := range in.templates {
			mistakes, warnings := t.Review(cmd.Context())
			for _, mistake := range mistakes {
				problems = append(problems, mistake)
			}
			in.warnings = append(in.warnings, warnings...)
		}
		found := findings{Valid: len(problems) == 0, Errors: []validate.Error{}, Warnings: in.warnings}
		for _, err := range problems {
			located, _ := errors.AsType[validate.Error](err)
			found.Errors = append(found.Errors, cmp.Or(located, validate.Error{Message: err.Error()}))
		}
		var err error
		if out.format != "" {
			err = encode(cmd.OutOrStdout(), out.format, found)
		} else {
			found.print(cmd, in)
		}
		if !found.Valid {
			return cmp.Or(err, errReported)
		}
		return err
	}
	return cmd
}

// findings are the output of "sheaf validate".
type findings struct {
	Valid    bool             `json:"valid"`
	Errors   []validate.Error `json:"errors"`
	Warnings []validate.Error `json:"warnings,omitempty"`
}

func (v findings) print(cmd *cobra.Command, in *input) {
	for _, found := range slices.Concat(v.Warnings, v.Errors) {
		say(cmd.ErrOrStderr(), "%v", found)
	}
	if !v.Valid {
		return
	}
	for _, t := range in.templates {
		say(cmd.OutOrStdout(), "BundleTemplate %s is valid", t.Name)
	}
	for _, b := range in.bundles {
		say(cmd.OutOrStdout(), "Bundle %s is valid (%s)", b.Name, count(len(b.Spec.Resources), "resource"))
	}
}
