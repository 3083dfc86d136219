package cli

import (
	"cmp"
	"context"
	"errors"

	"sheaf.dev/sheaf/internal/bundle/history"
	"sheaf.dev/sheaf/internal/template/rollout"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// revertTemplate asks for the instances of a template to go back. view has the template's metadata.
func (r *rollbackCommand) revertTemplate(ctx context.Context, view *v1.Bundle) error {
	if r.force {
		return errors.New("a template cannot be forced back; use --force on the Bundle of each instance that stays blocked")
	}
	var t v1.BundleTemplate
	if err := r.cluster.Get(ctx, r.key, &t); err != nil {
		return err
	}
	rs, err := loadRevisions(ctx, r.cluster, &t)
	if err != nil {
		return err
	}
	target := cmp.Or(r.to, rs.StableBefore(t.Status.Revision))
	if err := rs.CheckRevert(t.Status.Revision, target); err != nil {
		return err
	}
	if r.dryRun {
		return r.previewRevert(ctx, &t, target)
	}
	if err := r.request(ctx, view, history.Request{Generation: t.Generation, Revision: target}); err != nil {
		return err
	}
	say(r.OutOrStdout(), "The instances of BundleTemplate %s are going back to revision %d. Follow them with: sheaf status bundletemplate/%[1]s", t.Name, target)
	return nil
}

func (r *rollbackCommand) previewRevert(ctx context.Context, t *v1.BundleTemplate, target int64) error {
	instances, err := listInstances(ctx, r.cluster, t)
	if err != nil {
		return err
	}
	settings, _ := rollout.ParseSettings(t.Spec.Rollout) // The template reports an error.
	back := 0
	for _, in := range instances {
		if in.Status.TemplateRevision > target && !settings.Skips(in) {
			back++
			say(r.OutOrStdout(), "%s would go from revision %d to %d", in.Key(), in.Status.TemplateRevision, target)
		}
	}
	say(r.OutOrStdout(), "%s would go back, except where a migration has run since.", count(back, "instance"))
	return nil
}
