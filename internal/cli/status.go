package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"sheaf.dev/sheaf/internal/cli/explain"
	"sheaf.dev/sheaf/internal/cli/terminal"
	"sheaf.dev/sheaf/internal/disruption/surge"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

type statusCommand struct {
	// The subject's name is empty to list the Bundles of a namespace. Its namespace is empty too, to list those of all namespaces.
	subject
	selector labels.Selector
	format   string
	notReady bool
	// evictor is nil in a watch, which does not probe the webhook.
	evictor func() (surge.Evictor, error)
}

func newStatusCommand() *cobra.Command {
	var (
		everywhere, watch, notReady bool
		timeout                     time.Duration
		selector                    string
	)
	cmd := &cobra.Command{
		Use:   "status [[KIND/]NAME]",
		Short: "Show how a Bundle stands, and why it is stuck",
		Long: `Show a Bundle's root cause and its fix, then each resource over those that it
depends on. With no name, list the Bundles. KIND/NAME names an instance of a
template, a bundletemplate and its rollout, or any object that a Bundle manages.

With --watch, the exit code is 0 on Ready, and 1 on Stalled or at the timeout.`,
		Example: `  sheaf status shop
  sheaf status -A -l team=payments
  sheaf status -A --not-ready
  sheaf status webapp/shop
  sheaf status deployment/web
  sheaf status bundletemplate/webapp --watch

  # In a pipeline
  kubectl apply -f shop.yaml && sheaf status shop --watch --timeout 10m`,
		Args: cobra.MaximumNArgs(1),
	}
	conn, out := addConnection(cmd), addOutput(cmd, "", "json", "yaml")
	cmd.ValidArgsFunction = conn.complete(v1.BundleKind)
	cmd.Flags().BoolVarP(&everywhere, "all-namespaces", "A", false, "list the Bundles of all namespaces")
	cmd.Flags().StringVarP(&selector, "selector", "l", "", "list only the Bundles that match this label selector")
	cmd.Flags().BoolVar(&notReady, "not-ready", false, "list only the Bundles that are not Ready")
	cmd.Flags().BoolVarP(&watch, "watch", "w", false, "follow until Ready or Stalled")
	cmd.Flags().DurationVar(&timeout, "timeout", 0, "with --watch, how long to wait (default: for ever)")
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		s := statusCommand{format: out.format, notReady: notReady}
		switch {
		case everywhere && len(args) > 0:
			return errors.New("a Bundle cannot be named across all namespaces; use -n")
		case selector != "" && len(args) > 0:
			return errors.New("give a name or a selector, not both")
		case notReady && len(args) > 0:
			return errors.New("--not-ready chooses from a list, so give no name with it")
		case timeout < 0, timeout > 0 && !watch:
			return errors.New("--timeout takes a positive duration, and goes with --watch")
		}
		s.selector, err = labels.Parse(selector)
		if err != nil {
			return fmt.Errorf("--selector: %w", err)
		}
		s.subject, err = conn.anySubject(strings.Join(args, ""))
		if err == nil {
			s.subject, err = s.managedBy(cmd.Context())
		}
		if err != nil {
			return err
		}
		if everywhere {
			s.key.Namespace = ""
		}
		if watch {
			return follow(cmd, timeout, s.look)
		}
		s.evictor = conn.evictor
		f, err := s.look(cmd.Context(), terminal.NewScreen(cmd.OutOrStdout()))
		_, failed := fmt.Fprint(cmd.OutOrStdout(), f.full)
		return cmp.Or(err, failed)
	}
	return cmd
}

func (s statusCommand) look(ctx context.Context, screen terminal.Screen) (frame, error) {
	if s.key.Name == "" {
		return s.list(ctx, screen)
	}
	r, err := s.investigate(ctx)
	if err != nil {
		return frame{}, err
	}
	if s.evictor != nil {
		r.AddProtections(ctx, s.cluster, s.evictor)
	}
	if s.format != "" {
		return encoded(r.State, s.format, r)
	}
	return frame{r.State, r.Render(screen), r.Headline(screen)}, nil
}

func (s statusCommand) investigate(ctx context.Context) (explain.Report, error) {
	b, obj, err := s.view(ctx)
	switch {
	case err != nil:
		return explain.Report{}, err
	case s.isTemplate():
		return explain.Template(b, obj)
	case !s.isInstance():
		return explain.Investigate(ctx, s.cluster, b), nil
	}
	// The instance's author may not be allowed to read its Bundle.
	var detail explain.Report
	if own, err := s.bundle(ctx); err == nil {
		detail = explain.Investigate(ctx, s.cluster, own)
	}
	return explain.Instance(b, obj, detail), nil
}

// list is Ready when all Bundles are, and Stalled when any is.
func (s statusCommand) list(ctx context.Context, screen terminal.Screen) (frame, error) {
	var bundles v1.BundleList
	if err := s.cluster.List(ctx, &bundles, client.InNamespace(s.key.Namespace), client.MatchingLabelsSelector{Selector: s.selector}); err != nil {
		return frame{}, err
	}
	state, reports := v1.ConditionReady, []explain.Report{}
	var causes strings.Builder
	rows := [][]string{{"NAMESPACE", "NAME", "STATE", "RESOURCES", "REASON", "SINCE"}}
	for _, b := range bundles.Items {
		r := explain.Summarise(&b)
		if s.notReady && r.Cause == nil {
			continue
		}
		reports = append(reports, r)
		rows = append(rows, []string{r.Namespace, r.Name, r.State, r.Status.Ready, cmp.Or(r.Cause, &explain.Cause{Reason: "-"}).Reason, r.Cause.When()})
		if r.Cause != nil {
			causes.WriteString("\n" + r.Headline(screen))
			if state != v1.ConditionStalled {
				state = r.State
			}
		}
	}
	if len(bundles.Items) == 0 {
		state = v1.ConditionStalled // A pipeline that looks in the wrong place must not pass.
	}
	switch {
	case s.format != "":
		return encoded(state, s.format, reports)
	case len(bundles.Items) == 0:
		return frame{state: state, full: "No Bundles found.\n"}, nil
	case len(reports) == 0:
		return frame{state: state, full: "All Bundles are Ready.\n"}, nil
	}
	brief := table(rows)
	return frame{state, brief + causes.String(), brief}, nil
}

// encoded returns a frame with no brief text, so that a pipe gets one document, at the end.
func encoded[T any](state, format string, value T) (frame, error) {
	var out strings.Builder
	err := encode(&out, format, value)
	return frame{state: state, full: out.String()}, err
}
