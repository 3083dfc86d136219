package expand

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"sheaf.dev/sheaf/internal/bundle/drift"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// piece is a part of a string: literal text, or what stands in one placeholder.
type piece struct {
	text        string
	placeholder bool
}

var errUnclosed = errors.New("a !{ is not closed; write !!{ for a literal !{")

// scan splits a string at its placeholders. Braces in an expression's strings, and those that pair up, do not end it.
func scan(s string) (pieces []piece, err error) {
	var literal strings.Builder
	flush := func() {
		if literal.Len() > 0 {
			pieces = append(pieces, piece{text: literal.String()})
			literal.Reset()
		}
	}
	for {
		before, after, found := strings.Cut(s, "!{")
		literal.WriteString(before)
		switch {
		case !found:
			flush()
			return pieces, nil
		case strings.HasSuffix(before, "!"):
			literal.WriteString("{")
			s = after
			continue
		}
		end := ClosingBrace(after)
		if end < 0 {
			return nil, errUnclosed
		}
		flush()
		pieces, s = append(pieces, piece{strings.TrimSpace(after[:end]), true}), after[end+1:]
	}
}

// ClosingBrace returns the position of the brace that ends an expression, or -1.
func ClosingBrace(s string) int {
	for at, depth := 0, 0; at >= 0 && at < len(s); {
		switch s[at] {
		case '"', '\'':
			at = endOfString(s, at)
			continue
		case '{':
			depth++
		case '}':
			if depth == 0 {
				return at
			}
			depth--
		}
		at++
	}
	return -1
}

// endOfString returns the position after the CEL string that starts at a quote, or -1 if it does not end.
func endOfString(s string, start int) int {
	quote := s[start : start+1]
	if strings.HasPrefix(s[start:], strings.Repeat(quote, 3)) {
		quote = strings.Repeat(quote, 3)
	}
	raw := start > 0 && (s[start-1] == 'r' || s[start-1] == 'R')
	for at := start + len(quote); at < len(s); at++ {
		if strings.HasPrefix(s[at:], quote) {
			return at + len(quote)
		}
		if s[at] == '\\' && !raw {
			at++
		}
	}
	return -1
}

// endsInString reports whether a piece of CEL ends inside a string.
func endsInString(s string) bool {
	for at := 0; at >= 0; {
		next := strings.IndexAny(s[at:], `"'`)
		if next < 0 {
			return false
		}
		at = endOfString(s, at+next)
	}
	return true
}

// quoteInRule writes text so that it can only be a part of a CEL string. It never writes a quote.
func quoteInRule(text string) string {
	var out strings.Builder
	for _, r := range text {
		if r < ' ' || strings.ContainsRune("\"'\\", r) {
			fmt.Fprintf(&out, `\x%02x`, r)
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}

var (
	pathStep  = regexp.MustCompile(`\.\??([-\w]+)|\[\??(\d+)\]|\[\??"([-\w./]+)"\]|\[\??'([-\w./]+)'\]`)
	plainPath = regexp.MustCompile(`^resources(?:` + pathStep.String() + `){2,}$`)
	dashed    = regexp.MustCompile(`^resources\.([-\w]+)(\.metadata\.name(space)?)$`)
)

// withQuotedResource makes CEL of a plain path to an object's name, whose resource may have a dash.
func withQuotedResource(source string) string {
	return dashed.ReplaceAllString(source, `resources["$1"]$2`)
}

// parseResourcePath turns a plain path such as resources.db.status.host into a reference. With a ? in it, that is optional.
func parseResourcePath(text string) (ref v1.Reference, isPath bool) {
	if !plainPath.MatchString(text) {
		return ref, false
	}
	for i, step := range pathStep.FindAllStringSubmatch(text, -1) {
		switch key := step[1] + step[3] + step[4]; {
		case i == 0:
			ref.Resource = key + step[2]
		case key == "":
			ref.Path += "[" + step[2] + "]"
		default:
			ref.Path += "." + strings.ReplaceAll(key, ".", `\.`)
		}
	}
	ref.Path, ref.Name, ref.Optional = strings.TrimPrefix(ref.Path, "."), text, strings.Contains(text, "?")
	if strings.ContainsAny(text, "[?") || len(text) > validation.DNS1123SubdomainMaxLength {
		ref.Name = "resources." + drift.Digest(text)
	}
	return ref, true
}
