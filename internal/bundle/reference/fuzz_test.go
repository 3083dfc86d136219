package reference

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func FuzzAPathFindsOneValueOrFailsAndChangesNothing(f *testing.F) {
	for _, seed := range []string{
		"status.host", "{$.status.ports[-1].port}", `status.ports[?(@.name=="b")].port`, "status.ports[0:2:1]", "..host",
		`metadata.labels.app\.kubernetes\.io/name`, "['data']['password']", "status.*", "status.nothing[0]", "status.ports[?(@.port>1)]",
	} {
		f.Add(seed)
	}
	obj, pristine := source(f), source(f)
	f.Fuzz(func(t *testing.T, text string) {
		path, err := ParsePath(text)
		if err != nil {
			return
		}
		require.Equal(t, text, path.String())
		value, err := path.Find(obj)
		require.Equal(t, err == nil, value != nil, "a value or an error, and not both")
		again, _ := path.Find(obj)
		require.Equal(t, value, again)
		require.Equal(t, pristine, obj)
	})
}

func FuzzAnyTextSurvivesSubstitutionAndEscape(f *testing.F) {
	for _, seed := range []string{"", "!{v}", "a!{v}b!{w}", "!!{v}", "!!!{", "!{v", "!{ v }", "$1"} {
		f.Add(seed, "!{v}")
	}
	f.Fuzz(func(t *testing.T, text, value string) {
		substitute := func(obj, values map[string]any) any {
			out, err := Substitute(obj, values)
			require.NoError(t, err)
			return out["key"]
		}
		obj, values := map[string]any{"key": text}, map[string]any{"v": value}
		got := substitute(obj, values)
		require.Equal(t, text, obj["key"], "the input stays as it is")
		if len(Uses(obj)) == 0 {
			require.Equal(t, substitute(obj, nil), got, "Uses names every placeholder")
		}

		quoted := map[string]any{"key": strings.ReplaceAll(text, "!{", "!!{") + "<!{v}"}
		require.Equal(t, text+"<"+value, substitute(quoted, values), "a value is never read again")

		escaped := Escape(obj).(map[string]any)
		require.Equal(t, text, substitute(escaped, nil))
		for _, use := range Uses(escaped) {
			require.False(t, use.Whole, "what is escaped needs no reference")
		}
	})
}
