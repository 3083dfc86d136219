package cli

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"sheaf.dev/sheaf/internal/cli/explain"
	"sheaf.dev/sheaf/internal/cli/terminal"
	"sheaf.dev/sheaf/internal/disruption/drain"
	"sheaf.dev/sheaf/internal/disruption/surge"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

func drainFrame(s terminal.Screen, d v1.NodeDrain) frame {
	f := frame{state: v1.ConditionReconciling}
	for _, state := range []string{v1.ConditionReady, v1.ConditionStalled} {
		if meta.IsStatusConditionTrue(d.Status.Conditions, state) && d.Status.ObservedGeneration == d.Generation {
			f.state = state
		}
	}
	var out strings.Builder
	for _, n := range d.Status.Nodes {
		colour := map[v1.NodeState]terminal.Colour{v1.NodeDraining: terminal.Yellow, v1.NodeDrained: terminal.Green, v1.NodeCompleted: terminal.Green, v1.NodeFailed: terminal.Red}[n.State]
		fmt.Fprintf(&out, "%s  %s", terminal.Plain(n.Name), s.Paint(colour, terminal.Plain(string(n.State))))
		if n.Pods > 0 {
			fmt.Fprintf(&out, ", %s to go", count(int(n.Pods), "pod"))
		}
		out.WriteString("\n" + blockerLines(s, n.Blockers))
	}
	f.brief = out.String()
	message := "waiting for the controller; it must run with --enable-drain"
	if ready := meta.FindStatusCondition(d.Status.Conditions, v1.ConditionReady); ready != nil {
		message = ready.Message
	}
	f.full = f.brief + s.Paragraph("", message)
	// While a node is draining, the message repeats the lines above, with counts that change all the time.
	if f.state != v1.ConditionReconciling || !slices.ContainsFunc(d.Status.Nodes, func(n v1.NodeStatus) bool { return n.State == v1.NodeDraining }) {
		f.brief = f.full
	}
	return f
}

func blockerLines(s terminal.Screen, blockers []v1.Blocker) (lines string) {
	for _, b := range blockers {
		lines += s.Paragraph("  ", fmt.Sprintf("%s/%s: %s: %s", b.Namespace, b.Pod, b.Reason, b.Message))
	}
	return lines
}

func forecast(cmd *cobra.Command, cluster client.Client, evictor surge.Evictor, rules drain.Rules, nodes []v1.NodeStatus) (blocked error) {
	s := terminal.NewScreen(cmd.OutOrStdout())
	for _, n := range nodes {
		f, err := drain.DryRun(cmd.Context(), cluster, evictor, rules, n.Name, time.Now())
		if err != nil {
			return err
		}
		blocking := 0
		for _, b := range f.Blockers {
			if b.Reason != v1.ReasonSurging {
				blocking, blocked = blocking+1, errReported
			}
		}
		say(s, "%s: %s to move, %d would block", n.Name, count(f.Pods, "pod"), blocking)
		_, _ = fmt.Fprint(s, blockerLines(s, f.Blockers))
		if len(f.Losses) > 0 {
			say(s, "%s: what its evictions would cost", n.Name)
			_, _ = fmt.Fprint(s, blockerLines(s, f.Losses))
		}
		if len(f.Deployments) > 0 {
			say(s, "%s: which Deployments surge protects", n.Name)
		}
		for _, name := range slices.SortedFunc(maps.Keys(f.Deployments), func(a, b types.NamespacedName) int { return strings.Compare(a.String(), b.String()) }) {
			_, _ = fmt.Fprint(s, s.Paragraph("  ", explain.Protection{Deployment: name.String(), WhyNot: f.Deployments[name]}.String()))
		}
	}
	return blocked
}
