// Package terminal formats output for a terminal. It escapes control characters in text from users and clusters.
package terminal

import (
	"io"
	"os"
	"strconv"
	"strings"
	"unicode"

	"github.com/mitchellh/go-wordwrap"
	"golang.org/x/term"
)

// Plain escapes each character that is not printable, including line breaks, so that a terminal does not interpret it.
func Plain(s string) string {
	var out strings.Builder
	for _, r := range s {
		if unicode.IsGraphic(r) {
			out.WriteRune(r)
		} else {
			out.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		}
	}
	return out.String()
}

// Colour is an SGR code.
type Colour string

// Colours.
const (
	Bold   Colour = "1"
	Faint  Colour = "2"
	Red    Colour = "31"
	Green  Colour = "32"
	Yellow Colour = "33"
)

// Screen is where output goes.
type Screen struct {
	io.Writer
	// Terminal says that the output can be redrawn.
	Terminal bool
	// Width is 0 if lines may be of any length.
	Width, Height int
	colour        bool
}

// NewScreen finds out what w can do. It honours NO_COLOR.
func NewScreen(w io.Writer) Screen {
	if f, ok := w.(*os.File); ok && term.IsTerminal(int(f.Fd())) && os.Getenv("TERM") != "dumb" {
		width, height, _ := term.GetSize(int(f.Fd())) // Unknown is 0.
		return onTerminal(w, width, height)
	}
	return Screen{Writer: w}
}

func onTerminal(w io.Writer, width, height int) Screen {
	return Screen{Writer: w, Terminal: true, Width: width, Height: height, colour: os.Getenv("NO_COLOR") == ""}
}

// Paint returns text in a colour, where colour is wanted.
func (s Screen) Paint(c Colour, text string) string {
	if !s.colour || c == "" {
		return text
	}
	return "\x1b[" + string(c) + "m" + text + "\x1b[0m"
}

// Paragraph returns a message as plain lines that fit the screen, each after indent.
func (s Screen) Paragraph(indent, message string) string {
	message = Plain(message)
	if s.Width > 0 {
		const narrowest = 20
		message = wordwrap.WrapString(message, uint(max(s.Width-len([]rune(indent))-1, narrowest)))
	}
	return indent + strings.ReplaceAll(message, "\n", "\n"+indent) + "\n"
}
