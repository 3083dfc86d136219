package manifest_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"sheaf.dev/sheaf/internal/cli/manifest"
)

const (
	clean  = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: café\ndata:\n  name: café\n  text: |\n    a/b\n    😀\n"
	asJSON = `{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "caf\u00e9"}, "data": {"name": "café", "text": "a/b\n😀\n"}}`
)

func TestFilesAsPeopleSaveThemReadLikeCleanOnes(t *testing.T) {
	t.Parallel()
	crlf := strings.ReplaceAll(clean, "\n", "\r\n")
	utf16 := func(order unicode.Endianness) string {
		text, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(crlf)
		require.NoError(t, err)
		return text
	}
	want := map[string]any{
		"apiVersion": "v1", "kind": "ConfigMap", "metadata": map[string]any{"name": "café"},
		"data": map[string]any{"name": "café", "text": "a/b\n😀\n"},
	}
	for name, text := range map[string]string{
		"clean":                clean,
		"CRLF":                 crlf,
		"a byte-order mark":    "\ufeff" + clean,
		"UTF-16LE":             utf16(unicode.LittleEndian),
		"UTF-16BE":             utf16(unicode.BigEndian),
		"comments":             "# above\n" + strings.Replace(clean, "v1", "v1 # beside", 1) + "# below\n",
		"empty documents":      "---\n---\n# nothing\n---\n" + clean + "---\n",
		"anchors":              strings.NewReplacer("metadata:", "metadata: &m", "data:\n  name: café", "data:\n  <<: *m").Replace(clean),
		"JSON":                 asJSON,
		"JSON with tabs":       strings.ReplaceAll(asJSON, ", ", ",\n\t"),
		"JSON that is escaped": strings.NewReplacer("/", `\/`, "😀", `\ud83d\ude00`).Replace(asJSON),
		"a List":               `{"apiVersion": "v1", "kind": "List", "items": [` + asJSON + `]}`,
	} {
		docs, errs := manifest.Parse("f", strings.NewReader(text))
		if assert.Empty(t, errs, name) && assert.Len(t, docs, 1, name) {
			assert.Equal(t, want, docs[0].Object, name)
		}
	}
}

func TestAFieldHasItsLineInTheFile(t *testing.T) {
	t.Parallel()
	docs, errs := manifest.Parse("f", strings.NewReader(clean+"---\napiVersion: v1\nkind: List\nitems:\n- apiVersion: v1\n  kind: Secret\n  data:\n    a.b: c\n"))
	require.Empty(t, errs)
	assert.Equal(t, "f:4", docs[0].At("metadata.name"))
	assert.Equal(t, "f:3", docs[0].At("metadata.absent"))
	assert.Equal(t, "f:17", docs[1].At("data.a.b"))
}

// endless would never let a reader finish that has no limit.
type endless struct{}

func (endless) Read(p []byte) (int, error) { return copy(p, strings.Repeat("#", len(p))), nil }

func TestAFilePastALimitIsRefused(t *testing.T) {
	t.Parallel()
	_, errs := manifest.Parse("f", endless{})
	require.Len(t, errs, 1)
	require.ErrorContains(t, errs[0], "limit of 8 MiB")

	var laughs strings.Builder
	laughs.WriteString("a0: &a0 " + strings.Repeat("ha", 500) + "\n")
	for i := range 30 {
		fmt.Fprintf(&laughs, "a%d: &a%[1]d [*a%d, *a%[2]d, *a%[2]d]\n", i+1, i)
	}
	for text, want := range map[string]string{
		"a: " + strings.Repeat("[", 101) + strings.Repeat("]", 101): "f:1: the nesting is deeper than the limit of 100",
		"a: &a [*a]":    "limit of 100",
		laughs.String(): "the anchors expand past",
		clean + clean:   `f:10: key "apiVersion" stands on line 1 already`,
		"- a":           "f:1: this document is not a Kubernetes object",
		"a: b\n\tc: d":  "f:2: ",
	} {
		docs, errs := manifest.Parse("f", strings.NewReader(text))
		assert.Empty(t, docs)
		require.Len(t, errs, 1)
		assert.ErrorContains(t, errs[0], want)
	}
}
