package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"sheaf.dev/sheaf/internal/cli/terminal"
	"sheaf.dev/sheaf/internal/disruption/drain"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

type drainCommand struct {
	drain                         v1.NodeDrain
	selector                      string
	maxConcurrent, maxUnavailable int32
	surge, dryRun, wait           bool
	keepLocalData, deleteEmptyDir bool
	timeout                       time.Duration
}

func newDrainCommand() *cobra.Command {
	var d drainCommand
	cmd := &cobra.Command{
		Use:   "drain (NODE... | -l SELECTOR)",
		Short: "Drain nodes without taking a Bundle's Deployment down",
		Long: `Create a NodeDrain, and show its progress. The controller does the work, so it
goes on if you stop watching. Delete the NodeDrain to cancel it and uncordon.

A pod with an emptyDir volume blocks the drain, unless it has the cluster
autoscaler's safe-to-evict annotations, or you give --delete-emptydir-data.

The exit code is 1 if the drain stalls or times out, or if a dry run finds a
pod that would block.`,
		Example: `  sheaf drain node-1 --dry-run
  sheaf drain node-1 node-2
  sheaf drain -l pool=workers --max-unavailable 2 --wait=false`,
	}
	conn, out := addConnection(cmd), addOutput(cmd, "", "yaml", "json")
	cmd.ValidArgsFunction = conn.complete(corev1.SchemeGroupVersion.WithKind("Node"))
	flags, spec := cmd.Flags(), &d.drain.Spec
	flags.StringVar(&d.drain.Name, "name", "", "name of the NodeDrain (default: generated)")
	flags.StringVarP(&d.selector, "selector", "l", "", "drain the nodes that match this label selector")
	flags.Int32Var(&d.maxConcurrent, "max-concurrent", 1, "nodes being drained at once")
	flags.Int32Var(&d.maxUnavailable, "max-unavailable", 0, "nodes out of service at once (default: 1 with a selector, else no limit)")
	flags.BoolVar(&d.surge, "surge", true, "replace a pod first if its Deployment could not spare it")
	flags.BoolVar(&d.deleteEmptyDir, "delete-emptydir-data", false, "also evict pods that have an emptyDir volume, which deletes its data")
	flags.BoolVar(&d.keepLocalData, "keep-local-data", true, "the opposite of --delete-emptydir-data")
	flags.StringVar((*string)(&spec.ExpectedDrainTime), "expected-drain-time", "", "how long pods may remain before a node has failed (default 8m)")
	flags.StringArrayVar(&spec.IgnoredNamespacePatterns, "ignore-namespace", nil, "leave the pods of namespaces that match this regular expression; may be repeated")
	flags.StringVar((*string)(&spec.Force.After), "force-after", "", "delete pods with no PodDisruptionBudget after this long (default: never)")
	flags.StringVar((*string)(&spec.Force.BudgetedAfter), "force-budgeted-after", "", "delete pods with a PodDisruptionBudget after this long plus the expected time (default: never)")
	flags.BoolVar(&d.dryRun, "dry-run", false, "change nothing, and name each pod that would block, and each outage or loss; with -o, print the NodeDrain")
	flags.BoolVar(&d.wait, "wait", true, "follow the drain until it ends")
	flags.DurationVar(&d.timeout, "timeout", 0, "how long to follow it (default: for ever)")
	cmd.RunE = func(cmd *cobra.Command, nodes []string) error {
		rules, err := d.complete(cmd, nodes)
		if err != nil {
			return err
		} else if d.dryRun && out.format != "" {
			return encode(cmd.OutOrStdout(), out.format, d.drain)
		}
		cluster, err := conn.client()
		if err != nil {
			return err
		}
		return d.run(cmd, conn, cluster, rules, out.format)
	}
	return cmd
}

