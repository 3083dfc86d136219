package cli

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"sheaf.dev/sheaf/internal/bundle/diff"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// templateRevision is a line of "sheaf history" for a template.
type templateRevision struct {
	Revision int64  `json:"revision"`
	StoredAt string `json:"storedAt"`
	// Instances counts those that run it.
	Instances int    `json:"instances"`
	State     string `json:"state"`
}

func printTemplateHistory(cmd *cobra.Command, s subject, numbers []string, format string) error {
	ctx, t := cmd.Context(), &v1.BundleTemplate{}
	if err := s.cluster.Get(ctx, s.key, t); err != nil {
		return err
	}
	stored, err := storedRevisions(ctx, s.cluster, t)
	if err != nil {
		return err
	}
	kept := slices.Sorted(maps.Keys(stored))
	if len(numbers) > 0 {
		return printDiff(cmd, numbers, t.Spec.TemplateContent, func(number int64) (v1.TemplateContent, error) {
			if stored[number] == nil {
				return v1.TemplateContent{}, fmt.Errorf("revision %d is not stored; the stored ones are %v", number, kept)
			}
			return stored[number].TemplateContent, nil
		}, diff.Templates)
	}
	instances, err := listInstances(ctx, s.cluster, t)
	if err != nil {
		return err
	}
	running := map[int64]int{}
	for _, in := range instances {
		running[in.Status.TemplateRevision]++
	}
	list, rows := []templateRevision{}, [][]string{{"REVISION", "STORED AT", "INSTANCES", "STATE"}}
	for _, number := range kept {
		r := templateRevision{number, stored[number].CreationTimestamp.UTC().Format(time.RFC3339), running[number], describeRevision(t.Status, stored[number])}
		list, rows = append(list, r), append(rows, []string{fmt.Sprint(number), r.StoredAt, fmt.Sprint(r.Instances), r.State})
	}
	if format != "" {
		return encode(cmd.OutOrStdout(), format, list)
	}
	_, err = fmt.Fprint(cmd.OutOrStdout(), table(rows))
	return err
}

func describeRevision(s v1.BundleTemplateStatus, r *v1.BundleTemplateRevision) string {
	switch newest := r.Revision == s.Revision; {
	case newest && s.Rollout.Reverted:
		return "reverted"
	case newest && s.Rollout.Halted != "":
		return "halted"
	case r.RolledOut:
		return "rolled out"
	case newest:
		return "rolling out"
	}
	return "not rolled out in full"
}
