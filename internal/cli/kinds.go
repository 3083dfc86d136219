package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"sheaf.dev/sheaf/internal/bundle/data"
	"sheaf.dev/sheaf/internal/bundle/inventory"
	"sheaf.dev/sheaf/internal/bundle/plan"
	"sheaf.dev/sheaf/internal/bundle/readiness"
	"sheaf.dev/sheaf/internal/cli/roles"
	"sheaf.dev/sheaf/internal/kube"
	"sheaf.dev/sheaf/internal/status/verdict"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	"sheaf.dev/sheaf/pkg/watch"
)

// kindRow is the output of "sheaf kinds" for one CRD.
type kindRow struct {
	CRD     string `json:"crd"`
	Kind    string `json:"kind"`
	Enabled bool   `json:"enabled"`
	readiness.Description
	Class   data.Class `json:"class"`
	Bundles []string   `json:"bundles"`
	// Access is empty unless the kind is enabled, and the user can read the ClusterRoles that give it to the controller.
	Access roles.Access `json:"access,omitempty"`
	// Lends are the ClusterRoles with which a namespace editor can do more through a Bundle than directly.
	Lends []roles.Loan `json:"lends,omitempty"`
	// Warnings are about the deprecated API versions that Bundles use.
	Warnings []string `json:"warnings,omitempty"`
}

func (k kindRow) describeAccess() string {
	var lenders []string
	for _, loan := range k.Lends {
		lenders = append(lenders, loan.Role)
	}
	if len(lenders) > 0 {
		return "lends more than edit has: " + strings.Join(lenders, ",")
	}
	return cmp.Or(string(k.Access), "-")
}

func newKindsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "kinds",
		Short:   "List the custom kinds that are opted in, or that Bundles wait for",
		Example: "  sheaf kinds\n  sheaf kinds -o yaml",
		Args:    cobra.NoArgs,
	}
	conn, out := addConnection(cmd), addOutput(cmd, "", "json", "yaml")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		cluster, err := conn.client()
		if err != nil {
			return err
		}
		existing, err := roles.Read(cmd.Context(), cluster)
		if apierrors.IsForbidden(err) {
			say(cmd.ErrOrStderr(), "warning: the access to each kind is not shown, because you may not list ClusterRoles")
		} else if err != nil {
			return err
		}
		kinds, err := listKinds(cmd.Context(), cluster, existing, conn.overrides.Context.Namespace)
		if err != nil {
			return err
		} else if out.format != "" {
			return encode(cmd.OutOrStdout(), out.format, kinds)
		}

		rows := [][]string{{"CRD", "ENABLED", "USED BY", "READY WHEN", "RULE", "CLASS", "ACCESS"}}
		for _, k := range kinds {
			users := cmp.Or(strings.Join(k.Bundles, ","), "-")
			if len(k.Bundles) > 2 {
				users = count(len(k.Bundles), "Bundle")
			}
			for _, warning := range k.Warnings {
				say(cmd.ErrOrStderr(), "warning: %s", warning)
			}
			rows = append(rows, []string{k.CRD, fmt.Sprint(k.Enabled), users, k.ReadyWhen, k.Rule, string(k.Class), k.describeAccess()})
		}
		_, err = fmt.Fprint(cmd.OutOrStdout(), table(rows))
		return err
	}
	return cmd
}

func listKinds(ctx context.Context, cluster client.Reader, existing roles.Cluster, namespace string) ([]kindRow, error) {
	var crds apiextv1.CustomResourceDefinitionList
	if err := cluster.List(ctx, &crds); err != nil {
		return nil, err
	}
	users, err := usersOfKinds(ctx, cluster, namespace)
	if err != nil {
		return nil, err
	}
	rows := []kindRow{}
	for _, crd := range crds.Items {
		kind, _ := watch.KindOf(&crd, "") // One that is not served is still listed.
		row := kindRow{
			CRD: crd.Name, Kind: kind.Kind, Enabled: kube.OptedIn(crd.Name, crd.Annotations),
			Description: readiness.Describe(kube.Kind(kind)), Bundles: append([]string{}, users[kind.GroupKind().WithVersion("")]...),
			Class: data.Of(v1.ResourceStatus{APIVersion: crd.Spec.Group + "/", Kind: kind.Kind}, crd.Annotations),
		}
		for _, version := range crd.Spec.Versions {
			if !version.Deprecated {
				continue
			}
			used, _ := watch.KindOf(&crd, version.Name) // A version that is not served has no warning.
			if bundles := users[used.GroupVersionKind]; used.Deprecation != "" && len(bundles) > 0 {
				row.Warnings = append(row.Warnings, fmt.Sprintf("%s (used by %s)", used.Deprecation, verdict.List(bundles, 3)))
			}
		}
		if row.Enabled {
			row.Access, row.Lends = accessTo(existing, &crd)
		}
		if (row.Enabled || len(row.Bundles) > 0) && crd.Spec.Group != v1.GroupVersion.Group {
			rows = append(rows, row)
		}
	}
	return rows, nil
}

// accessTo returns which Bundles can use an enabled kind, and the controller's roles that allow more on it than the edit role does.
func accessTo(existing roles.Cluster, crd *apiextv1.CustomResourceDefinition) (roles.Access, []roles.Loan) {
	access := existing.AccessTo(resourceOf(crd))
	if crd.Spec.Scope == apiextv1.NamespaceScoped {
		return access, existing.Loans(resourceOf(crd))
	}
	// A Bundle with no account reaches no cluster-scoped object, whatever the controller may do.
	if access != "" {
		access = roles.WatchOnly
	}
	return access, nil
}

// usersOfKinds returns the Bundles, as namespace/name, that declare or still own objects of
// each kind. The key with an empty version has the Bundles of all versions.
func usersOfKinds(ctx context.Context, cluster client.Reader, namespace string) (map[schema.GroupVersionKind][]string, error) {
	var bundles v1.BundleList
	if err := cluster.List(ctx, &bundles, client.InNamespace(namespace)); err != nil {
		return nil, err
	}
	users := map[schema.GroupVersionKind][]string{}
	for _, b := range bundles.Items {
		name := b.Namespace + "/" + b.Name
		for _, r := range slices.AppendSeq(plan.Compile(&b).Declared().Resources, inventory.Objects(b.Status)) {
			for _, kind := range []schema.GroupVersionKind{inventory.KindOf(r), inventory.KindOf(r).GroupKind().WithVersion("")} {
				if known := users[kind]; len(known) == 0 || known[len(known)-1] != name {
					users[kind] = append(known, name)
				}
			}
		}
	}
	return users, nil
}
