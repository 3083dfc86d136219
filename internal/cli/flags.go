package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"sigs.k8s.io/yaml"

	"sheaf.dev/sheaf/internal/manifest"
	"sheaf.dev/sheaf/internal/text"
	"sheaf.dev/sheaf/internal/validate"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// output is the -o flag.
type output struct {
	format  string
	formats []string
}

func addOutput(cmd *cobra.Command, preset string, formats ...string) *output {
	o := &output{preset, formats}
	cmd.Flags().VarP(o, "output", "o", "output format: "+strings.Join(formats, " or "))
	utilruntime.Must(cmd.RegisterFlagCompletionFunc("output", cobra.FixedCompletions(formats, cobra.ShellCompDirectiveNoFileComp)))
	return o
}

func (o *output) String() string { return o.format }
func (o *output) Type() string   { return "format" }

func (o *output) Set(format string) error {
	if o.format = format; !slices.Contains(o.formats, format) {
		return errors.New("choose " + strings.Join(o.formats, " or "))
	}
	return nil
}

// encode writes a value as JSON or YAML.
func encode[T any](w io.Writer, format string, value T) error {
	if format == "json" {
		encoder := json.NewEncoder(w)
		encoder.SetIndent("", "  ")
		encoder.SetEscapeHTML(false)
		return encoder.Encode(value)
	}
	data, err := yaml.Marshal(value)
	if err == nil {
		_, err = w.Write(data)
	}
	return err
}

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

// say writes one line that may hold others' text.
func say(w io.Writer, format string, args ...any) {
	_, _ = fmt.Fprintln(w, text.Plain(fmt.Sprintf(format, args...)))
}

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}
