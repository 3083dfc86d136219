package explain

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"sheaf.dev/sheaf/internal/bundle/reference"
	"sheaf.dev/sheaf/internal/cli/terminal"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// maxIndent is where the tree stops indenting, so that a long chain fits the screen.
const maxIndent = 8

var styles = map[string]struct {
	mark   string
	colour terminal.Colour
}{
	string(v1.StateReady):      {"✓", terminal.Green},
	string(v1.StateInProgress): {"…", terminal.Yellow},
	string(v1.StateBlocked):    {"·", terminal.Yellow},
	string(v1.StateError):      {"✗", terminal.Red},
	string(v1.StateSkipped):    {"-", terminal.Faint},
	string(v1.StateDeleting):   {"…", terminal.Yellow},
	v1.ConditionReconciling:    {"…", terminal.Yellow},
	string(v1.ReasonSuspended): {"-", terminal.Yellow},
	v1.ConditionStalled:        {"✗", terminal.Red},
}

// Headline gives the Bundle's state, then the root cause and its fix.
func (r Report) Headline(s terminal.Screen) string {
	out := fmt.Sprintf("%s %s is %s", cmp.Or(r.Kind, v1.BundleKind.Kind), terminal.Plain(path.Join(r.Namespace, r.Name)), s.Paint(styles[r.State].colour, r.State))
	if r.Suspended && r.Cause != nil {
		out += " and Suspended"
	}
	if r.TemplateRevision != 0 {
		out += fmt.Sprintf(" at revision %d of its template", r.TemplateRevision)
	}
	if r.Status.Ready != "" {
		out += fmt.Sprintf(" (%s resources ready)", terminal.Plain(r.Status.Ready))
	}
	out += "\n"
	if c := r.Cause; c != nil {
		if c.Since != nil {
			out += "  Not ready since " + c.When() + "\n"
		}
		out += s.Paragraph("  ", c.Reason+": "+c.Message)
		if c.Pod != nil && !strings.Contains(c.Message, c.Pod.String()) {
			out += s.Paragraph("  ", c.Pod.String())
		}
	}
	if c := meta.FindStatusCondition(r.Status.Conditions, v1.ConditionUpToDate); c != nil && c.Status != metav1.ConditionTrue {
		out += s.Paragraph("  ", c.Reason+": "+c.Message)
	}
	return out
}

// When returns Since as a timestamp, or "-". It does not return an age, which would change each time that it is shown.
func (c *Cause) When() string {
	if c == nil || c.Since == nil {
		return "-"
	}
	return c.Since.UTC().Format(time.RFC3339)
}

// Render returns the headline, then the tree of resources with their dependencies below them, then the other sections of the status.
func (r Report) Render(s terminal.Screen) string {
	t := tree{screen: s, byName: map[string]v1.ResourceStatus{}, drawn: map[string]bool{}}
	needed := map[string]bool{}
	for _, resource := range r.Status.Resources {
		t.byName[resource.Name] = resource
		for _, name := range resource.DependsOn {
			needed[name] = true
		}
	}
	t.out.WriteString(r.Headline(s) + "\n")
	for _, resource := range r.Status.Resources {
		if !needed[resource.Name] {
			t.branch(resource, "", "", 0)
		}
	}

	if r.Template != nil {
		t.out.WriteString(describeRollout(r.Template))
	}
	if len(r.Status.Outputs) > 0 {
		t.out.WriteString("\nOutputs\n")
	}
	for _, name := range slices.Sorted(maps.Keys(r.Status.Outputs)) {
		t.note("  ", fmt.Sprintf("%s: %s", name, r.Status.Outputs[name].Raw))
	}
	if fields, _ := reference.Literal(r.Status.Fields).(map[string]any); len(fields) > 0 {
		t.out.WriteString("\nStatus\n")
		for _, name := range slices.Sorted(maps.Keys(fields)) {
			value, _ := json.Marshal(fields[name]) // It was decoded from JSON.
			t.note("  ", fmt.Sprintf("%s: %s", name, value))
		}
	}
	if len(r.Status.DisruptionBudgets) > 0 {
		t.out.WriteString("\nPodDisruptionBudgets\n")
	}
	for _, b := range r.Status.DisruptionBudgets {
		fmt.Fprintf(&t.out, "  %s  %s\n", terminal.Plain(b.Name), terminal.Plain(string(b.State)))
		t.note("    ", b.Message)
	}
	if len(r.Surge) > 0 {
		t.out.WriteString("\nSurge\n")
	}
	for _, p := range r.Surge {
		t.note("  ", p.String())
	}
	if len(r.Moves) > 0 {
		t.out.WriteString("\nPodMoves\n")
	}
	for _, m := range r.Moves {
		fmt.Fprintf(&t.out, "  %s\n", terminal.Plain(fmt.Sprintf("%s  from %s  %s", m.Pod, m.Node, m.Phase)))
		t.note("    ", m.Message)
	}
	if len(r.Status.Pruning) > 0 {
		t.out.WriteString("\nPruning\n")
	}
	for _, resource := range r.Status.Pruning {
		t.line(resource, "", "")
		t.note("  ", resource.Message)
	}
	if len(r.Status.Retained) > 0 {
		t.out.WriteString("\nLeft behind\n")
	}
	for _, ref := range r.Status.Retained {
		fmt.Fprintf(&t.out, "  %s\n", terminal.Plain(path.Join(ref.Kind, ref.Namespace, cmp.Or(ref.Name, "(more)"))))
	}
	return t.out.String()
}

type tree struct {
	out    strings.Builder
	screen terminal.Screen
	byName map[string]v1.ResourceStatus
	drawn  map[string]bool
}

// branch draws a resource and its dependencies. lead is the prefix of the resource's own line, and indent that of the lines below it.
func (t *tree) branch(r v1.ResourceStatus, lead, indent string, depth int) {
	if t.drawn[r.Name] {
		t.line(r, lead, " (above)")
		return
	}
	t.drawn[r.Name] = true
	t.line(r, lead, "")
	rail := "  "
	if len(r.DependsOn) > 0 {
		rail = "│ "
	}
	if r.Reason != v1.ReasonDependenciesNotReady {
		t.note(indent+rail, r.Message)
	}
	if r.ManualEdits != "" {
		t.note(indent+rail, "added by hand: "+r.ManualEdits)
	}
	for i, name := range r.DependsOn {
		fork, rail := "├─", "│ "
		if i == len(r.DependsOn)-1 {
			fork, rail = "└─", "  "
		}
		if depth >= maxIndent {
			rail = ""
		}
		if need, ok := t.byName[name]; ok {
			t.branch(need, indent+fork, indent+rail, depth+1)
		}
	}
}

func (t *tree) line(r v1.ResourceStatus, lead, suffix string) {
	style := styles[string(r.State)]
	object := ""
	if r.Kind != "" {
		object = "  " + t.screen.Paint(terminal.Faint, terminal.Plain(r.Kind+"/"+r.ObjectName))
	}
	fmt.Fprintf(&t.out, "%s%s %s%s  %s%s\n", lead, t.screen.Paint(style.colour, style.mark), t.screen.Paint(terminal.Bold, terminal.Plain(r.Name)),
		object, t.screen.Paint(style.colour, terminal.Plain(string(r.State))), suffix)
}

func (t *tree) note(indent, message string) {
	if message != "" {
		t.out.WriteString(t.screen.Paragraph(indent, message))
	}
}
