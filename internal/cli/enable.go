package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	rbacv1 "k8s.io/api/rbac/v1"
	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	rbacconfig "k8s.io/client-go/applyconfigurations/rbac/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"sheaf.dev/sheaf/internal/bundle/plan"
	"sheaf.dev/sheaf/internal/bundle/suggest"
	"sheaf.dev/sheaf/internal/cel"
	"sheaf.dev/sheaf/internal/cli/roles"
	"sheaf.dev/sheaf/internal/kube"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

var crdKind = apiextv1.SchemeGroupVersion.WithKind("CustomResourceDefinition")

func newEnableCommand() *cobra.Command {
	var (
		dryRun, forEditors, watchOnly, holdsData bool
		readyWhen, failedWhen                    string
		groups                                   []string
	)
	cmd := &cobra.Command{
		Use:   "enable (CRD... | --group GROUP | -f FILE)",
		Short: "Let Bundles use a custom kind",
		Long: `Let Bundles use a custom kind: annotate its CRD, and create the ClusterRole that
gives the controller rights on it. An editor can use those rights through a
Bundle, so if the edit role lacks the kind, choose --for-editors or --watch-only.
A cluster-scoped kind is always watch-only. No role that exists is narrowed.`,
		Example: `  sheaf enable databases.db.example.com --for-editors
  sheaf enable Database --watch-only --ready-when 'self.status.phase == "Running"'

  sheaf enable --group cert-manager.io --for-editors
  # Enable every custom kind that a Bundle or a template uses
  sheaf enable -f shop.yaml --for-editors

  # Print the same, to keep in git
  sheaf enable databases.db.example.com --for-editors --dry-run -o yaml`,
	}
	conn, files, out := addConnection(cmd), addFiles(cmd, false), addOutput(cmd, "", "yaml", "json")
	cmd.ValidArgsFunction = conn.complete(crdKind)
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "change nothing")
	cmd.Flags().StringSliceVar(&groups, "group", nil, "enable every kind of this API group")
	cmd.Flags().BoolVar(&forEditors, "for-editors", false, "add the kind to the edit role, so that any Bundle can use it")
	cmd.Flags().BoolVar(&watchOnly, "watch-only", false, "leave the kind to Bundles whose service account may use it")
	cmd.Flags().StringVar(&readyWhen, "ready-when", "", "CEL over self that says when an object is ready")
	cmd.Flags().StringVar(&failedWhen, "failed-when", "", "CEL over self that says when an object has failed")
	cmd.Flags().BoolVar(&holdsData, "holds-data", false, "say whether the kind's objects hold data, and so are retained")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		var choice roles.Access
		switch {
		case forEditors && watchOnly:
			return errors.New("choose --for-editors or --watch-only, and not both")
		case forEditors:
			choice = roles.ForEditors
		case watchOnly:
			choice = roles.WatchOnly
		}
		annotations := map[string]string{v1.AnnotationReadyWhen: readyWhen, v1.AnnotationFailedWhen: failedWhen}
		maps.DeleteFunc(annotations, func(_, rule string) bool { return rule == "" })
		for _, rule := range annotations {
			if _, err := cel.CompileRule(rule); err != nil {
				return fmt.Errorf("the rule %q: %w", rule, err)
			}
		}
		annotations[v1.AnnotationEnabled] = "true"
		if len(annotations) > 1 && (len(args) != 1 || len(*files)+len(groups) > 0) {
			return errors.New("a rule is for one kind, so name just one CRD with it")
		}
		if cmd.Flags().Changed("holds-data") {
			annotations[v1.AnnotationHoldsData] = strconv.FormatBool(holdsData)
		}
		needed, err := kindsIn(cmd, *files)
		if err != nil || len(args)+len(*files)+len(groups) == 0 {
			return cmp.Or(err, errors.New("name a CRD, or give --group or -f"))
		}
		cluster, crds, err := findCRDs(cmd.Context(), conn, append(args, needed...), groups...)
		if err != nil {
			return err
		}
		existing, err := roles.Read(cmd.Context(), cluster)
		if err != nil {
			return err
		}
		all, err := planEnabling(existing, crds, choice, annotations)
		if err != nil {
			return err
		}
		for i, e := range all {
			if !dryRun {
				err = e.apply(cmd.Context(), cluster)
			}
			if err != nil {
				all = all[:i]
				break
			}
		}
		return errors.Join(reportEnabled(cmd, out.format, dryRun, all), err)
	}
	return cmd
}

// enabled is what opts one kind in.
type enabled struct {
	// roles are in the order in which they are applied, so that the controller never has more than the editors.
	roles  []*rbacv1.ClusterRole
	optIn  *metav1.PartialObjectMetadata
	access roles.Access
	// staysOpen says that the kind was to be watch-only, but a role that exists gives it to every Bundle.
	staysOpen bool
	// restored are the annotations that the CRD had lost.
	restored []string
}

