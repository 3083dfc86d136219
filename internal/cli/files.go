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

// readBundles returns the Bundles in files as far as they can be read, and every fault. Other kinds are passed over.
func readBundles(cmd *cobra.Command, files []string, namespace string) (bundles []*v1.Bundle, faults []error) {
	docs, faults := manifest.Read(files, cmd.InOrStdin())
	for _, doc := range docs {
		if validate.Concerns(doc) {
			b, found := validate.Bundle(doc, namespace)
			bundles = append(bundles, b)
			for _, fault := range found {
				faults = append(faults, fault)
			}
		}
	}
	if len(bundles)+len(faults) == 0 {
		faults = append(faults, fmt.Errorf("%s: there is no Bundle; sheaf pack makes one from plain manifests", strings.Join(files, ", ")))
	}
	return bundles, faults
}
