package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"

	"sheaf.dev/sheaf/internal/cli/manifest"
	"sheaf.dev/sheaf/internal/cli/validate"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

func addFiles(cmd *cobra.Command, required bool) *[]string {
	files := cmd.Flags().StringArrayP("filename", "f", nil, "file, folder, or - for standard input; may be repeated")
	utilruntime.Must(cmd.MarkFlagFilename("filename", "yaml", "yml", "json"))
	if required {
		utilruntime.Must(cmd.MarkFlagRequired("filename"))
	}
	return files
}

// readBundles returns the Bundles in files as far as they can be read, and every mistake. Other kinds are passed over.
func readBundles(cmd *cobra.Command, files []string, namespace string) (bundles []*v1.Bundle, mistakes []error) {
	docs, mistakes := manifest.Read(files, cmd.InOrStdin())
	for _, doc := range docs {
		if validate.Concerns(doc) {
			b, found := validate.Bundle(cmd.Context(), doc, namespace)
			bundles = append(bundles, b)
			for _, mistake := range found {
				mistakes = append(mistakes, mistake)
			}
		}
	}
	if len(bundles)+len(mistakes) == 0 {
		mistakes = append(mistakes, fmt.Errorf("%s: there is no Bundle; sheaf pack makes one from plain manifests", strings.Join(files, ", ")))
	}
	return bundles, mistakes
}
