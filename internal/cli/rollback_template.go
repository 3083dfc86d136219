package cli

import (
	"cmp"
	"context"
	"errors"

	"sheaf.dev/sheaf/internal/bundle/history"
	"sheaf.dev/sheaf/internal/bundle/limit"
	"sheaf.dev/sheaf/internal/template/rollout"
	"sheaf.dev/sheaf/internal/template/templatec"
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
	if err := r.describeRevert(ctx, &t, rs, rs[target]); err != nil || r.dryRun {
		return err
	}
	if err := r.request(ctx, view, history.Request{Generation: t.Generation, Revision: target}); err != nil {
		return err
	}
	say(r.OutOrStdout(), "BundleTemplate %s is halted, and its instances go back to revision %d where they can. Follow them with: sheaf status bundletemplate/%[1]s", t.Name, target)
	return nil
}

// describeRevert names the instances that cannot go back and, in a dry run, those that can.
func (r *rollbackCommand) describeRevert(ctx context.Context, t *v1.BundleTemplate, rs rollout.Revisions, target *rollout.Revision) error {
	instances, err := listInstances(ctx, r.cluster, t)
	if err != nil {
		return err
	}
	settings, err := loadSettings(ctx, r.cluster, t.Spec.Rollout)
	if err != nil {
		return err
	}
	back, stay := 0, 0
	for _, in := range instances {
		if in.Status.TemplateRevision <= target.Number || settings.Skips(in) {
			continue
		}
		if err := cmp.Or(rs.CheckInputs(in, target), r.checkGoingBack(ctx, in, target)); err != nil {
			stay++
			say(r.OutOrStdout(), "%s stays on revision %d: %v", in.Key(), in.Status.TemplateRevision, err)
		} else if back++; r.dryRun {
			say(r.OutOrStdout(), "%s would go from revision %d to %d", in.Key(), in.Status.TemplateRevision, target.Number)
		}
	}
	if back == 0 && stay > 0 && t.Status.Instances.Updated == t.Status.Instances.Total {
		return errors.New("no instance can go back, and no rollout is left to halt; publish a new revision")
	}
	if back+stay == 0 && r.dryRun {
		say(r.OutOrStdout(), "No instance would move, because each is pinned, skipped, or on revision %d or an earlier one.", target.Number)
	}
	return nil
}

// checkGoingBack returns why an instance could not go back to a revision, or nil.
func (r *rollbackCommand) checkGoingBack(ctx context.Context, in rollout.Instance, target *rollout.Revision) error {
	var b v1.Bundle
	spec, err := target.Expand(in.Instance, limit.Alone(ctx))
	if err != nil {
		return err
	}
	// Someone who may not read the Bundle can still ask, and the controller decides.
	if r.cluster.Get(ctx, in.BundleKey(), &b) == nil {
		if by, _ := templatec.Blocker(ctx, r.cluster, &b, in.Status, target.Number, spec); by.Resource != "" {
			return errors.New(history.DescribeBlocker(by))
		}
	}
	return nil
}
