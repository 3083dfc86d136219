package expand

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"sheaf.dev/sheaf/internal/bundle/limit"
	"sheaf.dev/sheaf/internal/bundle/reference"
	"sheaf.dev/sheaf/internal/cel"
)

// text is a string with placeholders.
type text struct {
	at    *field.Path
	place place
	parts []part
}

// part is a literal, an expression or a reference.
type part struct {
	literal    string
	expression *cel.Expression
	// reference is left for the Bundle. It is made by the read, if there is one.
	reference string
	read      *read
}

func (c compiler) text(s string, at *field.Path, p place) node {
	pieces, err := scan(s)
	if err != nil {
		c.fail(at, "%w", err)
	}
	t := text{at: at, place: p}
	for _, found := range pieces {
		ref, isPath := parseResourcePath(found.text)
		switch {
		case !found.placeholder:
			t.parts = append(t.parts, part{literal: found.text})
		case p >= inObject && c.resource.declares(found.text):
			t.parts = append(t.parts, part{reference: found.text})
		case p >= inObject && isPath && c.loopOf(ref.Resource) == nil:
			source := map[string]any{"name": ref.Name, "resource": ref.Resource, "path": ref.Path, "optional": ref.Optional || c.resource == c.status}
			c.resource.links = append(c.resource.links, c.link(source, at))
			t.parts = append(t.parts, part{reference: ref.Name})
		case p >= inObject:
			t.parts = append(t.parts, c.placeholder(at, found.text, p))
		default:
			t.parts = append(t.parts, part{expression: c.expression(at, found.text)})
		}
	}
	return t
}

func (r *resource) declares(reference string) bool {
	return reference != "" && slices.ContainsFunc(r.links, func(l link) bool { return l.name == reference })
}

func (t text) render(x *expansion) (any, error) {
	value, err := t.build(x)
	if err != nil {
		return nil, Error{t.at.String(), err}
	}
	return value, nil
}

func (t text) build(x *expansion) (any, error) {
	// The text since the last reference is escaped as a whole, since two parts can make a !{ together.
	var done, pending strings.Builder
	for _, p := range t.parts {
		value, known, err := x.valueOf(p)
		switch {
		case err != nil:
			return nil, err
		case !known && strings.HasSuffix(pending.String(), "!"):
			return nil, fmt.Errorf("the text before !{%s} ends in !, which would make that placeholder literal", p.reference)
		case !known:
			done.WriteString(t.escape(pending.String()) + "!{" + p.reference + "}")
			pending.Reset()
			continue
		case value == nil && (p.reference != "" || x.inStatus):
			return absent{}, nil
		case t.place == inNestedBundle && p.expression != nil && canMakePlaceholder(value):
			return nil, errors.New("a value with ! or { could become a placeholder of the nested Bundle")
		case len(t.parts) == 1 && t.place != inRule:
			return t.whole(value), x.charge(limit.Size(value))
		}
		written, err := t.write(pending.String(), p, value)
		if err := cmp.Or(err, x.charge(len(written))); err != nil {
			return nil, err
		}
		pending.WriteString(written)
	}
	return done.String() + t.escape(pending.String()), nil
}

// write returns a value as the part of a longer string that follows before.
func (t text) write(before string, p part, value any) (string, error) {
	written, scalar := reference.Text(value)
	_, isText := value.(string)
	switch {
	case value == nil:
		return "", errors.New("an absent value cannot be part of a longer string; use .orValue(...)")
	case !scalar:
		return "", errors.New("a list or a map cannot be part of a longer string")
	case t.place != inRule || p.expression == nil || !isText:
		return written, nil
	case endsInString(before):
		return quoteInRule(written), nil
	}
	return `"` + quoteInRule(written) + `"`, nil
}

func (t text) escape(s string) string {
	if t.place < inObject {
		return s
	}
	return strings.ReplaceAll(s, "!{", "!!{")
}

// whole returns the value of a placeholder that is the entire string, so the value keeps
// its type. It returns a copy, because the value may be shared.
func (t text) whole(value any) any {
	switch value := value.(type) {
	case nil:
		return absent{}
	case string:
		return t.escape(value)
	case []any:
		items := []any{}
		for _, item := range value {
			if item != nil {
				items = append(items, t.whole(item))
			}
		}
		return items
	case map[string]any:
		out := map[string]any{}
		for key, item := range value {
			if item != nil {
				out[key] = t.whole(item)
			}
		}
		return out
	}
	return value
}

func canMakePlaceholder(value any) (can bool) {
	walkStrings(value, nil, func(s string, _ *field.Path) {
		can = can || strings.Contains(s, "!{") || strings.HasSuffix(s, "!") || strings.HasPrefix(s, "{")
	})
	return can
}
