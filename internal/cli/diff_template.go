package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"sheaf.dev/sheaf/internal/bundle/diff"
	"sheaf.dev/sheaf/internal/bundle/limit"
	"sheaf.dev/sheaf/internal/cli/terminal"
	"sheaf.dev/sheaf/internal/cli/validate"
	"sheaf.dev/sheaf/internal/template/crd"
	"sheaf.dev/sheaf/internal/template/rollout"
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
	// Held names those of them that a rollback holds.
	Held []string `json:"held,omitempty"`
	// Invalid names each instance that could not run the revision, with the cause.
	Invalid []string `json:"invalid"`
	// Refusals are the mistakes that reject the revision whatever its instances are.
	Refusals []string          `json:"refusals,omitempty"`
	Changes  []*distinctChange `json:"changes"`
	Rollout  string            `json:"rollout,omitempty"`
}

// distinctChange is a change of the same fields in several instances. Diff and Prunes are those of the first.
type distinctChange struct {
	Instances []string `json:"instances"`
	Prunes    []string `json:"prunes,omitempty"`
	Diff      string   `json:"diff"`
}

// loadRevisions returns a template's stored revisions.
func loadRevisions(ctx context.Context, cluster client.Reader, t *v1.BundleTemplate) (rollout.Revisions, error) {
	var all v1.BundleTemplateRevisionList
	err := cluster.List(ctx, &all)
	rs := rollout.Revisions{}
	for i := range all.Items {
		if rollout.Belongs(&all.Items[i], t) {
			rs[all.Items[i].Revision] = rollout.Load(&all.Items[i])
		}
	}
	return rs, err
}

// previewTemplate makes the controller's rehearsal, with the user's own rights.
func previewTemplate(ctx context.Context, cluster client.Reader, t validate.Template) (*templateDiff, error) {
	var stored v1.BundleTemplate
	if err := cluster.Get(ctx, client.ObjectKey{Name: t.Name}, &stored); client.IgnoreNotFound(err) != nil {
		return nil, err
	}
	if stored.Name != "" && !equality.Semantic.DeepEqual(stored.Spec.API, t.Spec.API) {
		return nil, errors.New("spec.api is immutable; create another template for another kind")
	}
	rs, err := loadRevisions(ctx, cluster, t.BundleTemplate)
	if err != nil {
		return nil, err
	}
	instances, err := listInstances(ctx, cluster, t.BundleTemplate)
	if err != nil {
		return nil, err
	}
	candidate := &rollout.Revision{Template: t.Compiled, Digest: rollout.Digest(t.Spec.TemplateContent)}
	d := &templateDiff{NewRevision: rs[stored.Status.Revision] == nil || rs[stored.Status.Revision].Digest != candidate.Digest, Invalid: []string{}, Changes: []*distinctChange{}}
	if !d.NewRevision {
		return d, nil
	}
	// After a restore from a backup, the newest revision is stored, and the status does not name it yet.
	if newest := rs[slices.Max(append(slices.Collect(maps.Keys(rs)), 0))]; newest == nil || newest.Digest != candidate.Digest || newest.Number <= stored.Status.Revision {
		for _, refusal := range t.Compiled.Refusals(crd.Kind(t.Spec.API).GroupKind()) {
			d.Refusals, d.Rejected = append(d.Refusals, refusal.Error()), true
		}
	}
	settings, _ := rollout.ParseSettings(t.Spec.Rollout) // The file has been checked.
	specOf := func(r *rollout.Revision, in rollout.Instance) (v1.BundleSpec, error) {
		return r.Expand(in.Instance, limit.NewMeter(ctx, limit.NewLane(), nil, func() {}))
	}
	inventories := rollout.Inventories(func(name types.NamespacedName) *v1.Bundle {
		var b v1.Bundle
		_ = cluster.Get(ctx, name, &b) // The rehearsal then goes by the spec alone.
		return &b
	})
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
			byWave[settings.Wave(in)]++
			err = cmp.Or(err, d.addChange(in, e, inventories.Lost(in, e), byFields))
		}
	}
	if d.Changed > 0 && !d.Rejected {
		d.Rollout = describePlan(settings, byWave, len(instances))
	}
	return d, err
}

func listInstances(ctx context.Context, cluster client.Reader, t *v1.BundleTemplate) (instances []rollout.Instance, _ error) {
	var definition apiextv1.CustomResourceDefinition
	name := crd.Resource(t.Spec.API).GroupResource().String()
	switch err := cluster.Get(ctx, client.ObjectKey{Name: name}, &definition); {
	case apierrors.IsNotFound(err):
		return nil, nil
	case err == nil && definition.Annotations[v1.AnnotationTemplate] != t.Name:
		return nil, fmt.Errorf("it would stall, because CustomResourceDefinition %s exists and is not this template's", name)
	}
	var list unstructured.UnstructuredList
	list.SetGroupVersionKind(crd.Kind(t.Spec.API))
	if err := cluster.List(ctx, &list); err != nil && !meta.IsNoMatchError(err) {
		return nil, err
	}
	for i := range list.Items {
		instances = append(instances, rollout.InstanceOf(&list.Items[i]))
	}
	rollout.Sort(instances)
	return instances, nil
}

// changedField matches a changed line of a diff, up to its value.
var changedField = regexp.MustCompile(`(?m)^[-+][^:\n]*`)

func (d *templateDiff) addChange(in rollout.Instance, e rollout.Effect, lost []string, byFields map[string]*distinctChange) error {
	text, err := diff.Specs(e.Before, e.After)
	// The items of a loop repeat the same fields.
	fields := fmt.Sprint(sets.List(sets.New(changedField.FindAllString(strings.ReplaceAll(text, in.Name, ""), -1)...)), len(lost) > 0)
	if byFields[fields] == nil {
		byFields[fields] = &distinctChange{Prunes: lost, Diff: text}
		d.Changes = append(d.Changes, byFields[fields])
	}
	byFields[fields].Instances = append(byFields[fields].Instances, in.Key().String())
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

// render is empty if there would be no new revision.
func (d *templateDiff) render(s terminal.Screen, name string) string {
	const listed = 20
	if !d.NewRevision {
		return ""
	}
	var out strings.Builder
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
	if d.Rollout != "" {
		out.WriteString(s.Paragraph("", d.Rollout))
	}
	return out.String()
}
