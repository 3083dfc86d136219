package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"sigs.k8s.io/yaml"

	"sheaf.dev/sheaf/internal/cli/terminal"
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
	o.format = format
	if !slices.Contains(o.formats, format) {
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

// encodeAll writes a stream of documents.
func encodeAll[T any](w io.Writer, format string, values []T) error {
	for i, value := range values {
		if i > 0 && format != "json" {
			say(w, "---")
		}
		if err := encode(w, format, value); err != nil {
			return err
		}
	}
	return nil
}

// say writes one line. It escapes control characters, because the text may come from a file or a cluster.
func say(w io.Writer, format string, args ...any) {
	_, _ = fmt.Fprintln(w, terminal.Plain(fmt.Sprintf(format, args...)))
}

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}

// table aligns rows in columns, and escapes control characters as say does.
func table(rows [][]string) string {
	var out strings.Builder
	w := tabwriter.NewWriter(&out, 0, 0, 3, ' ', 0)
	for _, row := range rows {
		for i := range row {
			row[i] = terminal.Plain(row[i])
		}
		_, _ = fmt.Fprintln(w, strings.Join(row, "\t"))
	}
	_ = w.Flush() // A Builder never fails.
	return out.String()
}
