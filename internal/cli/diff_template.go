package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"sheaf.dev/sheaf/internal/bundle/diff"
	"sheaf.dev/sheaf/internal/bundle/limit"
	"sheaf.dev/sheaf/internal/cli/explain"
	"sheaf.dev/sheaf/internal/cli/terminal"
	"sheaf.dev/sheaf/internal/cli/validate"
	"sheaf.dev/sheaf/internal/template/crd"
	"sheaf.dev/sheaf/internal/template/rollout"
	"sheaf.dev/sheaf/internal/template/trial"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// templateDiff is what a change of a template would do to its instances.
type templateDiff struct {
	// NewRevision says that the content differs from the newest revision.
	NewRevision bool `json:"newRevision"`
	Rejected    bool `json:"rejected"`
	Unchanged   int  `json:"unchanged"`
	Changed     int  `json:"changed"`
	// LoseObjects counts those of the changed instances from which an object would be pruned.
	LoseObjects int `json:"loseObjects"`
	// Pinned counts the instances that would stay on their revision.
	Pinned int `json:"pinned"`
	// Held names the instances that stay on their revision because they are rolled back. Pinned counts them too.
	Held []string `json:"held,omitempty"`
	// Invalid names each instance that could not run the revision, with the cause.
	Invalid []string `json:"invalid"`
	// Refusals are the mistakes in the template, and the API server's answer, that reject the revision.
	Refusals []string          `json:"refusals,omitempty"`
	Changes  []*distinctChange `json:"changes"`
	Rollout  string            `json:"rollout,omitempty"`
	// API is the diff of spec.api.
	API       string             `json:"api,omitempty"`
	Rehearsal v1.RehearsalCounts `json:"rehearsal"`
	// KeptDefaults say which instances a change of a default does not reach.
	KeptDefaults []string `json:"keptDefaults,omitempty"`
}

// distinctChange is a change of the same fields in several instances. Diff and Prunes are those of the first.
type distinctChange struct {
	Instances []string `json:"instances"`
	Prunes    []string `json:"prunes,omitempty"`
	Diff      string   `json:"diff"`
}

// previewTemplate runs the same rehearsal as the controller, with the user's own permissions.
func previewTemplate(ctx context.Context, cluster client.Reader, dryRun diff.Cluster, t validate.Template) (d *templateDiff, err error) {
	stored := &v1.BundleTemplate{}
	if err := cluster.Get(ctx, client.ObjectKey{Name: t.Name}, stored); apierrors.IsNotFound(err) {
		stored.Name, stored.Spec.API = t.Name, t.Spec.API
	} else if err != nil {
		return nil, err
	}
	if crd.Kind(stored.Spec.API).GroupKind() != crd.Kind(t.Spec.API).GroupKind() || stored.Spec.API.Plural != t.Spec.API.Plural {
		return nil, errors.New("the kind, group and plural of spec.api are immutable; create another template for another kind")
	}
	rs, err := loadRevisions(ctx, cluster, stored)
	if err != nil {
		return nil, err
	}
	instances, err := listInstances(ctx, cluster, stored)
	if err != nil {
		return nil, err
	}
	candidate := &rollout.Revision{Template: t.Compiled, Digest: rollout.Digest(t.Spec.TemplateContent)}
	d = &templateDiff{NewRevision: rs[stored.Status.Revision] == nil || rs[stored.Status.Revision].Digest != candidate.Digest, Invalid: []string{}, Changes: []*distinctChange{}}
	if d.API, err = diff.Unified(crd.AcceptedAPI(stored), t.Spec.API); err != nil || !d.NewRevision {
		return d, err
	}
	// After a restore from a backup, the newest revision is stored, and the status does not name it yet.
	if newest := rs[slices.Max(append(slices.Collect(maps.Keys(rs)), 0))]; newest == nil || newest.Digest != candidate.Digest || newest.Number <= stored.Status.Revision {
		for _, refusal := range t.Compiled.Refusals(crd.Kind(t.Spec.API).GroupKind()) {
			d.Refusals, d.Rejected = append(d.Refusals, refusal.Error()), true
		}
	}
	d.KeptDefaults = rs.KeptDefaults(candidate, instances)
	settings, err := loadSettings(ctx, cluster, t.Spec.Rollout)
	if err != nil {
		return nil, err
	}
	server := trial.Server{Bundles: cluster, For: func(types.NamespacedName) (diff.Cluster, error) { return dryRun, nil }}
	return d, d.rehearse(ctx, server, rs, candidate, settings, instances)
}

