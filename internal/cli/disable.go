package cli

import (
	"strings"

	"github.com/spf13/cobra"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"sheaf.dev/sheaf/internal/cli/roles"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

func newDisableCommand() *cobra.Command {
	var dryRun bool
	cmd := &cobra.Command{
		Use:   "disable CRD",
		Short: "Stop Bundles from using a custom kind",
		Long: `Stop Bundles from using a custom kind, and delete the ClusterRoles that enable
or pack made for it, including the one that adds it to the edit role. No object
of the kind is deleted; the Bundles that use it are named, and stall if they have one.`,
		Example: "  sheaf disable databases.db.example.com --dry-run",
		Args:    cobra.ExactArgs(1),
	}
	conn := addConnection(cmd)
	cmd.ValidArgsFunction = conn.complete(crdKind)
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "change nothing")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx := cmd.Context()
		cluster, crds, err := findCRDs(ctx, conn, []string{strings.TrimLeft(args[0], optionalMark)})
		if err != nil {
			return err
		}
		crd := crds[0]
		users, err := usersOfKinds(ctx, cluster, "")
		if err != nil {
			return err
		}
		existing, err := roles.Read(ctx, cluster)
		if err != nil {
			return err
		}
		for _, name := range users[schema.GroupVersionKind{Group: crd.Spec.Group, Kind: crd.Spec.Names.Kind}] {
			say(cmd.ErrOrStderr(), "warning: Bundle %s uses this kind; its objects stay, but are no longer kept as declared", name)
		}
		if dryRun {
			cluster = client.NewDryRunClient(cluster)
		}
		// "false" also overrules smith's annotation.
		if err := annotate(ctx, cluster, annotated(crd.Name, map[string]string{v1.AnnotationEnabled: "false"})); err != nil {
			return err
		}
		say(cmd.OutOrStdout(), "customresourcedefinition/%s disabled%s", crd.Name, dryRunNote(dryRun))
		for _, name := range existing.Made(resourceOf(crd)) {
			if err := cluster.Delete(ctx, &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: name}}); client.IgnoreNotFound(err) != nil {
				return err
			}
			say(cmd.OutOrStdout(), "clusterrole/%s deleted%s", name, dryRunNote(dryRun))
		}
		return nil
	}
	return cmd
}
