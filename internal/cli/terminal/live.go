package terminal

import (
	"fmt"
	"regexp"
	"strings"
)

var colourCode = regexp.MustCompile("\x1b\\[[0-9]*m")

// Live shows output that changes. On a terminal, it redraws the frame. Otherwise it prints only the lines that the previous frame did not have.
type Live struct {
	Screen
	last string
	rows int
}

// Show shows a frame of whole lines.
func (l *Live) Show(frame string) {
	if frame == l.last {
		return
	}
	l.erase()
	for line := range strings.Lines(frame) {
		if !l.Terminal && strings.Contains("\n"+l.last, "\n"+line) {
			continue
		}
		rows := 1 + max(len([]rune(colourCode.ReplaceAllString(line, "")))-2, 0)/max(l.Width, 1)
		// What has scrolled away cannot be erased.
		if l.Terminal && l.Height > 0 && l.rows+rows >= l.Height {
			break
		}
		l.rows += rows
		_, _ = fmt.Fprint(l, line)
	}
	l.last = frame
}

// Finish shows the last frame in full.
func (l *Live) Finish(frame string) {
	l.erase()
	_, _ = fmt.Fprint(l, frame)
}

func (l *Live) erase() {
	if l.Terminal && l.rows > 0 {
		_, _ = fmt.Fprintf(l, "\x1b[%dF\x1b[J", l.rows)
	}
	l.rows = 0
}
