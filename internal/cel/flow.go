package cel

import (
	"cmp"
	"encoding/json"
	"maps"
	"regexp"
	"slices"

	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/utils/ptr"
)

// Flow describes all the values that an expression can give, and where free inputs reach them. An input is
// free if it can be any text. A Flow is never changed once it is made, and nil stands for no value.
type Flow struct {
	// whole names a free input that can be all of the text. The text of a list is that of its items, joined.
	whole string
	// part names a free input that is somewhere in the value.
	part string
	// blank says that the text can be empty.
	blank bool
	// texts are values that it can have, and inexact says that it can have others.
	texts   []string
	inexact bool

	items  []*Flow
	fields map[string]*Flow
	// keys and values describe the entries of a map that are not in fields.
	keys, values *Flow
	// open is set if the value can have any shape, and describes all that it then holds.
	open *Flow
	// size counts the flows that it holds, at any depth.
	size int
}

// Fixed describes a value that is not empty, and that no free input reaches.
func Fixed() *Flow { return &Flow{inexact: true} }

// Text describes one of these texts.
func Text(texts ...string) *Flow { return &Flow{texts: texts, blank: slices.Contains(texts, "")} }

// FreeText describes an input that can be any text.
func FreeText(input string) *Flow {
	return &Flow{whole: input, part: input, blank: input != "", inexact: true}
}

// anything describes a value of any shape, in which each text comes from the input, if one is named.
func anything(input string) *Flow {
	f := FreeText(input)
	f.open = f
	return f
}

// ListOf describes a list that has these items.
func ListOf(items ...*Flow) *Flow {
	f := Joined(items...)
	f.items = items
	return f.measure()
}

// anyListOf describes a list of any length.
func anyListOf(items ...*Flow) *Flow {
	item := cmp.Or(Either(items...), Fixed())
	return (&Flow{whole: item.whole, blank: true, inexact: true, items: items}).measure()
}

// Entry describes one entry of a map.
type Entry struct{ Key, Value *Flow }

// MapOf describes a map that has these entries.
func MapOf(entries ...Entry) *Flow {
	f := &Flow{inexact: true, fields: map[string]*Flow{}}
	for _, e := range entries {
		names, exact := e.Key.Texts()
		for _, name := range names {
			f.fields[name] = Either(f.fields[name], e.Value)
		}
		if !exact {
			f.keys, f.values = Either(f.keys, e.Key), Either(f.values, e.Value)
		}
	}
	return f.measure()
}

// Joined describes texts that are written one after another.
func Joined(parts ...*Flow) *Flow {
	f := &Flow{blank: true, inexact: true}
	for _, p := range parts {
		p = cmp.Or(p, Fixed())
		whole := ""
		switch {
		case f.whole != "" && (p.blank || p.whole != ""):
			whole = f.whole
		case f.blank:
			whole = p.whole
		}
		f.whole, f.part, f.blank = whole, cmp.Or(f.part, p.part), f.blank && p.blank
	}
	return f
}

// Either describes a value that can be any of these.
func Either(choices ...*Flow) (f *Flow) {
	for _, g := range choices {
		if f == nil || g == nil || f == g {
			f = cmp.Or(f, g)
			continue
		}
		both := &Flow{
			whole: cmp.Or(f.whole, g.whole), part: cmp.Or(f.part, g.part), blank: f.blank || g.blank, inexact: f.inexact || g.inexact,
			texts: slices.Compact(slices.Sorted(slices.Values(slices.Concat(f.texts, g.texts)))),
			items: slices.Concat(f.items, g.items), fields: map[string]*Flow{},
			keys: Either(f.keys, g.keys), values: Either(f.values, g.values), open: cmp.Or(f.open, g.open),
		}
		for _, name := range slices.Concat(f.Names(), g.Names()) {
			if _, done := both.fields[name]; !done {
				both.fields[name] = Either(f.Field(name), g.Field(name))
			}
		}
		f = both.measure()
	}
	return f
}

func (f *Flow) measure() *Flow {
	held := slices.Concat(f.items, []*Flow{f.keys, f.values})
	for _, name := range f.Names() {
		held = append(held, f.fields[name])
	}
	for _, h := range held {
		if h != nil {
			f.part, f.size = cmp.Or(f.part, h.part), f.size+h.size+1
		}
	}
	return f
}

// Bounded replaces a very large Flow with one that allows any shape. Otherwise a chain of values that each use
// the previous one twice would take exponential time to follow.
func (f *Flow) Bounded() *Flow {
	const largest = 1 << 13
	if f != nil && f.size > largest {
		return anything(f.part)
	}
	return f
}

