package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"sheaf.dev/sheaf/internal/cli/manifest"
	"sheaf.dev/sheaf/internal/cli/templatetest"
	"sheaf.dev/sheaf/internal/cli/validate"
)

func newTestCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "test -f FOLDER",
		Short: "Run the tests of templates, with no cluster",
		Long:  "Run each TemplateTest in the files, with no cluster. The exit code is 1 if a case fails.",
		Example: `  sheaf test -f templates/
  sheaf test -f templates/ --update`,
		Args: onlyFileFlags,
	}
	runner := templatetest.Runner{Kinds: validate.Kinds{}}
	files, out, definitions := addFiles(cmd, true), addOutput(cmd, "", "json", "yaml"), addDefinitions(cmd)
	cmd.Flags().BoolVar(&runner.Update, "update", false, "write the golden files that differ")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		docs, errs := manifest.Read(*files, cmd.InOrStdin())
		errs = append(errs, runner.Kinds.Read(*definitions, cmd.InOrStdin())...)
		results := []templatetest.Result{}
		for _, doc := range docs {
			if templatetest.IsTest(doc) {
				more, err := runner.Run(cmd.Context(), doc)
				results, errs = append(results, more...), append(errs, err)
			} else if validate.MeantAsBundle(doc) && doc.GetKind() != "Bundle" || doc.GetKind() == validate.TestKind {
				errs = append(errs, fmt.Errorf("%s: a test has the apiVersion sheaf.dev/v1 and the kind %s", doc.At("kind"), validate.TestKind))
			}
		}
		err := errors.Join(errs...)
		if len(results) == 0 {
			return cmp.Or(err, fmt.Errorf("%s: there is no %s", strings.Join(*files, ", "), validate.TestKind))
		}
		for _, r := range results {
			if len(r.Failures) > 0 {
				err = cmp.Or(err, errReported)
			}
		}
		if out.format != "" {
			return cmp.Or(encode(cmd.OutOrStdout(), out.format, results), err)
		}
		printResults(cmd.OutOrStdout(), results)
		return err
	}
	return cmd
}

func printResults(w io.Writer, results []templatetest.Result) {
	failed := 0
	for _, r := range results {
		state := "ok  "
		if len(r.Failures) > 0 {
			state, failed = "FAIL", failed+1
		}
		say(w, "%s %s: %s", state, r.Test, r.Case)
		for line := range strings.Lines(strings.Join(r.Failures, "\n")) {
			say(w, "     %s", strings.TrimSuffix(line, "\n"))
		}
		if r.Updated != "" {
			say(w, "     wrote %s", r.Updated)
		}
	}
	say(w, "%d passed, %d failed", len(results)-failed, failed)
}
