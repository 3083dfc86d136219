package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"sheaf.dev/sheaf/internal/bundle/diff"
	"sheaf.dev/sheaf/internal/cli/apply"
	"sheaf.dev/sheaf/internal/cli/terminal"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

func newApplyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "apply -f FILE",
		Short: "Apply Recipes, Bundles, templates or instances, if their diff passes",
		Long: `Apply Recipes, Bundles, templates or instances, after the CRDs, roles and other
objects that come with them. Nothing is written if "sheaf diff" would fail. If
the command is interrupted, run it again.

With --wait, the exit code is 0 on Ready, and 1 on Stalled or at the timeout.`,
		Example: `  sheaf apply -f recipe.yaml --wait --timeout 10m`,
		Args:    onlyFileFlags,
	}
	conn, files := addConnection(cmd), addFiles(cmd, true)
	waits := cmd.Flags().Bool("wait", false, "follow until Ready or Stalled")
	timeout := cmd.Flags().Duration("timeout", 0, "with --wait, how long to wait in all (default: for ever)")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if *timeout < 0 || *timeout > 0 && !*waits {
			return errors.New("--timeout takes a positive duration, and goes with --wait")
		}
		p, err := previewFiles(cmd, conn, *files, true)
		if err == nil {
			err = p.check(cmd.Context(), cmd.ErrOrStderr())
		}
		if err != nil {
			return fmt.Errorf("%w\nnothing was written", err)
		}
		subjects, err := p.write(cmd.Context(), cmd.OutOrStdout())
		if err != nil || !*waits {
			return err
		}
		deadline := time.Now().Add(*timeout)
		for _, s := range subjects {
			if err := follow(cmd, *timeout, statusCommand{subject: s}.look); err != nil {
				return err
			}
			if *timeout > 0 {
				*timeout = max(time.Until(deadline).Round(time.Second), time.Second)
			}
		}
		return nil
	}
	return cmd
}

// check prints the changes that would fail, lose data, or prune or release an object, and sends the Bundles themselves to the API server as a dry run.
func (p *preview) check(ctx context.Context, out io.Writer) (err error) {
	for _, d := range p.diffs {
		failure := d.failure()
		d.Changes = slices.DeleteFunc(d.Changes, func(c diff.Change) bool {
			return !c.LosesData && !slices.Contains([]diff.Action{diff.Fail, diff.Prune, diff.Release}, c.Action)
		})
		if d.Template == nil || failure != nil {
			_, _ = fmt.Fprint(out, d.render(terminal.NewScreen(out)))
		}
		err = errors.Join(err, failure)
	}
	dry := client.NewDryRunClient(p.cluster)
	for _, b := range p.ownBundles {
		if _, refused := apply.Bundle(ctx, dry, b); client.IgnoreNotFound(refused) != nil {
			err = errors.Join(err, fmt.Errorf("the Bundle %s: %w", b.Name, refused))
		}
	}
	return err
}

// write applies the Bundles last, so that everything a Bundle needs exists before it does. It returns the objects that --wait follows.
func (p *preview) write(ctx context.Context, out io.Writer) (subjects []subject, _ error) {
	objects := slices.Clone(p.beside)
	for _, doc := range p.direct {
		obj := p.placed(doc)
		objects, subjects = append(objects, obj), append(subjects, subject{p.cluster, obj.GroupVersionKind(), client.ObjectKeyFromObject(obj)})
	}
	for _, obj := range objects {
		outcome, err := apply.Object(ctx, p.cluster, obj)
		if err != nil {
			return nil, fmt.Errorf("%s %s: %w", obj.GetKind(), obj.GetName(), err)
		}
		say(out, "%s %s %s", obj.GetKind(), obj.GetName(), outcome)
	}
	for _, b := range p.ownBundles {
		outcome, err := apply.Bundle(ctx, p.cluster, b)
		if err != nil {
			return nil, fmt.Errorf("the Bundle %s: %w", b.Name, err)
		}
		say(out, "Bundle %s %s", b.Name, outcome)
		subjects = append(subjects, subject{p.cluster, v1.BundleKind, client.ObjectKeyFromObject(b)})
	}
	return subjects, nil
}
