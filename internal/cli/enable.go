package cli

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"sheaf.dev/sheaf/internal/cel"
	"sheaf.dev/sheaf/internal/cli/roles"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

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
