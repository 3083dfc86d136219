package shallow

import (
	"encoding/json"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"sheaf.dev/sheaf/internal/bundle/limit"
)

func TestOnlyWhatIsTooDeepIsCut(t *testing.T) {
	nested := func(levels int, inner string) string {
		return strings.Repeat(`{"a":[`, levels/2) + inner + strings.Repeat("]}", levels/2)
	}
	const tricky = `"[{\\\"}]\\"`
	cut := func(text string) string {
		out, err := io.ReadAll(&cutter{ReadCloser: io.NopCloser(iotest.OneByteReader(strings.NewReader(text)))})
		require.NoError(t, err)
		return string(out)
	}
	assert.Equal(t, nested(Intact, tricky), cut(nested(Intact, tricky)))

	var items []any
	require.NoError(t, json.Unmarshal([]byte(cut("["+nested(20_000, tricky)+`, "after"]`)), &items))
	assert.Equal(t, "after", items[1])
	levels, _ := limit.Nesting(items[0])
	assert.Greater(t, levels, Intact, "a reader can tell that it was cut")
}
