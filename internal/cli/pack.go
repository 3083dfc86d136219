package cli

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/runtime"

	"sheaf.dev/sheaf/internal/cli/manifest"
	"sheaf.dev/sheaf/internal/cli/pack"
	"sheaf.dev/sheaf/internal/cli/recipe"
)

func newPackCommand() *cobra.Command {
	var o pack.Options
	cmd := &cobra.Command{
		Use:   "pack (NAME -f FILE | -f RECIPE)",
		Short: "Turn plain manifests or a Recipe into a Bundle",
		Long: `Turn plain manifests into a Bundle, with the dependencies that they imply.
The hooks, weights and sync waves of Helm and Argo CD become dependencies too.
What cannot be carried over, such as a test hook, is named on standard error.

A Recipe holds the name and the flags, and names a chart, a kustomization or
manifests. It is packed for the cluster, and by default without Secrets' values.`,
		Example: `  sheaf pack shop -n prod -f manifests/ --adopt > shop.yaml
  sheaf pack -f recipe.yaml > shop.yaml`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	conn, files, out := addConnection(cmd), addFiles(cmd, true), addOutput(cmd, "yaml", "yaml", "json")
	cmd.Flag("namespace").Usage = "the namespace of the objects and the Bundle (default: the one that the manifests name)"
	cmd.Flags().BoolVar(&o.Adopt, "adopt", false, "take over the objects that exist already")
	cmd.Flags().StringVar(&o.ServiceAccount, "service-account", "", "the Bundle's service account; it is printed too, with the least permissions")
	cmd.Flags().StringVar(&o.BundleNamespace, "bundle-namespace", "", "a namespace that only administrators edit, for the Bundle and its service account")
	cmd.Flags().BoolVar(&o.ForEditors, "for-editors", false, "add the kinds that are opted in to the edit role, so that any Bundle can use them")
	secrets, crds := &output{formats: []string{"inline", "separate", "omit"}}, &output{"inline", []string{"inline", "separate"}}
	cmd.Flags().Var(secrets, "secrets", "inline, separate to print Secrets beside the Bundle, or omit (default: inline, and omit for a Recipe)")
	cmd.Flags().Var(crds, "crds", "inline, or separate to print CRDs beside the Bundle, opted in")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		o.Name, o.Namespace, o.Secrets, o.CRDs = strings.Join(args, ""), conn.overrides.Context.Namespace, pack.Placement(secrets.format), pack.Placement(crds.format)
		docs, errs := manifest.Read(*files, cmd.InOrStdin())
		if len(errs) > 0 {
			return errors.Join(errs...)
		}
		packAll := packManifests
		if slices.ContainsFunc(docs, recipe.Is) {
			packAll = conn.packOnlyRecipes
		}
		objects, err := packAll(cmd, docs, o)
		if err != nil {
			return err
		}
		return encodeAll(cmd.OutOrStdout(), out.format, objects)
	}
	return cmd
}

func packManifests(cmd *cobra.Command, docs []manifest.Document, o pack.Options) ([]runtime.Object, error) {
	if o.Name == "" {
		return nil, errors.New("give the Bundle a name, as in: sheaf pack shop -f FILE")
	}
	if err := o.Check(); err != nil {
		return nil, err
	}
	packed, err := pack.Pack(docs, o)
	sayNotes(cmd, packed)
	return append(packed.Beside, packed.Bundle), err
}

func sayNotes(cmd *cobra.Command, packed pack.Result) {
	for _, note := range packed.Notes {
		say(cmd.ErrOrStderr(), "note: %s", note)
	}
}

func (c connection) packOnlyRecipes(cmd *cobra.Command, docs []manifest.Document, o pack.Options) (objects []runtime.Object, _ error) {
	if o.Name != "" || slices.ContainsFunc([]string{"adopt", "service-account", "bundle-namespace", "for-editors", "crds"}, cmd.Flags().Changed) {
		return nil, errors.New("a Recipe holds the name and the options itself; give only -f, --secrets, -o and connection flags")
	}
	server, err := c.forRecipes()
	if err != nil {
		return nil, err
	}
	namespace, _, _ := c.Namespace() // The client was made from the same configuration.
	for _, doc := range docs {
		if !recipe.Is(doc) {
			return nil, fmt.Errorf("%s: %s %s stands beside a Recipe; name its file in the Recipe's spec.manifests", doc.At(""), doc.GetKind(), doc.GetName())
		}
		r, err := recipe.Read(doc, namespace)
		if err != nil {
			return nil, err
		}
		packed, err := r.Pack(cmd.Context(), server, cmp.Or(o.Secrets, pack.Omit))
		if sayNotes(cmd, packed); err != nil {
			return nil, err
		}
		objects = append(append(objects, packed.Beside...), packed.Bundle)
	}
	return objects, nil
}