// planEnabling fails unless every kind can be enabled. The choice is "" if the user has made none.
func planEnabling(existing roles.Cluster, crds []*apiextv1.CustomResourceDefinition, choice roles.Access, annotations map[string]string) (all []enabled, _ error) {
	var undecided []string
	for _, crd := range crds {
		kind, e := resourceOf(crd), enabled{optIn: annotated(crd.Name, maps.Clone(annotations)), access: cmp.Or(choice, roles.ForEditors)}
		switch {
		case crd.Spec.Scope == apiextv1.ClusterScoped:
			e.access = roles.WatchOnly // A Bundle with no account cannot reach it in any case.
		case choice == roles.ForEditors:
			e.roles = append(e.roles, roles.Editors(kind))
		case choice == roles.WatchOnly:
			e.staysOpen = existing.AccessTo(kind) == roles.ForEditors || len(existing.Loans(kind)) > 0
		case len(existing.EditLacks(kind)) > 0:
			undecided = append(undecided, crd.Name)
		}
		role := existing.Controller(kind, e.access)
		e.keepSettings(crd, role, existing[role.Name].Annotations)
		e.roles = append(e.roles, role)
		all = append(all, e)
	}
	if len(undecided) > 0 {
		return nil, fmt.Errorf("the edit role cannot manage %s, but every editor could through a Bundle; "+
			"choose --for-editors to add that to the edit role, or --watch-only to leave it to Bundles with a service account", strings.Join(undecided, ", "))
	}
	return all, nil
}

// keepSettings copies the kind's rules and class to its role, which outlives the CRD.
// A CRD that has been replaced, and so has lost its opt-in, gets those of the earlier copy back.
func (e *enabled) keepSettings(crd *apiextv1.CustomResourceDefinition, role *rbacv1.ClusterRole, copied map[string]string) {
	for _, key := range []string{v1.AnnotationReadyWhen, v1.AnnotationFailedWhen, v1.AnnotationHoldsData} {
		value := cmp.Or(e.optIn.Annotations[key], crd.Annotations[key])
		if value == "" && copied[key] != "" && crd.Annotations[v1.AnnotationEnabled] == "" {
			value, e.optIn.Annotations[key], e.restored = copied[key], copied[key], append(e.restored, key)
		}
		if value != "" {
			metav1.SetMetaDataAnnotation(&role.ObjectMeta, key, value)
		}
	}
}

func resourceOf(crd *apiextv1.CustomResourceDefinition) schema.GroupResource {
	return schema.GroupResource{Group: crd.Spec.Group, Resource: crd.Spec.Names.Plural}
}

// apply grants the rights first, so that the watch does not start by failing.
func (e enabled) apply(ctx context.Context, cluster client.Client) error {
	for _, wanted := range e.roles {
		var role rbacconfig.ClusterRoleApplyConfiguration
		_ = json.Unmarshal(raw(wanted).Raw, &role) // The two types have the same fields.
		if err := cluster.Apply(ctx, &role, client.ForceOwnership); err != nil {
			return err
		}
	}
	return annotate(ctx, cluster, e.optIn)
}

// kindsIn returns the custom kinds of the Bundles and templates in files, as Kind.group. That of an optional resource has optionalMark.
func kindsIn(cmd *cobra.Command, files []string) ([]string, error) {
	if len(files) == 0 {
		return nil, nil
	}
	in, kinds := readInput(cmd, files, ""), sets.New[string]()
	in.packRecipes(cmd, nil)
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
		access := ", " + string(e.access)
		if e.staysOpen {
			access = ""
			say(cmd.ErrOrStderr(), "warning: %s stays open to every Bundle, because the controller has a role for that and no role is narrowed; "+
				"to make it watch-only, run sheaf disable first, and remove the kind from the controller's other roles", e.optIn.Name)
		}
		for _, role := range e.roles {
			list.Items = append(list.Items, raw(role))
		}
		list.Items = append(list.Items, raw(e.optIn))
		switch format {
		case "yaml":
			if i > 0 {
				say(w, "---")
			}
			err := encodeAll(w, format, e.roles)
			say(w, "---")
			say(w, "# Only the annotations: merge them into the CRD that you keep, or use this as a patch on it.")
			if err := errors.Join(err, encode(w, format, e.optIn)); err != nil {
				return err
			}
		case "":
			for _, role := range e.roles {
				say(w, "clusterrole/%s applied%s", role.Name, dryRunNote(dryRun))
			}
			say(w, "customresourcedefinition/%s enabled%s%s", e.optIn.Name, access, dryRunNote(dryRun))
			if len(e.restored) > 0 {
				say(w, "customresourcedefinition/%s has %s again%s", e.optIn.Name, strings.Join(e.restored, ", "), dryRunNote(dryRun))
			}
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
	return cluster.Patch(ctx, optIn.DeepCopy(), client.RawPatch(types.MergePatchType, raw(optIn).Raw))
}

// findCRDs finds all the CRDs or none, so that a typo changes nothing.
func findCRDs(ctx context.Context, conn connection, names []string, groups ...string) (_ client.Client, crds []*apiextv1.CustomResourceDefinition, _ error) {
	cluster, err := conn.client()
	if err != nil {
		return nil, nil, err
	}
	var list apiextv1.CustomResourceDefinitionList
	if err := cluster.List(ctx, &list); err != nil {
		return nil, nil, err
	}
	var errs []error
	for _, group := range groups {
		before := len(names)
		for _, crd := range list.Items {
			if crd.Spec.Group == group {
				names = append(names, crd.Name)
			}
		}
		if len(names) == before {
			errs = append(errs, fmt.Errorf("the cluster has no CustomResourceDefinition in the API group %q", group))
		}
	}
	for _, name := range names {
		name, optional := strings.CutPrefix(name, optionalMark)
		name = name[strings.LastIndex(name, "/")+1:] // "kubectl get -o name" puts the kind before it.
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