func (d *templateDiff) rehearse(ctx context.Context, server trial.Server, rs rollout.Revisions, candidate *rollout.Revision, settings rollout.Settings, instances []rollout.Instance) (err error) {
	specOf := func(r *rollout.Revision, in rollout.Instance) (v1.BundleSpec, error) {
		return r.Expand(in.Instance, limit.Alone(ctx))
	}
	inventories := rollout.Inventories(func(name types.NamespacedName) *v1.Bundle {
		var b v1.Bundle
		_ = server.Bundles.Get(ctx, name, &b) // If the Bundle cannot be read, the rehearsal uses only the spec.
		return &b
	})
	var changing []rollout.Changing
	byFields, byWave := map[string]*distinctChange{}, make([]int, settings.Waves())
	for _, in := range instances {
		switch e := rs.Rehearse(ctx, in, candidate, specOf, inventories); {
		case e.Invalid != nil:
			d.Invalid, d.Rejected = append(d.Invalid, fmt.Sprintf("%s: %v", in.Key(), e.Invalid)), d.Rejected || e.Rejects()
		case in.Status.Held:
			d.Pinned, d.Held = d.Pinned+1, append(d.Held, in.Key().String())
		case settings.Skips(in):
			d.Pinned++
		case !e.Changed:
			d.Unchanged++
		default:
			c := rollout.Changing{Instance: in, Signature: e.Signature(in)}
			if byWave[settings.Wave(in)]++; e.NeedsTrial(in) {
				changing = append(changing, c)
			}
			err = cmp.Or(err, d.addChange(c, e, inventories.Lost(in, e), byFields))
		}
	}
	if d.Changed == 0 || d.Rejected {
		return err
	}
	answer := server.Run(ctx, changing, func(in rollout.Instance) rollout.Effect {
		return rollout.Compare(in, rs[in.Status.TemplateRevision], candidate, specOf)
	})
	if d.Rehearsal, d.Rejected = answer.RehearsalCounts, answer.Refusal != ""; d.Rejected {
		d.Refusals = append(d.Refusals, answer.Refusal)
	} else {
		d.Rollout = describePlan(settings, byWave, len(instances))
	}
	return err
}

func (d *templateDiff) addChange(c rollout.Changing, e rollout.Effect, lost []string, byFields map[string]*distinctChange) (err error) {
	fields := fmt.Sprint(c.Signature.Fields, len(lost) > 0)
	if byFields[fields] == nil {
		byFields[fields] = &distinctChange{Prunes: lost}
		byFields[fields].Diff, err = diff.Specs(e.Before, e.After)
		d.Changes = append(d.Changes, byFields[fields])
	}
	byFields[fields].Instances = append(byFields[fields].Instances, c.Key().String())
	d.Changed++
	if len(lost) > 0 {
		d.LoseObjects++
	}
	return err
}

func describePlan(s rollout.Settings, byWave []int, total int) string {
	text := fmt.Sprintf("One instance goes first, alone; then at most %d at once", s.MaxConcurrent(total))
	if len(byWave) > 1 {
		text += ", in waves of " + strings.ReplaceAll(strings.Trim(fmt.Sprint(byWave), "[]"), " ", ", ")
	}
	text += fmt.Sprintf(". Each must stay Ready for %s. If one stalls or takes more than %s, the rollout halts", s.Soak, s.Timeout)
	if s.Reverts {
		text += " and is reverted"
	}
	if s.Paused {
		text += ". The rollout is paused"
	}
	return text + "."
}

// render is empty if neither the revision nor the API would change.
func (d *templateDiff) render(s terminal.Screen, name string) string {
	const listed = 20
	var out strings.Builder
	if d.API != "" {
		fmt.Fprintf(&out, "%s %s\n%s\n", s.Paint(terminal.Yellow, "change"), s.Paint(terminal.Bold, terminal.Plain("spec.api of BundleTemplate "+name)), paintDiff(s, "  ", d.API))
	}
	if !d.NewRevision {
		return out.String()
	}
	for _, c := range d.Changes {
		fmt.Fprintf(&out, "%s %s\n", s.Paint(terminal.Yellow, "change"), s.Paint(terminal.Bold, terminal.Plain(count(len(c.Instances), "instance")+", such as "+c.Instances[0])))
		if len(c.Prunes) > 0 {
			out.WriteString(s.Paragraph("  # ", "prunes "+strings.Join(c.Prunes, ", ")))
		}
		out.WriteString(paintDiff(s, "  ", c.Diff) + "\n")
	}
	for _, cause := range d.Refusals {
		fmt.Fprintf(&out, "%s %s\n", s.Paint(terminal.Red, "rejected"), terminal.Plain(cause))
	}
	for _, cause := range d.Invalid[:min(len(d.Invalid), listed)] {
		fmt.Fprintf(&out, "%s %s\n", s.Paint(terminal.Red, "invalid"), terminal.Plain(cause))
	}
	for _, name := range d.Held[:min(len(d.Held), listed)] {
		fmt.Fprintf(&out, "%s %s is rolled back, and stays on its revision until that ends\n", s.Paint(terminal.Yellow, "held"), terminal.Plain(name))
	}
	fmt.Fprintf(&out, "BundleTemplate %s: a new revision; %d unchanged, %d changed, %d invalid, %d would lose an object, %d pinned\n",
		terminal.Plain(name), d.Unchanged, d.Changed, len(d.Invalid), d.LoseObjects, d.Pinned)
	for _, note := range d.KeptDefaults {
		out.WriteString(s.Paragraph("", "warning: "+note))
	}
	out.WriteString(explain.Unchecked(d.Rehearsal))
	if d.Rollout != "" {
		out.WriteString(s.Paragraph("", d.Rollout))
	}
	return out.String()
}
