package cli

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"sheaf.dev/sheaf/internal/bundle/limit"
	"sheaf.dev/sheaf/internal/bundle/plan"
)

func newRenderCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "render -f FILE...",
		Short: "Print the Bundle of each instance, with no cluster",
		Long: `Print the Bundle of each instance. The files must hold its template too.

With --objects, print the plain manifests of those Bundles and of any others.
A value that only a cluster knows is its reference's example or default, or
else stays a placeholder.`,
		Example: `  sheaf render -f template.yaml -f shop.yaml
  sheaf render -f template.yaml -f tenants/ --objects`,
	}
	files, out := addFiles(cmd, true), addOutput(cmd, "yaml", "yaml", "json")
	namespace := cmd.Flags().StringP("namespace", "n", metav1.NamespaceDefault, "namespace of instances that name none")
	objects := cmd.Flags().Bool("objects", false, "print the objects of each Bundle instead")
	cmd.RunE = func(cmd *cobra.Command, more []string) error {
		paths := append(*files, more...)
		in := readInput(cmd, paths, *namespace)
		if errs := in.problems(paths); len(errs) > 0 {
			return errors.Join(errs...)
		}
		if len(in.bundles) == 0 {
			return fmt.Errorf("%s: there is no instance of %s; add one with another -f", strings.Join(paths, ", "), in.templates[0].Spec.API.Kind)
		}
		if !*objects {
			return encodeAll(cmd.OutOrStdout(), out.format, in.bundles)
		}
		var manifests []map[string]any
		for _, b := range in.bundles {
			simulated, err := plan.Compile(b).Simulate(limit.Alone(cmd.Context()), nil)
			if err != nil {
				return fmt.Errorf("the Bundle %s: %w", b.Name, err)
			}
			manifests = append(manifests, simulated.Manifests.InOrderOf(b)...)
		}
		return encodeAll(cmd.OutOrStdout(), out.format, manifests)
	}
	return cmd
}
