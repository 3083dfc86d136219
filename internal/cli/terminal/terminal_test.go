package terminal

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestWhatATerminalWouldActOnIsSpeltOut(t *testing.T) {
	t.Parallel()
	assert.Equal(t, `é "a" \x1b[2J\r\n\u009b\u202e`, Plain("é \"a\" \x1b[2J\r\n\u009b\u202e"))
}

func TestColourIsOnlyForATerminalWithoutNoColor(t *testing.T) {
	t.Setenv("TERM", "xterm")
	t.Setenv("NO_COLOR", "")
	assert.Equal(t, "\x1b[31ma\x1b[0m", onTerminal(nil, 80, 24).Paint(Red, "a"))
	file, err := os.Create(t.TempDir() + "/out")
	require.NoError(t, err)
	defer file.Close()
	assert.Equal(t, "a", NewScreen(file).Paint(Red, "a"))

	t.Setenv("NO_COLOR", "1")
	assert.Equal(t, "a", onTerminal(nil, 80, 24).Paint(Red, "a"))
}

func TestAParagraphFitsTheScreen(t *testing.T) {
	t.Parallel()
	assert.Equal(t, "  one two three four five\n  six\n", Screen{Width: 27}.Paragraph("  ", "one two three four five six"))
}

func TestATerminalIsRedrawnAndALogGetsOnlyNewLines(t *testing.T) {
	t.Parallel()
	for terminal, want := range map[bool]string{true: "a\nb\n\x1b[2F\x1b[Ja\nc\n", false: "a\nb\nc\n"} {
		var out strings.Builder
		live := Live{Screen: Screen{Writer: &out, Terminal: terminal, Width: 80, Height: 24}}
		for _, frame := range []string{"a\nb\n", "a\nb\n", "a\nc\n"} {
			live.Show(frame)
		}
		assert.Equal(t, want, out.String())
	}
}
