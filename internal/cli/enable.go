package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	rbacconfig "k8s.io/client-go/applyconfigurations/rbac/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"sheaf.dev/sheaf/internal/bundle/suggest"
	"sheaf.dev/sheaf/internal/cel"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

const cliManager = "sheaf-cli"

var crdKind = apiextv1.SchemeGroupVersion.WithKind("CustomResourceDefinition")

func roleName(crd string) string { return "sheaf:kind:" + crd }

func newEnableCommand() *cobra.Command {
	var (
		dryRun                bool
		readyWhen, failedWhen string
	)
	cmd := &cobra.Command{
		Use:   "enable CRD",
		Short: "Let Bundles use a custom kind",
		Long: `Let Bundles use a custom kind: annotate its CRD, and create the ClusterRole that
gives the controller rights on it. Everyone who may create a Bundle can then
manage that kind in their namespace.`,
		Example: `  sheaf enable databases.db.example.com
  sheaf enable Database --ready-when 'self.status.phase == "Running"'

  # Print the same, to keep in git
  sheaf enable databases.db.example.com --dry-run -o yaml`,
		Args: cobra.ExactArgs(1),
	}
	conn, out := addConnection(cmd), addOutput(cmd, "", "yaml", "json")
	cmd.ValidArgsFunction = conn.complete(crdKind)
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "change nothing")
	cmd.Flags().StringVar(&readyWhen, "ready-when", "", "CEL over self that says when an object is ready")
	cmd.Flags().StringVar(&failedWhen, "failed-when", "", "CEL over self that says when an object has failed")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		annotations := map[string]string{v1.AnnotationReadyWhen: readyWhen, v1.AnnotationFailedWhen: failedWhen}
		maps.DeleteFunc(annotations, func(_, rule string) bool { return rule == "" })
		for _, rule := range annotations {
			if _, err := cel.CompileRule(rule); err != nil {
				return fmt.Errorf("the rule %q: %w", rule, err)
			}
		}
		annotations[v1.AnnotationEnabled] = "true"
		cluster, crd, err := findCRD(cmd.Context(), conn, args[0])
		if err != nil {
			return err
		}

		role := rbacconfig.ClusterRole(roleName(crd.Name)).WithLabels(map[string]string{v1.LabelAggregate: "true"}).WithRules(
			rbacconfig.PolicyRule().WithAPIGroups(crd.Spec.Group).WithResources(crd.Spec.Names.Plural).WithVerbs("get", "list", "watch", "create", "patch", "delete"))
		optIn := annotated(crd.Name, annotations)
		if !dryRun {
			// The rights come first, so that the watch does not start by failing.
			if err := cluster.Apply(cmd.Context(), role, client.FieldOwner(cliManager), client.ForceOwnership); err != nil {
				return err
			}
			if err := annotate(cmd.Context(), cluster, optIn); err != nil {
				return err
			}
		}
		return reportEnabled(cmd, out.format, dryRun, role, optIn)
	}
	return cmd
}

func reportEnabled(cmd *cobra.Command, format string, dryRun bool, role *rbacconfig.ClusterRoleApplyConfiguration, optIn *metav1.PartialObjectMetadata) error {
	w := cmd.OutOrStdout()
	switch format {
	case "json":
		return encode(w, format, metav1.List{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "List"}, Items: []runtime.RawExtension{raw(role), raw(optIn)}})
	case "yaml":
		if err := encode(w, format, role); err != nil {
			return err
		}
		say(w, "---")
		say(w, "# Only the annotations: merge them into the CRD that you keep, or use this as a patch on it.")
		return encode(w, format, optIn)
	}
	say(w, "clusterrole/%s applied%s", *role.Name, dryRunNote(dryRun))
	say(w, "customresourcedefinition/%s enabled%s", optIn.Name, dryRunNote(dryRun))
	return nil
}

func raw[T any](value T) runtime.RawExtension {
	data, _ := json.Marshal(value) // API types marshal.
	return runtime.RawExtension{Raw: data}
}

func dryRunNote(dryRun bool) string {
	if dryRun {
		return " (dry run)"
	}
	return ""
}

func annotated(crd string, annotations map[string]string) *metav1.PartialObjectMetadata {
	optIn := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Name: crd, Annotations: annotations}}
	optIn.SetGroupVersionKind(crdKind)
	return optIn
}

// annotate merges, so that a rule set earlier stays.
func annotate(ctx context.Context, cluster client.Client, optIn *metav1.PartialObjectMetadata) error {
	return cluster.Patch(ctx, optIn.DeepCopy(), client.RawPatch(types.MergePatchType, raw(optIn).Raw), client.FieldOwner(cliManager))
}

// findCRD takes a CRD's name or, if only one has it, its plural or kind.
func findCRD(ctx context.Context, conn connection, name string) (client.Client, *apiextv1.CustomResourceDefinition, error) {
	cluster, err := conn.client()
	if err != nil {
		return nil, nil, err
	}
	var list apiextv1.CustomResourceDefinitionList
	if err := cluster.List(ctx, &list); err != nil {
		return nil, nil, err
	}
	all, matches := map[string]*apiextv1.CustomResourceDefinition{}, []string(nil)
	for _, crd := range list.Items {
		names := crd.Spec.Names
		all[crd.Name] = &crd
		if slices.Contains([]string{crd.Name, names.Plural, strings.ToLower(names.Kind), strings.ToLower(names.Kind + "." + crd.Spec.Group)}, strings.ToLower(name)) {
			matches = append(matches, crd.Name)
		}
	}
	switch {
	case len(matches) == 0:
		return nil, nil, fmt.Errorf("the cluster has no CustomResourceDefinition %q (built-in kinds need no opt-in)%s", name, suggest.Near(name, maps.Keys(all)))
	case len(matches) > 1:
		return nil, nil, fmt.Errorf("%q could be any of %s; name one", name, strings.Join(matches, ", "))
	case all[matches[0]].Spec.Group == v1.GroupVersion.Group:
		return nil, nil, fmt.Errorf("%s is Sheaf's own: Bundles need no opt-in, and NodeDrains are for administrators", matches[0])
	}
	return cluster, all[matches[0]], nil
}