// complete finishes the NodeDrain from the flags, and checks it.
func (d *drainCommand) complete(cmd *cobra.Command, nodes []string) (_ drain.Rules, err error) {
	spec := &d.drain.Spec
	if (len(nodes) > 0) == (d.selector != "") {
		return drain.Rules{}, errors.New("name the nodes, or give --selector, and not both")
	}
	spec.NodeNames = nodes
	if d.selector != "" {
		spec.NodeSelector, err = parseSelector(d.selector)
		if err != nil {
			return drain.Rules{}, fmt.Errorf("--selector: %w", err)
		}
	}
	if cmd.Flags().Changed("max-concurrent") {
		spec.MaxConcurrent = &d.maxConcurrent
	}
	if cmd.Flags().Changed("max-unavailable") {
		spec.MaxUnavailable = &d.maxUnavailable
	}
	if !d.surge {
		spec.Surge = &d.surge
	}
	if cmd.Flags().Changed("keep-local-data") && cmd.Flags().Changed("delete-emptydir-data") && d.keepLocalData == d.deleteEmptyDir {
		return drain.Rules{}, errors.New("--keep-local-data and --delete-emptydir-data contradict each other; give only one")
	}
	// The field is always set, because an older controller has a different default.
	spec.KeepLocalData = new(d.keepLocalData && !d.deleteEmptyDir)
	d.drain.SetGroupVersionKind(v1.NodeDrainKind)
	if d.drain.Name == "" {
		d.drain.GenerateName = "drain-"
	}
	return drain.Parse(&d.drain)
}

// parseSelector reads a selector as kubectl does. metav1's own parser lacks "!=", and keeps one value of a repeated key.
func parseSelector(text string) (*metav1.LabelSelector, error) {
	requirements, err := labels.ParseToRequirements(text)
	operators := map[selection.Operator]metav1.LabelSelectorOperator{
		selection.Equals: metav1.LabelSelectorOpIn, selection.DoubleEquals: metav1.LabelSelectorOpIn, selection.In: metav1.LabelSelectorOpIn,
		selection.NotEquals: metav1.LabelSelectorOpNotIn, selection.NotIn: metav1.LabelSelectorOpNotIn,
		selection.Exists: metav1.LabelSelectorOpExists, selection.DoesNotExist: metav1.LabelSelectorOpDoesNotExist,
	}
	selector := &metav1.LabelSelector{}
	for _, r := range requirements {
		operator, known := operators[r.Operator()]
		if !known {
			return nil, fmt.Errorf("%q compares numbers, which a NodeDrain cannot", r.String())
		}
		selector.MatchExpressions = append(selector.MatchExpressions, metav1.LabelSelectorRequirement{Key: r.Key(), Operator: operator, Values: r.ValuesUnsorted()})
	}
	return selector, err
}

func (d *drainCommand) run(cmd *cobra.Command, conn connection, cluster client.Client, rules drain.Rules, format string) error {
	var all corev1.NodeList
	if err := cluster.List(cmd.Context(), &all); err != nil {
		return err
	}
	nodes, err := rules.Select(all.Items)
	if err != nil {
		return err
	} else if d.dryRun {
		evictor, err := conn.evictor()
		if err != nil {
			return err
		}
		return forecast(cmd, cluster, evictor, rules, nodes)
	}

	if err := cluster.Create(cmd.Context(), &d.drain); err != nil {
		return err
	}
	say(cmd.ErrOrStderr(), "nodedrain/%s created; to cancel it and uncordon: kubectl delete nodedrain %[1]s", d.drain.Name)
	d.drain.SetGroupVersionKind(v1.NodeDrainKind)
	if !d.wait && format != "" {
		return encode(cmd.OutOrStdout(), format, d.drain)
	} else if !d.wait {
		return nil
	}
	return follow(cmd, d.timeout, func(ctx context.Context, s terminal.Screen) (frame, error) {
		var now v1.NodeDrain
		if err := cluster.Get(ctx, client.ObjectKeyFromObject(&d.drain), &now); err != nil {
			return frame{}, err
		}
		f := drainFrame(s, now)
		now.SetGroupVersionKind(v1.NodeDrainKind)
		if format != "" {
			return encoded(f.state, format, now)
		}
		return f, nil
	})
}
