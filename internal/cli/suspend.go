package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// newPatchCommand returns a command that changes its subject, and then says what it has done.
func newPatchCommand(cmd *cobra.Command, done string, change func(context.Context, subject) error) *cobra.Command {
	conn := addConnection(cmd)
	cmd.Args, cmd.ValidArgsFunction = cobra.ExactArgs(1), conn.complete(v1.BundleKind)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		s, err := conn.subject(args[0])
		if err != nil {
			return err
		}
		if manager, err := s.managedBy(cmd.Context()); err != nil {
			return err
		} else if manager.kind != s.kind {
			return fmt.Errorf("%s is an object of the Bundle %s; name that", args[0], manager.key)
		}
		if err := change(cmd.Context(), s); err != nil {
			return err
		}
		say(cmd.OutOrStdout(), "%s %s %s", s.kind.Kind, s.key.Name, done)
		return nil
	}
	return cmd
}

func newSuspendCommand() *cobra.Command {
	return newPatchCommand(&cobra.Command{
		Use:   "suspend [KIND/]NAME",
		Short: "Stop Sheaf from writing a Bundle's objects, or pause a template's rollout",
		Long: `Set a Bundle's spec.suspend, or the spec.rollout.paused of bundletemplate/NAME.
Flux leaves the field alone, which it does not do for one that kubectl has set.`,
		Example: "  sheaf suspend shop",
	}, "is suspended", func(ctx context.Context, s subject) error { return s.setSuspended(ctx, "true") })
}

func newResumeCommand() *cobra.Command {
	return newPatchCommand(&cobra.Command{
		Use:     "resume [KIND/]NAME",
		Short:   "Undo sheaf suspend",
		Example: "  sheaf resume shop",
	}, "is resumed", func(ctx context.Context, s subject) error { return s.setSuspended(ctx, "null") })
}

func newRetryCommand() *cobra.Command {
	return newPatchCommand(&cobra.Command{
		Use:   "retry [KIND/]NAME",
		Short: "Run failed Jobs again, end a rollback, or go on with a halted rollout",
		Long: `Give the annotation sheaf.dev/retry of a Bundle, an instance or a template a new
value. It also lets Sheaf replace data or a generated key that the status reports
as lost, so read sheaf status first.`,
		Example: "  sheaf retry shop\n  sheaf retry bundletemplate/webapp",
	}, "is retried", func(ctx context.Context, s subject) error {
		return s.patch(ctx, `{"metadata":{"annotations":{%q:%q}}}`, v1.AnnotationRetry, time.Now().UTC().Format(time.RFC3339Nano))
	})
}

func (s subject) setSuspended(ctx context.Context, value string) error {
	if s.isTemplate() {
		return s.patch(ctx, `{"spec":{"rollout":{"paused":%s}}}`, value)
	}
	obj := s.object()
	if err := s.cluster.Get(ctx, s.key, obj); err != nil {
		return err
	}
	// The instance controller would undo the change at once.
	if s.isInstance() || obj.GetAnnotations()[v1.AnnotationInstance] != "" && len(obj.GetOwnerReferences()) > 0 {
		return fmt.Errorf("the template writes the spec of an instance's Bundle, so only an input of the template can suspend that; to keep the instance out of rollouts, annotate it with %s", v1.AnnotationTemplateRevision)
	}
	return s.patch(ctx, `{"spec":{"suspend":%s}}`, value)
}

func (s subject) patch(ctx context.Context, format string, args ...any) error {
	return s.cluster.Patch(ctx, s.object(), client.RawPatch(types.MergePatchType, fmt.Appendf(nil, format, args...)))
}
