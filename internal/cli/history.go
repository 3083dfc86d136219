package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"sheaf.dev/sheaf/internal/bundle/diff"
	"sheaf.dev/sheaf/internal/bundle/history"
	"sheaf.dev/sheaf/internal/cli/explain"
	"sheaf.dev/sheaf/internal/cli/terminal"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

func newHistoryCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "history [KIND/]NAME [REVISION [REVISION]]",
		Short: "List the revisions of a Bundle or a template, or compare two",
		Long: `List the revisions that a Bundle with spec.history has stored. With two
revisions, show the diff between them; with one, from it to the spec. A diff
needs the right to read Secrets, and masks their values.

With bundletemplate/NAME, do the same for the revisions of a template.`,
		Example: `  sheaf history shop
  sheaf history shop 3 4
  sheaf history bundletemplate/webapp`,
		Args: cobra.RangeArgs(1, 3),
	}
	conn, out := addConnection(cmd), addOutput(cmd, "", "json", "yaml")
	cmd.ValidArgsFunction = conn.complete(v1.BundleKind)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		s, err := conn.subject(args[0])
		switch {
		case err != nil:
			return err
		case len(args) > 1 && out.format != "":
			return errors.New("-o goes with the list of revisions, not with a diff")
		case s.isTemplate():
			return printTemplateHistory(cmd, s, args[1:], out.format)
		}
		b, _, err := s.view(cmd.Context())
		switch {
		case err != nil:
			return err
		case len(args) > 1:
			return printRevisionDiff(cmd, s, args[1:])
		case out.format != "":
			return encode(cmd.OutOrStdout(), out.format, append([]v1.Revision{}, b.Status.History...))
		case len(b.Status.History) == 0:
			say(cmd.OutOrStdout(), "%s", noHistory(b))
			if b.Spec.History == nil {
				return nil
			}
		}
		_, err = fmt.Fprint(cmd.OutOrStdout(), revisionTable(b))
		return err
	}
	return cmd
}

func noHistory(b *v1.Bundle) string {
	if b.Kind != v1.BundleKind.Kind {
		return fmt.Sprintf("%s %s has no revision; its template's bundle must set history, and a spec is stored when it turns Ready", b.Kind, b.Name)
	}
	if b.Spec.History == nil {
		return fmt.Sprintf("Bundle %s keeps no history; set spec.history, as in {limit: 5}", b.Name)
	}
	return fmt.Sprintf("Bundle %s has no revision yet; a spec is stored when it turns Ready", b.Name)
}

func revisionTable(b *v1.Bundle) string {
	rows := [][]string{{"REVISION", "READY AT", "GENERATION", "STATE", "CHANGE-CAUSE"}}
	stored := slices.ContainsFunc(b.Status.History, func(r v1.Revision) bool { return history.IsSpecOf(b, r) })
	for _, r := range b.Status.History {
		state := "superseded"
		switch {
		case r.Revision == b.Status.RolledBackTo:
			state = "running, in place of the spec"
		case r.RolledBack:
			state = "rolled back"
		case r.Generation == b.Generation:
			state = "running"
		case !stored && b.Status.RolledBackTo == 0 && r.Revision == history.Latest(b.Status).Revision:
			state = "the last that was Ready"
		}
		rows = append(rows, []string{fmt.Sprint(r.Revision), r.ReadyAt.UTC().Format(time.RFC3339), fmt.Sprint(r.Generation), state, r.ChangeCause})
	}
	if !stored {
		rows = append(rows, []string{"-", "-", fmt.Sprint(b.Generation), describeRelease(b), b.Annotations[v1.AnnotationChangeCause]})
	}
	if !slices.ContainsFunc(rows[1:], func(row []string) bool { return row[len(row)-1] != "" }) {
		for i, row := range rows {
			rows[i] = row[:len(row)-1]
		}
	}
	// An instance's status does not say which of its generations made an earlier revision.
	if b.Kind != v1.BundleKind.Kind {
		for i := range rows {
			rows[i] = slices.Delete(rows[i], 2, 3)
		}
	}
	return table(rows)
}

// describeRelease returns the state of the Bundle's current spec, for when that is not stored as a revision.
func describeRelease(b *v1.Bundle) string {
	switch r := explain.Summarise(b); {
	case b.Status.RolledBackTo != 0:
		return "rolled back, and never Ready"
	case r.Cause == nil:
		return "running, and not stored"
	case r.State == v1.ConditionStalled:
		return fmt.Sprintf("failed (%s), not ready since %s", r.Cause.Reason, r.Cause.When())
	default:
		return fmt.Sprintf("in progress (%s), not ready since %s", r.Cause.Reason, r.Cause.When())
	}
}

func printRevisionDiff(cmd *cobra.Command, s subject, numbers []string) error {
	b, err := s.bundle(cmd.Context())
	if err != nil {
		return err
	}
	return printDiff(cmd, numbers, b.Spec, func(number int64) (v1.BundleSpec, error) { return readRevision(cmd.Context(), s.cluster, b, number) }, diff.Specs)
}

// printDiff compares two revisions or, if only one is named, that and the spec.
func printDiff[T any](cmd *cobra.Command, numbers []string, spec T, read func(int64) (T, error), compare func(before, after T) (string, error)) error {
	sides := [2]T{1: spec}
	for i, text := range numbers {
		number, err := strconv.ParseInt(text, 10, 64)
		if err != nil {
			return fmt.Errorf("%q is not the number of a revision", text)
		}
		if sides[i], err = read(number); err != nil {
			return err
		}
	}
	text, err := compare(sides[0], sides[1])
	if err == nil {
		_, err = fmt.Fprint(cmd.OutOrStdout(), paintDiff(terminal.NewScreen(cmd.OutOrStdout()), "", text))
	}
	return err
}

func readRevision(ctx context.Context, cluster client.Reader, b *v1.Bundle, number int64) (v1.BundleSpec, error) {
	r, err := history.Find(b.Status, number)
	if err != nil {
		return v1.BundleSpec{}, err
	}
	packed, err := history.Read(ctx, cluster, b, r)
	if err != nil {
		return v1.BundleSpec{}, fmt.Errorf("revision %d: %w", number, err)
	}
	return packed.Spec()
}
