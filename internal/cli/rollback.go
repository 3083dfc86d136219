package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/wait"

	"sheaf.dev/sheaf/internal/bundle/execute"
	"sheaf.dev/sheaf/internal/bundle/history"
	"sheaf.dev/sheaf/internal/cli/terminal"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

type rollbackCommand struct {
	*cobra.Command
	conn connection
	subject
	to            int64
	force, dryRun bool
	timeout       time.Duration
}

func newRollbackCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "rollback [KIND/]NAME",
		Short: "Run an earlier revision of a Bundle in place of its spec",
		Long: `Run an earlier revision of a Bundle. The spec is not edited, so a GitOps tool
has nothing to undo. A new spec ends the rollback. No rollback runs a Job or
deletes data.

With bundletemplate/NAME, the rollout halts, and the instances go back to the
last revision that rolled out in full before the newest one.

The command returns when the controller has begun the rollback, or refused it.`,
		Example: `  sheaf rollback shop --dry-run
  sheaf rollback shop
  sheaf rollback shop --to 3 --force
  sheaf rollback bundletemplate/webapp`,
		Args: cobra.ExactArgs(1),
	}
	r := &rollbackCommand{Command: cmd, conn: addConnection(cmd)}
	cmd.ValidArgsFunction = r.conn.complete(v1.BundleKind)
	cmd.Flags().Int64Var(&r.to, "to", 0, "the revision to run (default: the one before what runs now)")
	cmd.Flags().BoolVar(&r.force, "force", false, "go back although a migration has run")
	cmd.Flags().BoolVar(&r.dryRun, "dry-run", false, "show what would change, and change nothing")
	cmd.Flags().DurationVar(&r.timeout, "timeout", time.Minute, "how long to wait for the controller's answer")
	cmd.RunE = func(cmd *cobra.Command, args []string) error { return r.run(cmd.Context(), args[0]) }
	return cmd
}

func (r *rollbackCommand) run(ctx context.Context, name string) error {
	s, err := r.conn.subject(name)
	if err != nil {
		return err
	}
	r.subject = s
	b, _, err := s.view(ctx)
	if err != nil {
		return err
	} else if s.isTemplate() {
		return r.revertTemplate(ctx, b)
	}
	target, err := r.choose(b)
	switch {
	case err != nil:
		return err
	case target.Revision == b.Status.RolledBackTo:
		say(r.OutOrStdout(), "%s %s is rolled back to revision %d already.", b.Kind, b.Name, target.Revision)
		return nil
	case r.dryRun:
		return r.preview(ctx, target.Revision)
	case r.force && r.isInstance():
		own := b.Name
		if found, err := r.bundle(ctx); err == nil {
			own = found.Name
		}
		return fmt.Errorf("only the Bundle of an instance can be forced back; run: sheaf rollback %s -n %s --to %d --force", own, b.Namespace, target.Revision)
	}
	if err := r.request(ctx, b, history.Request{Generation: b.Generation, Revision: target.Revision, Force: r.force}); err != nil {
		return err
	}
	say(r.OutOrStdout(), "%s %s is rolling back to revision %d. Follow it with: sheaf status %s -n %s", b.Kind, b.Name, target.Revision, name, b.Namespace)
	if b.Spec.Suspend {
		say(r.OutOrStdout(), "The Bundle is suspended, so no object changes until you run sheaf resume.")
	}
	return nil
}

func (r *rollbackCommand) choose(b *v1.Bundle) (v1.Revision, error) {
	switch previous := history.Previous(b, b.Status); {
	case len(b.Status.History) == 0:
		return previous, errors.New(noHistory(b))
	case r.Flags().Changed("to"):
		return history.Find(b.Status, r.to)
	case previous.Revision == 0:
		return previous, fmt.Errorf("the history has no revision before the one that runs; see sheaf history %s", b.Name)
	default:
		return previous, nil
	}
}

func (r *rollbackCommand) preview(ctx context.Context, revision int64) error {
	b, err := r.bundle(ctx)
	if err != nil {
		return err
	}
	spec, err := readRevision(ctx, r.cluster, b, revision)
	if err != nil {
		return err
	}
	target, _ := history.Find(b.Status, revision) // It has just been read.
	cluster, err := r.conn.dryRun(r.cluster)
	if err != nil {
		return err
	}
	result, err := cluster.Change(ctx, b, history.Restore(b, revision, spec))
	if err != nil {
		return err
	}
	text := bundleDiff{Namespace: b.Namespace, Name: b.Name, Result: result}.render(terminal.NewScreen(r.OutOrStdout()))
	_, _ = fmt.Fprint(r.OutOrStdout(), cmp.Or(text, "No object would change.\n"))
	by, err := execute.Blocker(ctx, r.cluster, b, target.Generation, history.Any)
	switch {
	case result.Refusal() != "":
		return fmt.Errorf("the rollback to revision %d would be refused: %s", target.Revision, result.Refusal())
	case by.Resource != "" && !r.force:
		return fmt.Errorf("the rollback to revision %d would be refused without --force: %s", target.Revision, history.DescribeBlocker(by))
	}
	return err
}

// request sets the annotation, and waits for the answer. It withdraws a request that is refused, which would otherwise stall the Bundle.
func (r *rollbackCommand) request(ctx context.Context, b *v1.Bundle, request history.Request) error {
	text := request.String()
	// The controller acts on each value only once. To repeat a value, remove the annotation and wait until the controller has seen that.
	if b.Annotations[v1.AnnotationRollback] == text {
		if err := r.annotate(ctx, nil); err != nil {
			return err
		}
	}
	err := r.await(ctx, b, request, func(s v1.RollbackStatus) bool { return s.Accepted != text && s.Refused != text && s.Expired != text })
	if err == nil {
		err = r.annotate(ctx, &text)
	}
	if err == nil {
		err = r.await(ctx, b, request, func(s v1.RollbackStatus) bool { return s.Accepted == text || s.Refused == text })
	}
	if err != nil || b.Status.Rollback.Accepted == text {
		return err
	}
	return errors.Join(errors.New(b.Status.Rollback.Refusal), r.annotate(ctx, nil))
}

func (r *rollbackCommand) annotate(ctx context.Context, value *string) error {
	quoted, _ := json.Marshal(value) // A string marshals.
	return r.patch(ctx, `{"metadata":{"annotations":{%q:%s}}}`, v1.AnnotationRollback, quoted)
}

// await reads the Bundle into b until its status is as wanted.
func (r *rollbackCommand) await(ctx context.Context, b *v1.Bundle, request history.Request, done func(v1.RollbackStatus) bool) error {
	err := wait.PollUntilContextTimeout(ctx, followInterval/2, r.timeout, true, func(ctx context.Context) (bool, error) {
		now, _, err := r.view(ctx)
		if err != nil {
			return false, err
		}
		*b = *now
		if b.Generation != request.Generation {
			return false, errors.New("the spec has just changed, so the rollback does not apply; look at the Bundle, and try again")
		}
		return done(b.Status.Rollback), nil
	})
	if wait.Interrupted(err) {
		return fmt.Errorf("the controller has not answered; check that Sheaf is running. It acts on the annotation %s when it can", v1.AnnotationRollback)
	}
	return err
}
