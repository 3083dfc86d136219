package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"sheaf.dev/sheaf/internal/bundle/plan"
	"sheaf.dev/sheaf/internal/cli/diagram"
	"sheaf.dev/sheaf/internal/cli/validate"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

func newGraphCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "graph (NAME | -f FILE [NAME])",
		Short: "Draw a Bundle's dependencies",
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
			_, b, err = conn.bundle(cmd.Context(), args[0])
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

// pickBundle only warns of mistakes in a Bundle, since a drawing is what helps with a cycle.
func pickBundle(cmd *cobra.Command, files, names []string) (*v1.Bundle, error) {
	bundles, mistakes := readBundles(cmd, files, "")
	for _, mistake := range mistakes {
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