// FlowOf describes the values that a schema allows. name is how an expression reads them.
func FlowOf(s *apiextv1.JSONSchemaProps, name string) *Flow {
	switch {
	case s == nil:
		return anything(name)
	case s.Type == "integer", s.Type == "number", s.Type == "boolean":
		return Fixed()
	case limited(s) != nil:
		return limited(s)
	case s.Type == "string", s.XIntOrString:
		return FreeText(name)
	case s.Type == "array" && s.Items != nil:
		return anyListOf(FlowOf(s.Items.Schema, name+"[*]"))
	case s.Type != "object":
		return anything(name)
	}
	var entries []Entry
	for key, property := range s.Properties {
		entries = append(entries, Entry{Text(key), FlowOf(&property, name+"."+key)})
	}
	if more := s.AdditionalProperties; more != nil && (more.Allows || more.Schema != nil) {
		entries = append(entries, Entry{FreeText("a key of " + name), FlowOf(more.Schema, name+"[*]")})
	} else if ptr.Deref(s.XPreserveUnknownFields, false) {
		entries = append(entries, Entry{FreeText("a key of " + name), anything(name)})
	}
	return MapOf(entries...)
}

// limited describes the values of a schema that has an enum or a pattern. It is nil for any other.
func limited(s *apiextv1.JSONSchemaProps) *Flow {
	var choices []*Flow
	for _, choice := range s.Enum {
		var text string
		if json.Unmarshal(choice.Raw, &text) == nil {
			choices = append(choices, Text(text))
		} else {
			choices = append(choices, anything(""))
		}
	}
	if choices != nil {
		return Either(choices...)
	}
	if s.Pattern != "" && (s.Type == "" || s.Type == "string") {
		blank, _ := regexp.MatchString(s.Pattern, "") // The API server refuses a bad pattern.
		return &Flow{blank: blank && ptr.Deref(s.MinLength, 0) == 0, inexact: true}
	}
	branches := func(schemas []apiextv1.JSONSchemaProps) (all []*Flow) {
		for i := range schemas {
			all = append(all, limited(&schemas[i]))
		}
		return all
	}
	for _, all := range [][]*Flow{branches(s.AnyOf), branches(s.OneOf)} {
		if all != nil && !slices.Contains(all, nil) {
			return Either(all...)
		}
	}
	return cmp.Or(branches(s.AllOf)...)
}

// Whole names a free input that can be all of the text, or is empty.
func (f *Flow) Whole() string { return cmp.Or(f, Fixed()).whole }

// HasInput reports whether a free input is anywhere in the value.
func (f *Flow) HasInput() bool { return f != nil && f.part != "" }

// Texts returns the texts that the value is known to have, and whether it can have no other.
func (f *Flow) Texts() (texts []string, exact bool) {
	f = cmp.Or(f, Fixed())
	return f.texts, !f.inexact
}

// Names returns the keys that a map is known to have, in order.
func (f *Flow) Names() []string {
	if f == nil {
		return nil
	}
	return slices.Sorted(maps.Keys(f.fields))
}

// Field describes the value of a map at a key.
func (f *Flow) Field(name string) *Flow {
	if f == nil {
		return nil
	}
	if field, known := f.fields[name]; known {
		return field
	}
	return f.Others()
}

// Others describes the values of a map at the keys that Names does not have.
func (f *Flow) Others() *Flow {
	if f == nil {
		return nil
	}
	return Either(f.values, f.open)
}

// Items describes the items of a list.
func (f *Flow) Items() []*Flow {
	switch {
	case f == nil:
		return nil
	case f.open != nil:
		return append(slices.Clip(f.items), f.open)
	}
	return f.items
}

// Iterated describes what a loop over the value reads: the items of a list, or the keys of a map.
func (f *Flow) Iterated() *Flow { return Either(Either(f.Items()...), f.allKeys()) }

func (f *Flow) allKeys() *Flow {
	if f == nil {
		return nil
	}
	keys := Either(f.keys, f.open)
	if len(f.fields) > 0 {
		keys = Either(keys, Text(f.Names()...))
	}
	return keys
}

// Index describes an item of a list, or the value of a map at a key. A nil key can be any.
func (f *Flow) Index(key *Flow) *Flow {
	names, exact := key.Texts()
	var found []*Flow
	if !exact {
		names, found = f.Names(), append(slices.Clip(f.Items()), f.Others())
	}
	for _, name := range names {
		found = append(found, f.Field(name))
	}
	return Either(found...)
}
