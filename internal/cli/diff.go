package cli

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"sheaf.dev/sheaf/internal/bundle/diff"
	"sheaf.dev/sheaf/internal/cli/terminal"
)

// bundleDiff is the output of "sheaf diff" for one Bundle or template. All other objects share one bundleDiff with an empty Name.
type bundleDiff struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	diff.Result
	Template *templateDiff `json:"template,omitempty"`
}

func newDiffCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "diff -f FILE",
		Short: "Show what applying Bundles, Recipes, instances or templates would do",
		Long: `Show what applying Bundles would create, change, replace, roll and prune, by
server dry run with your own rights. It writes nothing, and masks secrets.

For a template, rehearse it on every instance, show each distinct change once,
and ask the API server about it.

The exit code is 0 for no changes, 1 for changes, and 2 for an error, a Bundle
that would stall or a template that would be rejected.`,
		Example: `  sheaf diff -f shop.yaml -n prod
  sheaf diff -f bundles/ -o json`,
		Args: onlyFileFlags,
	}
	conn, files, out := addConnection(cmd), addFiles(cmd, true), addOutput(cmd, "", "json", "yaml")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		p, err := previewFiles(cmd, conn, *files, false)
		if err != nil {
			return err
		}
		diffs := p.diffs
		if out.format != "" {
			err = encode(cmd.OutOrStdout(), out.format, diffs)
		}
		var stalls, changes error
		for _, d := range diffs {
			if out.format == "" && err == nil {
				_, err = fmt.Fprint(cmd.OutOrStdout(), d.render(terminal.NewScreen(cmd.OutOrStdout())))
			}
			if len(d.Changes) > 0 || d.Template != nil && (d.Template.NewRevision || d.Template.API != "") {
				changes = errReported
			}
			stalls = errors.Join(stalls, d.failure())
		}
		return cmp.Or(err, stalls, changes)
	}
	return cmd
}

// failure returns an error if the change cannot be made.
func (d bundleDiff) failure() error {
	switch fails := slices.ContainsFunc(d.Changes, func(c diff.Change) bool { return c.Action == diff.Fail }); {
	case fails && d.Name == "":
		return errors.New("the server would refuse an object")
	case fails:
		return fmt.Errorf("the Bundle %s would stall", d.Name)
	case d.Template != nil && d.Template.Rejected:
		return fmt.Errorf("the change of the template %s would be rejected", d.Name)
	}
	return nil
}

var actionColours = map[diff.Action]terminal.Colour{
	diff.Create: terminal.Green, diff.Update: terminal.Yellow, diff.Replace: terminal.Red, diff.Prune: terminal.Red, diff.Fail: terminal.Red,
}

// render is empty if nothing would change, and nobody has added a field.
func (d bundleDiff) render(s terminal.Screen) string {
	if d.Template != nil {
		return d.Template.render(s, d.Name)
	}
	var out strings.Builder
	var actions []diff.Action
	tally := map[diff.Action]int{}
	for _, c := range d.Changes {
		tally[c.Action]++
		if tally[c.Action] == 1 {
			actions = append(actions, c.Action)
		}
		heading := c.Kind + " " + path.Join(c.Namespace, c.Name)
		if c.Resource != "" {
			heading += " (resource " + c.Resource + ")"
		}
		if c.Rolls {
			heading += ", which rolls its pods"
		}
		fmt.Fprintf(&out, "%s %s\n", s.Paint(actionColours[c.Action], string(c.Action)), s.Paint(terminal.Bold, terminal.Plain(heading)))
		for _, note := range c.Notes {
			out.WriteString(s.Paragraph("  # ", note))
		}
		out.WriteString(paintDiff(s, "  ", c.Diff) + "\n")
	}
	for _, e := range d.ManualEdits {
		heading := fmt.Sprintf("%s %s (resource %s)", e.Kind, path.Join(e.Namespace, e.Name), e.Resource)
		fmt.Fprintf(&out, "%s %s\n%s\n", s.Paint(terminal.Yellow, "keep"), s.Paint(terminal.Bold, terminal.Plain(heading)),
			s.Paragraph("  # ", "added by hand, and kept unless manualEdits is Revert: "+e.Fields))
	}
	for _, warning := range d.Warnings {
		out.WriteString(s.Paragraph("", "warning: "+warning))
	}
	var totals []string
	for _, action := range actions {
		totals = append(totals, fmt.Sprintf("%d to %s", tally[action], action))
	}
	if len(totals) > 0 && d.Name == "" {
		fmt.Fprintf(&out, "Beside the Bundles: %s\n\n", strings.Join(totals, ", "))
	} else if len(totals) > 0 {
		fmt.Fprintf(&out, "Bundle %s: %s\n", terminal.Plain(d.Namespace+"/"+d.Name), strings.Join(totals, ", "))
	}
	return out.String()
}

// paintDiff colours a unified diff, and indents it.
func paintDiff(s terminal.Screen, indent, unified string) string {
	var out strings.Builder
	for line := range strings.Lines(unified) {
		if strings.HasPrefix(line, "@@ -0,0 ") {
			continue // The whole object follows.
		}
		colour := map[byte]terminal.Colour{'+': terminal.Green, '-': terminal.Red, '@': terminal.Faint}[line[0]]
		fmt.Fprintf(&out, "%s%s\n", indent, s.Paint(colour, terminal.Plain(strings.TrimSuffix(line, "\n"))))
	}
	return out.String()
}
