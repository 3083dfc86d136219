package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"sheaf.dev/sheaf/internal/bundle/plan"
	"sheaf.dev/sheaf/internal/cli/diagram"
	"sheaf.dev/sheaf/internal/cli/validate"
	"sheaf.dev/sheaf/internal/template/expand"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

func newGraphCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "graph ([KIND/]NAME | -f FILE [NAME])",
		Short: "Draw the dependencies of a Bundle, an instance or a template",
		Example: `  sheaf graph -f shop.yaml
  sheaf graph shop -o dot | dot -Tsvg > shop.svg`,
		Args: cobra.MaximumNArgs(1),
	}
	conn, files, out := addConnection(cmd), addFiles(cmd, false), addOutput(cmd, "mermaid", "mermaid", "dot")
	cmd.ValidArgsFunction = conn.complete(v1.BundleKind)
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		var b *v1.Bundle
		switch {
		case len(*files) > 0:
			b, err = pickBundle(cmd, *files, args)
		case len(args) > 0:
			b, err = fetchForGraph(cmd.Context(), conn, args[0])
		default:
			err = errors.New("name a Bundle, or give -f")
		}
		if err != nil {
			return err
		}
		draw := diagram.Mermaid
		if out.format == "dot" {
			draw = diagram.DOT
		}
		_, err = fmt.Fprint(cmd.OutOrStdout(), draw(plan.Compile(b)))
		return err
	}
	return cmd
}

// pickBundle returns the Bundle to draw. Mistakes in it are only warnings, because the drawing helps to find a dependency cycle.
func pickBundle(cmd *cobra.Command, files, names []string) (*v1.Bundle, error) {
	in := readInput(cmd, files, "")
	in.packRecipes(cmd, nil)
	bundles := in.bundles
	for _, t := range in.templates {
		if len(in.bundles) == 0 || len(names) == 1 {
			bundles = append(bundles, outlineOf(t.BundleTemplate))
		}
	}
	for _, mistake := range in.problems(files) {
		if !errors.As(mistake, new(validate.Error)) {
			return nil, mistake
		}
		say(cmd.ErrOrStderr(), "warning: %v", mistake)
	}
	for _, b := range bundles {
		if len(names) == 0 && len(bundles) == 1 || len(names) == 1 && b.Name == names[0] {
			return b, nil
		}
	}
	if len(names) == 1 {
		return nil, fmt.Errorf("the files hold no Bundle %s", names[0])
	}
	return nil, fmt.Errorf("the files hold %d Bundles; name one", len(bundles))
}

func outlineOf(t *v1.BundleTemplate) *v1.Bundle {
	return &v1.Bundle{ObjectMeta: metav1.ObjectMeta{Name: t.Name}, Spec: expand.Compile(t.Spec.TemplateContent).Outline()}
}

func fetchForGraph(ctx context.Context, conn connection, argument string) (*v1.Bundle, error) {
	s, err := conn.subject(argument)
	if err != nil {
		return nil, err
	}
	if !s.isTemplate() {
		return s.bundle(ctx)
	}
	var t v1.BundleTemplate
	err = s.cluster.Get(ctx, s.key, &t)
	return outlineOf(&t), err
}
