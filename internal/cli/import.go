package cli

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"sheaf.dev/sheaf/internal/cli/kro"
	"sheaf.dev/sheaf/internal/cli/manifest"
)

func newImportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "kro -f FILE",
		Short: "Print the BundleTemplate of each ResourceGraphDefinition",
		Long: `Print the BundleTemplate of each of kro's ResourceGraphDefinitions, with the same
kind, inputs, status fields, columns and object names. It needs no cluster.

What differs is a note, on standard error and in a comment. What cannot be
converted is an error that names the place, and then nothing is printed.`,
		Example: "  sheaf import kro -f rgd.yaml > template.yaml",
		Args:    onlyFileFlags,
	}
	files, out := addFiles(cmd, true), addOutput(cmd, "yaml", "yaml", "json")
	account := cmd.Flags().String("service-account", "", "service account of an instance's namespace that its Bundle acts as")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		docs, errs := manifest.Read(*files, cmd.InOrStdin())
		var results []kro.Result
		for _, doc := range docs {
			if !kro.IsDefinition(doc) {
				say(cmd.ErrOrStderr(), "%s: note: %s %s is no ResourceGraphDefinition, and is left out", doc.At(""), doc.GetKind(), doc.GetName())
				continue
			}
			result, err := kro.Convert(cmd.Context(), doc, *account)
			results, errs = append(results, result), append(errs, err)
		}
		if err := errors.Join(errs...); err != nil {
			return err
		} else if len(results) == 0 {
			return fmt.Errorf("%s: there is no ResourceGraphDefinition", strings.Join(*files, ", "))
		}
		return printImported(cmd, out.format, results)
	}
	parent := &cobra.Command{Use: "import", Short: "Convert the definitions of another tool", Args: cobra.NoArgs, RunE: func(*cobra.Command, []string) error {
		return errors.New("name the tool: sheaf import kro -f FILE")
	}}
	parent.AddCommand(cmd)
	return parent
}

func printImported(cmd *cobra.Command, format string, results []kro.Result) error {
	for i, r := range results {
		if i > 0 && format == "yaml" {
			say(cmd.OutOrStdout(), "---")
		}
		for _, note := range r.Notes {
			if say(cmd.ErrOrStderr(), "note: %s: %s", r.Template.Name, note); format == "yaml" {
				say(cmd.OutOrStdout(), "# %s", note)
			}
		}
		if err := encode(cmd.OutOrStdout(), format, r.Template); err != nil {
			return err
		}
	}
	return nil
}
