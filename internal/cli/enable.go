package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	rbacconfig "k8s.io/client-go/applyconfigurations/rbac/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"sheaf.dev/sheaf/internal/bundle/plan"
	"sheaf.dev/sheaf/internal/bundle/suggest"
	"sheaf.dev/sheaf/internal/cel"
	"sheaf.dev/sheaf/internal/kube"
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
		Use:   "enable (CRD... | -f FILE)",
		Short: "Let Bundles use a custom kind",
		Long: `Let Bundles use a custom kind: annotate its CRD, and create the ClusterRole that
gives the controller rights on it. Everyone who may create a Bundle can then
manage that kind in their namespace.`,
		Example: `  sheaf enable databases.db.example.com
  sheaf enable Database --ready-when 'self.status.phase == "Running"'

  # Enable every custom kind that a Bundle or a template uses
  sheaf enable -f shop.yaml

  # Print the same, to keep in git
  sheaf enable databases.db.example.com --dry-run -o yaml`,
	}
	conn, files, out := addConnection(cmd), addFiles(cmd, false), addOutput(cmd, "", "yaml", "json")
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
		if len(annotations) > 1 && (len(args) != 1 || len(*files) > 0) {
			return errors.New("a rule is for one kind, so name just one CRD with it")
		}
		needed, err := kindsIn(cmd, *files)
		if err != nil || len(args)+len(*files) == 0 {
			return cmp.Or(err, errors.New("name a CRD, or give -f"))
		}
		cluster, crds, err := findCRDs(cmd.Context(), conn, append(args, needed...))
		if err != nil {
			return err
		}
		var done []enabled
		for _, crd := range crds {
			e := enabled{rbacconfig.ClusterRole(roleName(crd.Name)).WithLabels(map[string]string{v1.LabelAggregate: "true"}).WithRules(
				rbacconfig.PolicyRule().WithAPIGroups(crd.Spec.Group).WithResources(crd.Spec.Names.Plural).WithVerbs("get", "list", "watch", "create", "patch", "delete")),
				annotated(crd.Name, annotations)}
			if !dryRun {
				err = e.apply(cmd.Context(), cluster)
			}
			if err != nil {
				break
			}
			done = append(done, e)
		}
		return errors.Join(reportEnabled(cmd, out.format, dryRun, done), err)
	}
	return cmd
}

// enabled is what opts one kind in.
type enabled struct {
	role  *rbacconfig.ClusterRoleApplyConfiguration
	optIn *metav1.PartialObjectMetadata
}

// apply grants the rights first, so that the watch does not start by failing.
func (e enabled) apply(ctx context.Context, cluster client.Client) error {
	var role rbacconfig.ClusterRoleApplyConfiguration
	_ = json.Unmarshal(raw(e.role).Raw, &role) // A copy takes the server's answer.
	if err := cluster.Apply(ctx, &role, client.FieldOwner(cliManager), client.ForceOwnership); err != nil {
		return err
	}
	return annotate(ctx, cluster, e.optIn)
}

// kindsIn returns the custom kinds of the Bundles and templates in files, as Kind.group. That of an optional resource has optionalMark.
func kindsIn(cmd *cobra.Command, files []string) ([]string, error) {
	if len(files) == 0 {
		return nil, nil
	}
	in, kinds := readInput(cmd, files, ""), sets.New[string]()
	if errs := in.problems(files); len(errs) > 0 {
		return nil, errors.Join(errs...)
	}
	for _, t := range in.templates {
		in.bundles = append(in.bundles, outlineOf(t.BundleTemplate))
	}
	for _, b := range in.bundles {
		for _, r := range plan.Compile(b).Resources {
			switch name := r.Kind.GroupKind().String(); {
			case kube.BuiltinGroup(r.Kind.Group), r.Kind.Group == v1.GroupVersion.Group:
			case r.Optional:
				kinds.Insert(optionalMark + name)
			default:
				kinds.Insert(name)
			}
		}
	}
	return sets.List(kinds), nil
}

// optionalMark starts the name of a CRD that may be absent.
const optionalMark = "?"

func reportEnabled(cmd *cobra.Command, format string, dryRun bool, done []enabled) error {
	w := cmd.OutOrStdout()
	list := metav1.List{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "List"}}
	for i, e := range done {
		list.Items = append(list.Items, raw(e.role), raw(e.optIn))
		switch format {
		case "yaml":
			if i > 0 {
				say(w, "---")
			}
			err := encode(w, format, e.role)
			say(w, "---")
			say(w, "# Only the annotations: merge them into the CRD that you keep, or use this as a patch on it.")
			if err := errors.Join(err, encode(w, format, e.optIn)); err != nil {
				return err
			}
		case "":
			say(w, "clusterrole/%s applied%s", *e.role.Name, dryRunNote(dryRun))
			say(w, "customresourcedefinition/%s enabled%s", e.optIn.Name, dryRunNote(dryRun))
		}
	}
	if format == "json" {
		return encode(w, format, list)
	}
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

// findCRDs finds all the CRDs or none, so that a typo changes nothing.
func findCRDs(ctx context.Context, conn connection, names []string) (_ client.Client, crds []*apiextv1.CustomResourceDefinition, _ error) {
	cluster, err := conn.client()
	if err != nil {
		return nil, nil, err
	}
	var list apiextv1.CustomResourceDefinitionList
	if err := cluster.List(ctx, &list); err != nil {
		return nil, nil, err
	}
	var errs []error
	for _, name := range names {
		name, optional := strings.CutPrefix(name, optionalMark)
		switch crd, err := findCRD(list, name); {
		case err != nil && !optional:
			errs = append(errs, err)
		case err == nil && !slices.ContainsFunc(crds, func(other *apiextv1.CustomResourceDefinition) bool { return other.Name == crd.Name }):
			crds = append(crds, crd)
		}
	}
	return cluster, crds, errors.Join(errs...)
}

// findCRD takes a CRD's name or, if only one has it, its plural or kind.
func findCRD(list apiextv1.CustomResourceDefinitionList, name string) (*apiextv1.CustomResourceDefinition, error) {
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
		return nil, fmt.Errorf("the cluster has no CustomResourceDefinition %q (built-in kinds need no opt-in)%s", name, suggest.Near(name, maps.Keys(all)))
	case len(matches) > 1:
		return nil, fmt.Errorf("%q could be any of %s; name one", name, strings.Join(matches, ", "))
	case all[matches[0]].Spec.Group == v1.GroupVersion.Group:
		return nil, fmt.Errorf("%s is Sheaf's own: Bundles need no opt-in, and NodeDrains are for administrators", matches[0])
	}
	return all[matches[0]], nil
}
