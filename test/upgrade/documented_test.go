//go:build upgrade

package upgrade

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/sets"
)

// developerPages are the pages under docs that promise users nothing.
var developerPages = []string{"architecture.md", "development.md", "fault-testing.md", "faults.md"}

// word matches a field, a value, a metric, a command, or a flag with its dashes.
var word = regexp.MustCompile(`[\w-]+`)

// coincidences end the names that no docs have shown, although each of their words is there.
var coincidences = []string{".generated.retry"}

// manual is the set of words in a version's user docs.
type manual sets.Set[string]

func manualOf(text string) manual { return manual(sets.New(word.FindAllString(text, -1)...)) }

// manual reads the README, the pages for users, the examples, and the chart's values.yaml, which is the reference of its values.
func (v version) manual(t *testing.T) manual {
	t.Helper()
	pages := slices.DeleteFunc(v.find(t, "*.md", "docs"), func(path string) bool { return slices.Contains(developerPages, filepath.Base(path)) })
	var all strings.Builder
	for _, path := range slices.Concat(pages, v.find(t, "*.yaml", "examples"), v.find(t, "values.yaml", "deploy"), []string{filepath.Join(v.source, "README.md")}) {
		text, err := os.ReadFile(path)
		require.NoError(t, err)
		all.WriteString(string(text) + "\n")
	}
	return manualOf(all.String())
}

// shows reports whether each word of a name is in the docs. They seldom spell out a whole path, so the words
// may be anywhere, which errs towards keeping a name. A remark in parentheses after the name does not count.
func (m manual) shows(name string) bool {
	name, _, _ = strings.Cut(name, " (")
	return sets.Set[string](m).HasAll(word.FindAllString(name, -1)...) &&
		!slices.ContainsFunc(coincidences, func(end string) bool { return strings.HasSuffix(name, end) })
}

// assertNoneGone fails for each released name that the docs show and that is not current.
func (m manual) assertNoneGone(t *testing.T, released, current sets.Set[string]) {
	t.Helper()
	documented := slices.DeleteFunc(sets.List(released), func(name string) bool { return !m.shows(name) })
	require.NotEmpty(t, documented, "no released name was found in the docs")
	for _, name := range documented {
		if !current.Has(name) {
			t.Errorf("%s was documented, and is gone", name)
		}
	}
}

func TestANameIsDocumentedIfTheDocsHaveEachOfItsWords(t *testing.T) {
	docs := manualOf("A Bundle's `spec.resources` may set `deletionPolicy: Retain`. Run `sheaf drain --dry-run`, and watch `sheaf_bundles{state}`.")
	for name, want := range map[string]bool{
		"Bundle.spec.resources[].deletionPolicy (v1)":          true,
		`Bundle.spec.resources[].deletionPolicy="Retain" (v1)`: true,
		`Bundle.spec.resources[].deletionPolicy="Other" (v1)`:  false,
		"Bundle.spec.resources[].deletion (v1)":                false,
		"Bundle.status.resources (v1)":                         false,
		"sheaf drain --dry-run":                                true,
		"sheaf drain --dry":                                    false,
		"sheaf drain --watch":                                  false,
		"sheaf_bundles (GAUGE)":                                true,
		"sheaf_bundles{state}":                                 true,
		"sheaf_bundles_total (COUNTER)":                        false,
	} {
		assert.Equal(t, want, docs.shows(name), name)
	}
}
